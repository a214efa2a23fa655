// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sending half of a QP: from WQEs to bursts, and from responses to CQEs.
#pragma once

#include "firmware/queues/send_queue.hpp"
#include "pacer.hpp"
#include "recovery.hpp"
#include "resources.hpp"
#include "turn.hpp"

namespace nohca::firmware {

class Qp;

/// Admitting a WQE gives it its PSNs. Its packets then pass these marks:
///
///     unacked_ <= cursor_psn_ <= unsent_ <= next_psn_
///
/// The cursor is the next packet to send; a retransmission moves it back to `unacked_`. No payload
/// is kept: each burst starts from the WQE and its keys.
class Requester : public Timer {
public:
    Requester(Resources& adapter, Qp& qp, const WorkRing& ring, SendQueue::Requests requests)
        : adapter_(adapter), qp_(qp), queue_(ring, std::move(requests)) {}

    const SendQueue& queue() const { return queue_; }
    bool grew() { return queue_.grew(); }
    hw::Psn next_psn() const { return next_psn_; }
    hw::Psn unacknowledged() const { return unacked_; }
    hw::Stall stall() const;
    const Recovery& recovery() const { return recovery_; }

    void start(hw::Psn psn);
    void reset();
    void limit_rate(u32 kbit_per_second, u32 max_burst);
    /// The host has answered the QP's page fault.
    void resume();
    /// Something has begun or ceased to hold the queue back.
    void note_restraints();

    Progress run(Turn turn);
    /// Begins to complete all posted WQEs in error. If the QP then leaves its error state, `run`
    /// finishes that first.
    Progress flush(Turn turn);

    // RC and XRC only, in requester_responses.cpp
    /// Returns how many of its packets have been dealt with.
    u32 receive(Turn turn, const Burst& response);
    void timer_expired(Turn turn);

    // For an SRQ with tags, in requester_tags.cpp
    bool may_start_rendezvous() const;
    bool has_room_for_rendezvous() const;
    /// Posts the read into the tagged buffer, and the FIN behind it.
    void start_rendezvous(hw::RendezvousRequest request, const TagList::Entry& entry);

private:
    using Request = SendQueue::Request;
    enum class Step : u8 { done, waiting, stalled };

    u32 in_flight() const { return distance(unacked_, cursor_psn_); }
    bool is_connected() const;

    // Admitting and completing, in requester.cpp
    Step step(Turn turn);
    /// How many packets page faults and rate limits allow now. With none, the QP will be woken.
    [[gnu::noinline]] u32 restrained_room();
    bool can_admit();
    bool admit(Turn turn);
    bool must_wait(const hw::SendHeader& header) const;
    WorkResult<> check_wqe(const SendWqe& wqe) const;
    WorkResult<> change_key(Turn turn);
    WorkResult<> refetch(Turn turn, u32 index, const Request& request);
    void retire();
    void complete(ConstBytes payload = {});
    [[gnu::noinline]] void write_cqe(const Request& request, u32 index, ConstBytes payload);

    // In requester_bursts.cpp. The current WQE is in the scratch space.
    Step transmit(Turn turn, Request& request, u32 room);
    WorkResult<Step> transmit_data(Turn turn, const Request& request, u32 sent, u32 room);
    WorkResult<Step> transmit_datagram(Turn turn, const Request& request, Burst& burst);
    WorkResult<Step> transmit_fetch(Turn turn, const Request& request, u32 sent, u32 room);
    [[gnu::noinline]] WorkResult<Step> transmit_frame(Turn turn, const Request& request);
    u32 read_packets(const Request& request, u32 sent, u32 room);
    u32 send(Turn turn, const Burst& burst);
    Step advance_cursor(const Request& request, u32 packets);
    SharedWindow& shared_window() const;
    u32 allowance() const;
    /// Whether so many QPs share its window that its part is only a few packets.
    bool is_crowded() const { return allowance() < 16; }
    u32 window_room() const;
    void claim_window() {
        if (!flow_.exempt())
            update_claim();
    }
    void update_claim();

    [[gnu::cold]] bool awaits_page(WorkError& error, const Pieces& mapped, u32 ahead = 0);

    // In requester_tags.cpp
    [[gnu::noinline]] WorkResult<> change_tags(Turn turn, Request& request);
    [[gnu::noinline]] void write_tag_cqe(const Request& request, u32 index);
    void abandon_rendezvous();

    // In requester_batches.cpp
    [[gnu::noinline]] std::optional<Step> transmit_batch(Turn turn);
    void admit_batch(Turn turn, Burst& burst, u32 most);

    // In requester_responses.cpp
    void receive_acknowledge(Turn turn, const Burst& response);
    u32 receive_data(Turn turn, const Burst& response);
    WorkResult<u32> store_data(Turn turn, const Burst& response, u32 offset);
    void receive_rnr_nak(Turn turn, u8 timer);
    bool acknowledge_before(hw::Psn psn);
    void acknowledge(u32 packets);
    void recover();
    void rewind();
    void restart_timer();
    void set_timer();

    // In requester_errors.cpp. Where there is a WQE, it is the request's.
    [[gnu::cold, gnu::noinline]] void offer_to_faults(const SendWqe& wqe, Request& request);
    [[gnu::cold, gnu::noinline]] void fail_request(const SendWqe& wqe, Request& request,
                                                   const WorkError& error);
    [[gnu::cold]] hw::Incident failure_of(const SendWqe& wqe, const Request& request,
                                          const hw::Finding& finding) const;
    [[gnu::cold, gnu::noinline]] void give_up(Turn turn, hw::CompletionStatus status, Cause cause,
                                              const Burst* response = nullptr);
    [[gnu::cold, gnu::noinline]] void drop(const Burst& response, Counter counter, Cause cause);

    Resources& adapter_;
    Qp& qp_;
    SendQueue queue_;
    Recovery recovery_;
    FlowControl flow_;
    Pacer pacer_;

    Time sent_at_ = 0; ///< of the latest packet
    hw::Psn unacked_{};
    hw::Psn cursor_psn_{};
    hw::Psn unsent_{}; ///< the first PSN that has never been sent
    hw::Psn next_psn_{};
    hw::Psn read_part_{};   ///< where the latest request for a further part of a read began
    u32 segments_sent_ = 0; ///< of the latest request, if it is a TCP frame to cut up
    u32 to_discard_ = 0;
    u32 own_posts_ = 0; ///< the producer index of a ring that the adapter fills itself
    hw::CompletionStatus late_status_{}; ///< for the request that a fault is to fail at its end
    bool halted_ = false; ///< an outstanding request has failed, so no more are admitted
    bool awaits_page_ = false;
    bool is_restrained_ = false; ///< by that, by a rate limit, or by congestion
};

} // namespace nohca::firmware
