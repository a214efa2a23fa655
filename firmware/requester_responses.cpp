// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What makes a requester reliable: acknowledgements, read data, NAKs, timeouts and retries.
#include "adapter.hpp"
#include "aeth.hpp"

namespace nohca::firmware {

using hw::CompletionStatus;

namespace {

CompletionStatus status_of(aeth::Nak code) {
    switch (code) {
    case aeth::Nak::invalid_request:
        return CompletionStatus::remote_invalid_request;
    case aeth::Nak::remote_access:
        return CompletionStatus::remote_access;
    case aeth::Nak::remote_operation:
        return CompletionStatus::remote_operation;
    default:
        return CompletionStatus::bad_response;
    }
}

} // namespace

void Requester::receive(const Burst& response) {
    if (distance(unacked_, response.psn) >= distance(unacked_, unsent_))
        return drop(response, Counter::rx_duplicates, Cause::stray_answer);

    const hw::Psn before = unacked_;
    if (response.operation == Operation::acknowledge)
        receive_acknowledge(response);
    else
        receive_data(response);
    if (unacked_ != before && !rnr_waiting_)
        restart_timer();
}

void Requester::receive_acknowledge(const Burst& response) {
    const aeth::Kind kind = aeth::kind_of(response.syndrome);
    const u8 value = aeth::value_of(response.syndrome);
    if (kind == aeth::Kind::reserved)
        return drop(response, Counter::rx_malformed, Cause::malformed);

    // A NAK acknowledges what comes before its PSN; an ACK, its PSN too.
    const bool reached = acknowledge_before(response.psn + (kind == aeth::Kind::ack ? 1 : 0));
    if (!qp_.sending())
        return;

    if (kind == aeth::Kind::nak && aeth::Nak{value} != aeth::Nak::sequence) {
        // The peer has stopped for good. An earlier read that still lacks data will not get it.
        const bool own = distance(oldest().first_psn, response.psn) < oldest().packets;
        give_up(own ? status_of(aeth::Nak{value}) : CompletionStatus::remote_abort,
                Cause::peer_refused);
    } else if (!reached) {
        if (!std::exchange(gap_reported_, true))
            recover();
    } else if (kind == aeth::Kind::rnr_nak) {
        receive_rnr_nak(value);
    } else if (kind == aeth::Kind::nak) {
        adapter_.counters.add(Counter::rx_sequence_naks);
        recover();
    }
}

void Requester::receive_rnr_nak(u8 timer) {
    adapter_.counters.add(Counter::rx_rnr_naks);
    ++qp_.tally.rnr_naks_received;
    if (rnr_waiting_)
        return;
    const u8 allowed = qp_.attributes().rnr_retry;
    if (allowed != hw::rnr_retry_forever && rnr_retries_used_++ >= allowed)
        return give_up(CompletionStatus::rnr_retries_exceeded, Cause::peer_not_ready);

    retries_used_ = 0;
    rnr_waiting_ = true;
    window_.shrink(in_flight());
    rewind();
    adapter_.retry_timers.set(*this, adapter_.board.now(), aeth::rnr_delay(timer));
}

void Requester::receive_data(const Burst& response) {
    const bool reached = acknowledge_before(response.psn);
    if (!qp_.sending())
        return;
    if (!reached) {
        drop(response, Counter::rx_out_of_sequence, Cause::out_of_sequence);
        if (!std::exchange(gap_reported_, true))
            recover();
        return;
    }

    Pending& request = oldest();
    const u32 received = distance(request.first_psn, unacked_);
    const u32 offset = received * qp_.mtu();
    const bool expected =
        response.operation == Operation::atomic_acknowledge
            ? hw::is_atomic(request.opcode)
            : (request.opcode == hw::SendOpcode::read || hw::is_placement(request.opcode)) &&
                  response.packets <= request.packets - received &&
                  response.length ==
                      std::min(request.length - offset, response.packets * qp_.mtu());
    if (!expected)
        return give_up(CompletionStatus::bad_response, Cause::unexpected_response, &response);

    if (const Checked<> stored = store_data(response, offset); !stored)
        condemn(request, stored.error());
    retire();
}

Checked<> Requester::store_data(const Burst& response, u32 offset) {
    NOHCA_TRY(refetch(completed_));
    const Pending& request = oldest();
    const auto sges = adapter_.descriptor.sges();
    const Use use = qp_.use(Access::local_write);

    le64 original = response.operand;
    const Bytes original_bytes = bytes_of(original);
    const bool atomic = hw::is_atomic(request.opcode);
    GatherReader source(atomic ? Gather{&original_bytes, 1} : response.payload);
    const u32 length = atomic ? sizeof(original) : response.length;

    if (request.signalled && request.length <= qp_.send_cq().payload_capacity() &&
        adapter_.keys.host_can_copy(sges, length, use)) {
        std::array<std::byte, hw::payload_capacity(hw::large_entry)> payload;
        source.copy_to(std::span(payload).first(length));
        acknowledge(1);
        complete(request, std::span(payload).first(length));
        return {};
    }
    adapter_.inbound.clear();
    NOHCA_TRY(adapter_.keys.map(sges, offset, length, use, adapter_.inbound));
    adapter_.keys.fill(adapter_.inbound, source);
    acknowledge(response.packets);
    return {};
}

/// False if a read or an atomic before `psn` still lacks its response, which was then lost.
bool Requester::acknowledge_before(hw::Psn psn) {
    while (unacked_ != psn && qp_.sending()) {
        const Pending& request = oldest();
        if (hw::fetches(request.opcode))
            return false;
        const u32 left = request.packets - distance(request.first_psn, unacked_);
        const bool all_at_once = fetches_ == 0 && !halted_;
        acknowledge(std::min(all_at_once ? hw::psn_mask : left, distance(unacked_, psn)));
        retire();
    }
    return true;
}

/// Takes the next packets as delivered.
void Requester::acknowledge(u32 packets) {
    window_.acknowledged(unacked_, packets, adapter_.board.now());
    // An answer to the first attempt can overtake the second.
    const bool overtaken = in_flight() < packets;
    unacked_ = unacked_ + packets;
    if (overtaken)
        rewind();
    retries_used_ = rnr_retries_used_ = 0;
    rnr_waiting_ = gap_reported_ = false;
}

/// The peer has shown that a packet is missing. That costs no retry, since the peer is alive, but
/// neither does it put off the timeout.
void Requester::recover() {
    if (rnr_waiting_)
        return;
    window_.saw_loss(adapter_.board.now());
    window_.shrink(in_flight());
    rewind();
    if (timer_running())
        set_timer();
}

void Requester::rewind() {
    cursor_ = completed_;
    cursor_psn_ = unacked_;
}

void Requester::restart_timer() {
    const u8 timeout = qp_.attributes().timeout;
    if (idle() || timeout == 0 || !qp_.sending())
        return cancel_timer();
    constexpr Time unit = 4096;
    deadline_ = adapter_.board.now() + (unit << std::max(timeout, limits::ack_delay));
    resumptions_ = adapter_.scheduler.resumptions();
    set_timer();
}

void Requester::set_timer() {
    const Time now = adapter_.board.now();
    const Time left = deadline_ - std::min(deadline_, now);
    adapter_.retry_timers.set(*this, now, std::min(left, window_.probe_delay(now)));
}

void Requester::timer_expired() {
    adapter_.scheduler.wake(qp_);
    if (std::exchange(rnr_waiting_, false) || idle() || !qp_.sending())
        return;

    const bool probe = adapter_.board.now() < deadline_;
    // Waiting for one's turn at a wire that is moving is not the peer's fault.
    const bool queueing = in_flight() == 0 && resumptions_ != adapter_.scheduler.resumptions();
    if (!probe && !queueing) {
        adapter_.counters.add(Counter::ack_timeouts);
        if (retries_used_++ >= qp_.attributes().retry_count)
            return give_up(CompletionStatus::retries_exceeded, Cause::peer_silent);
    }
    window_.probed();
    window_.shrink(in_flight());
    rewind();
    gap_reported_ = false;
    if (probe)
        set_timer();
    else
        restart_timer();
}

} // namespace nohca::firmware
