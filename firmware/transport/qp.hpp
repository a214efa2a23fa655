// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair: its state and attributes, and what its two halves share.
#pragma once

#include "congestion.hpp"
#include "firmware/ethernet/steering.hpp"
#include "paging.hpp"
#include "requester.hpp"
#include "responder.hpp"
#include "shuffle.hpp"

namespace nohca::firmware {

class Qp : public Object, public Runnable {
public:
    /// All that can fail in making a QP has been done when these exist.
    struct Parts {
        Pd* pd;
        Cq* send_cq;
        Cq* receive_cq;
        Srq* srq;
        PageMap memory;
        SendQueue::Requests requests;
        Array<hw::Sge> receive_sges;
    };

    Qp(u32 assigned, Resources& adapter, const hw::CreateQp& command, Parts&& parts);

    const hw::QpType type;
    const bool reliable;
    const bool blocks_own_multicast;
    const bool has_tags; ///< its SRQ has

    hw::QpNum name() const { return hw::QpNum{number}; }
    const Context& context() const { return *pd_->context; }
    hw::QpState state() const { return attributes_.state; }
    const hw::QpAttributes& attributes() const { return attributes_; }

    // Commands, in qp_modify.cpp
    /// `replies` is for the wanted number of reads, if `fields` names that.
    CommandResult<> modify(Turn turn, Flags<hw::QpField> fields, const hw::QpAttributes& wanted,
                           Replies::Storage replies);
    hw::QpAttributes query() const;
    void reset(Turn turn);
    /// A card has begun a send long before the program's next system call reaches it, and programs
    /// rely on that. So a command that would end the QP or its keys calls this first. False if
    /// there was nothing to send.
    bool send_what_is_posted(Scratch& scratch);
    void resume(const hw::ResumeQp& command);

    // The scheduler
    /// Each direction has a budget of its own, so that neither starves the other. `total` pays too.
    Progress run(Scratch& scratch, Budget& total);
    void announce(hw::Attention watched) {
        if (std::exchange(announced_, watched) != watched)
            requester_.queue().ring().announce(watched);
    }
    /// Tells the host that posts need a wake-up again. False if one came first.
    bool fall_asleep();
    /// Its next turn has to see to paging, or to send a CNP.
    void note_chores() { has_chores_ = true; }

    // Arrivals
    /// Returns how many of its packets have been dealt with; 0 if the QP does not take it at all.
    u32 receive(Turn turn, const Burst& burst);
    bool receive_frame(Turn turn, ConstBytes frame, const FrameLayout& layout,
                       const hw::FrameInfo& info);

    // The two halves
    bool sending() const { return state() == hw::QpState::rts || state() == hw::QpState::sqd; }
    bool receiving() const { return state() >= hw::QpState::rtr && state() != hw::QpState::error; }
    bool replying() const { return receiving() || owes_nak_; }
    u32 mtu() const { return 1U << mtu_shift_; }
    u32 packets_for(u32 length) const { return length == 0 ? 1 : ((length - 1) >> mtu_shift_) + 1; }
    Use use(Turn turn, Flags<Access> access = {}) const {
        return {recipient_.pd, name(), access, &turn.budget};
    }
    Destination& destination() const { return *destination_; }
    bool sends_to(const Cq& cq) const { return send_cq_.get() == &cq; }
    const Cq& send_cq() const { return *send_cq_; }
    const Cq& receive_cq() const { return *recipient_.cq; }
    Requester& requester() { return requester_; }
    Srq* srq() const { return recipient_.srq; }

    /// An XRC receive QP takes its PD, its SRQ and its CQ from the SRQ that a request names, which
    /// can go at any time: so it calls this before each use of them. False if the domain has no
    /// such SRQ. Any other QP has its own, and gets true.
    bool borrow_from(hw::SrqNum srq) { return type != hw::QpType::xrc_receive || borrow(srq); }

    /// For the buffers of receives, which belong to the SRQ's PD if there is one.
    Use receive_use(Turn turn) const {
        return {srq() ? srq()->pd() : recipient_.pd, name(), Access::local_write, &turn.budget};
    }

    /// One empty packet to the peer, for the caller to fill in.
    Burst burst(Operation operation, hw::Psn psn) const {
        return {.route = &route_,
                .packets = 1,
                .mtu = mtu(),
                .service = service_,
                .operation = operation,
                .flags = {BurstFlag::first, BurstFlag::last},
                .pkey = hw::default_pkey,
                .destination_qp = attributes_.remote_qp,
                .psn = psn};
    }

    // A QP whose CQ has overrun fails, and these return false.
    bool complete_send(hw::Completion completion, ConstBytes payload);
    bool complete_receive(hw::Completion completion, ConstBytes extra, bool solicited);

    // Failing only changes the state, and the flush follows in the QP's next turn. So either half
    // may do it at any point, also while the other is in the middle of a call.
    void fail(std::optional<hw::EventType> event);
    /// The same, but the peer still gets the replies and the NAK that it is owed.
    void fail_request(std::optional<hw::EventType> event);
    void send_failed();
    void check_drained();
    void raise(hw::EventType event);

    // Diagnostics, in qp_diagnostics.cpp
    struct Tally {
        u64 sent_bytes;
        u64 received_bytes;
        u64 transmitted_bytes;
        u32 retransmitted_packets;
        u32 rnr_naks_received;
        u32 rnr_naks_sent;
    } tally{};

    hw::QpSummary summary() const;
    [[gnu::cold]] hw::Incident incident(hw::IncidentKind kind, const hw::Finding& finding) const;
    /// Records what became of a packet that arrived. Its sender hears of it.
    [[gnu::cold]] void report(const Burst& packet, hw::IncidentKind kind,
                              const hw::Finding& finding, hw::CompletionStatus status = {}) const;
    void drop(const Burst& packet, const hw::Finding& finding) const {
        report(packet, hw::IncidentKind::dropped, finding);
    }
    /// Records an incident that the receiver of this QP's packet has. With `local`, that is a QP of
    /// this adapter, so the journal holds the original too.
    [[gnu::cold]] void hear_from_peer(hw::Incident incident, bool local) const;
    [[gnu::cold]] void report_lost(const Burst& sent, const hw::Finding& finding) const;
    [[gnu::cold]] void report_flush(u32 requests) const;
    /// Fails because one of its rings is broken, or its CQ has overrun.
    [[gnu::cold]] void fail_queue(const hw::Finding& finding);

    Shuffle shuffle;
    Paging paging;
    Congestion congestion;
    ReceiveOffloads offloads{};
    bool has_joined_groups = false; ///< ever: only then does its end need a search of the groups

private:
    /// The PD, the SRQ and the CQ that an incoming request uses.
    struct Recipient {
        const Pd* pd;
        Srq* srq;
        Cq* cq;
        u32 owner;
    };

    bool borrow(hw::SrqNum named);
    CommandResult<> validate(Flags<hw::QpField> fields, const hw::QpAttributes& wanted) const;
    void assign(Flags<hw::QpField> fields, const hw::QpAttributes& wanted);
    void enter(Turn turn, hw::QpState next);
    void announce_receives_awake() const;
    /// For a CNP, or for what the QP does not take. Returns as `receive` does.
    [[gnu::cold, gnu::noinline]] u32 receive_unusual(const Burst& burst, bool from_peer);
    bool complete(Cq& cq, const hw::Completion& completion, ConstBytes extra, bool solicited);
    /// These two return whether the QP goes on, and whether the CQ is to get the entry.
    [[gnu::cold, gnu::noinline]] bool lose_completion(const Cq& cq, const hw::Finding& overrun);
    [[gnu::cold, gnu::noinline]] bool offer_to_faults(Cq& cq);
    [[gnu::cold, gnu::noinline]] Progress do_chores(Turn turn);
    void send_replies(Turn turn);

    Resources& adapter_;
    Held<Pd> pd_;
    Held<Cq> send_cq_;
    Held<Cq> receive_cq_;
    Held<Srq> srq_;
    u32 send_owner_;
    Recipient recipient_;
    PageMap memory_;
    EventSource events_;

    hw::QpAttributes attributes_{};
    Route route_{};
    Destination* destination_;
    Service service_;
    u8 mtu_shift_ = 12;
    bool established_ = false;
    bool owes_nak_ = false;
    bool has_chores_ = false;
    const bool completes_on_srq_;
    hw::Attention announced_{}; ///< while it is watched
    u32 sleeps_ = 0;

    Requester requester_;
    Responder responder_;
};

} // namespace nohca::firmware
