// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sending half of a QP: from descriptors to bursts, and from answers to completions.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "counters.hpp"
#include "send_descriptor.hpp"
#include "send_window.hpp"
#include "timers.hpp"

namespace nohca::firmware {

struct Adapter;
class Qp;

/// What came of giving a QP, or half of one, its turn.
struct Turn {
    bool worked = false;
    bool stalled = false; ///< the port had no room
    bool served = false;  ///< it sent more than an acknowledgement

    Turn operator|(Turn other) const {
        return {worked || other.worked, stalled || other.stalled, served || other.served};
    }
};

/// Requests pass three marks in the ring, and their packets three in PSN space:
///
///     completed_ <= cursor_     <= admitted_ <= the host's producer index
///     unacked_   <= cursor_psn_ <= next_psn_
///
/// Admitting a request gives it its PSNs. The cursor is the next packet to send; recovery moves it
/// back to `unacked_`. No payload is kept: each burst starts from the descriptor and its keys.
class Requester : public Timer {
public:
    static constexpr u32 flushes_per_turn = 256;

    /// What is kept of a request from its admission to its completion.
    struct Pending {
        hw::Psn first_psn;
        u32 packets; ///< 0 if it sends nothing
        u32 length;
        hw::SendOpcode opcode;
        bool signalled;
        hw::CompletionStatus status; ///< an error waits here until the request is the oldest
        Cause cause;
    };

    /// How many requests may be between admission and completion.
    static u32 pending_for(hw::QpType type, u32 depth);
    static bool is_shape(hw::QpType type, hw::RingShape shape);

    Requester(Adapter& adapter, Qp& qp, const WorkRing& ring, Array<Pending> pending)
        : adapter_(adapter), qp_(qp), ring_(ring), pending_(std::move(pending)) {}

    const WorkRing& ring() const { return ring_; }
    hw::Psn next_psn() const { return next_psn_; }
    bool idle() const { return completed_ == admitted_; }
    hw::Psn unacknowledged() const { return unacked_; }
    u32 completed() const { return completed_; }
    u32 outstanding() const { return admitted_ - completed_; }
    hw::Stall stall() const;
    bool grew() { return ring_.grew(completed_); }

    void start(hw::Psn psn);
    void reset();

    Turn run();
    Turn flush(u32 most = flushes_per_turn);

    // RC and XRC only, in requester_responses.cpp
    void receive(const Burst& response);
    void timer_expired();

private:
    enum class Step : u8 { done, waiting, stalled };

    Pending& oldest() const { return pending_.wrapped(completed_); }
    u32 in_flight() const { return distance(unacked_, cursor_psn_); }

    bool is_connected() const;
    Step step();
    bool can_admit();
    bool admit();
    bool must_wait(const hw::SendHeader& header) const;
    Checked<> vet(const SendDescriptor& descriptor) const;
    Checked<> change_key(const SendDescriptor& descriptor);
    Checked<> refetch(u32 index);
    Step transmit(Pending& request);
    Checked<Step> transmit_data(const Pending& request, u32 sent, u32 room);
    Checked<Step> transmit_fetch(const Pending& request, u32 sent, u32 room);
    Step advance_cursor(const Pending& request, u32 packets);
    // In requester_trains.cpp
    [[gnu::noinline]] std::optional<Step> transmit_train();
    void couple(Burst& burst, u32 most);
    // In requester_frames.cpp
    [[gnu::noinline]] Checked<Step> transmit_frame(const Pending& request);
    Checked<Step> transmit_segments(const Pending& request);
    Checked<> copy_frame(u32 offset, Bytes target);
    Checked<Step> transmit_datagram(const Pending& request, Burst& burst);
    [[gnu::cold, gnu::noinline]] void offer_to_faults(Pending& request);
    /// Both take the request's descriptor to be the adapter's current one.
    [[gnu::cold, gnu::noinline]] void condemn(Pending& request, Cause cause);
    [[gnu::cold]] hw::Incident failure_of(const Pending& request, const hw::Finding& finding) const;
    void retire();
    void complete(const Pending& request, ConstBytes payload = {});
    [[gnu::noinline]] void report(const Pending& request, u32 index, ConstBytes payload);

    void receive_acknowledge(const Burst& response);
    void receive_data(const Burst& response);
    Checked<> store_data(const Burst& response, u32 offset);
    void receive_rnr_nak(u8 timer);
    bool acknowledge_before(hw::Psn psn);
    void acknowledge(u32 packets);
    void recover();
    void rewind();
    [[gnu::cold, gnu::noinline]] void give_up(hw::CompletionStatus status, Cause cause,
                                              const Burst* response = nullptr);
    [[gnu::cold, gnu::noinline]] void drop(const Burst& response, Counter counter, Cause cause);
    void restart_timer();
    void set_timer();

    Adapter& adapter_;
    Qp& qp_;
    WorkRing ring_;
    Array<Pending> pending_;

    u32 completed_ = 0;
    u32 cursor_ = 0;
    u32 admitted_ = 0;
    hw::Psn unacked_{};
    hw::Psn cursor_psn_{};
    hw::Psn unsent_{}; ///< the first PSN that has never been sent
    hw::Psn next_psn_{};
    u32 fetches_ = 0;       ///< reads and atomics among the pending requests
    u32 segments_sent_ = 0; ///< of the latest request, if it is a TCP frame to cut up

    SendWindow window_;
    Time deadline_ = 0;   ///< of the QP's timeout; the timer may be set earlier, for a probe
    u32 resumptions_ = 0; ///< the scheduler's count when the timeout began
    u8 retries_used_ = 0; ///< since the peer last answered
    u8 rnr_retries_used_ = 0;
    bool rnr_waiting_ = false;
    bool gap_reported_ = false; ///< the present gap in the responses has caused a recovery
    bool halted_ = false;       ///< a pending request has failed, so no more are admitted
};

} // namespace nohca::firmware
