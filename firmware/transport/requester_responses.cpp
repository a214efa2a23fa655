// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What makes a requester reliable: acknowledgements, read data, NAKs, timeouts and retries.
#include "firmware/wire/aeth.hpp"
#include "firmware/wire/ecn.hpp"
#include "qp.hpp"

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

u32 Requester::receive(Turn turn, const Burst& response) {
    if (distance(unacked_, response.psn) >= distance(unacked_, unsent_)) {
        drop(response, Counter::rx_duplicates, Cause::stray_answer);
        return response.packets;
    }

    const hw::Psn before = unacked_;
    u32 taken = response.packets;
    if (response.operation == Operation::acknowledge)
        receive_acknowledge(turn, response);
    else
        taken = receive_data(turn, response);
    claim_window();
    if (queue_.idle())
        cancel_timer();
    else if (unacked_ != before && !recovery_.waiting_after_rnr())
        restart_timer();
    return taken;
}

void Requester::receive_acknowledge(Turn turn, const Burst& response) {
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
        const bool own =
            distance(queue_.oldest().first_psn, response.psn) < queue_.oldest().packets;
        give_up(turn, own ? status_of(aeth::Nak{value}) : CompletionStatus::remote_abort,
                Cause::peer_refused);
    } else if (!reached) {
        if (recovery_.is_new_gap())
            recover();
    } else if (kind == aeth::Kind::rnr_nak) {
        receive_rnr_nak(turn, value);
    } else if (kind == aeth::Kind::nak) {
        adapter_.counters.add(Counter::rx_sequence_naks);
        recover();
    }
}

void Requester::receive_rnr_nak(Turn turn, u8 timer) {
    adapter_.counters.add(Counter::rx_rnr_naks);
    ++qp_.tally.rnr_naks_received;
    if (recovery_.waiting_after_rnr())
        return;
    if (!recovery_.wait_after_rnr(qp_.attributes().rnr_retry, in_flight()))
        return give_up(turn, CompletionStatus::rnr_retries_exceeded, Cause::peer_not_ready);
    rewind();
    adapter_.retry_timers.set(*this, adapter_.board.now(), aeth::rnr_delay(timer));
}

u32 Requester::receive_data(Turn turn, const Burst& response) {
    const bool reached = acknowledge_before(response.psn);
    if (!qp_.sending())
        return response.packets;
    if (!reached && awaits_page_)
        return response.packets;
    if (!reached) {
        drop(response, Counter::rx_out_of_sequence, Cause::out_of_sequence);
        if (recovery_.is_new_gap())
            recover();
        return response.packets;
    }

    Request& request = queue_.oldest();
    const u32 received = distance(request.first_psn, unacked_);
    const u32 offset = received * qp_.mtu();
    const bool expected =
        response.operation == Operation::atomic_acknowledge
            ? hw::is_atomic(request.opcode)
            : (request.opcode == hw::SendOpcode::read || hw::is_placement(request.opcode)) &&
                  response.packets <=
                      std::min(request.packets - received, distance(unacked_, unsent_)) &&
                  response.length ==
                      std::min(request.length - offset, response.packets * qp_.mtu());
    if (!expected) {
        give_up(turn, CompletionStatus::bad_response, Cause::unexpected_response, &response);
        return response.packets;
    }

    WorkResult<u32> stored = store_data(turn, response, offset);
    if (!stored) [[unlikely]] {
        const bool in_one_place = turn.scratch.wqe.sges().size() == 1;
        const u32 rest = request.length - std::min(request.length, offset + response.length);
        if (!awaits_page(stored.error(), turn.scratch.inbound, in_one_place ? rest : 0)) {
            fail_request(turn.scratch.wqe, request, stored.error());
        } else {
            // The response is lost, and will be asked for again. Those behind it show no new gap.
            recovery_.is_new_gap();
            rewind();
        }
    }
    retire();
    return stored.value_or(response.packets);
}

/// Returns how many packets it has stored.
WorkResult<u32> Requester::store_data(Turn turn, const Burst& response, u32 offset) {
    const Request& request = queue_.oldest();
    NOHCA_TRY(refetch(turn, queue_.completed(), request));
    const auto sges = turn.scratch.wqe.sges();
    const Use use = qp_.has_tags ? qp_.receive_use(turn) : qp_.use(turn, Access::local_write);

    le64 original = response.operand;
    const Bytes original_bytes = bytes_of(original);
    const bool atomic = hw::is_atomic(request.opcode);
    const u32 length = atomic ? sizeof(original) : response.length;
    const Gather data = atomic ? Gather{&original_bytes, 1} : response.payload;

    if (request.signalled && !halted_ && request.length <= qp_.send_cq().payload_capacity() &&
        !qp_.has_tags && adapter_.keys.host_can_copy(sges, length, use)) {
        std::array<std::byte, hw::payload_capacity(hw::large_entry)> payload;
        GatherReader(data).copy_to(std::span(payload).first(length));
        acknowledge(1);
        complete(std::span(payload).first(length));
        return 1;
    }
    Pieces& target = turn.scratch.inbound;
    target.clear();
    NOHCA_TRY(adapter_.keys.map(sges, offset, length, use, target));
    const u32 packets = scatter(data, length, response.packets, qp_.mtu(), target);
    acknowledge(packets);
    return packets;
}

/// False if a read or an atomic before `psn` still lacks its response, which was then lost.
[[gnu::always_inline]] inline bool Requester::acknowledge_before(hw::Psn psn) {
    while (unacked_ != psn && qp_.sending()) {
        const Request& request = queue_.oldest();
        if (hw::fetches(request.opcode))
            return false;
        const u32 left = request.packets - distance(request.first_psn, unacked_);
        const bool all_at_once = queue_.fetches() == 0 && !halted_;
        acknowledge(std::min(all_at_once ? hw::psn_mask : left, distance(unacked_, psn)));
        retire();
    }
    return true;
}

/// Takes the next packets as delivered.
[[gnu::always_inline]] inline void Requester::acknowledge(u32 packets) {
    if (!flow_.exempt())
        qp_.destination().note_answer(recovery_.sent_at(unacked_, packets), adapter_.board.now());
    recovery_.acknowledged(unacked_, packets, adapter_.board.now());
    // An answer to the first attempt can overtake the second.
    const bool overtaken = in_flight() < packets;
    unacked_ = unacked_ + packets;
    if (overtaken)
        rewind();
}

/// The peer has shown that a packet is missing.
void Requester::recover() {
    if (recovery_.waiting_after_rnr())
        return;
    if (is_crowded())
        shared_window().note_loss(adapter_.board.now());
    recovery_.saw_loss(in_flight(), adapter_.board.now());
    rewind();
    if (timer_running())
        set_timer();
}

void Requester::rewind() {
    queue_.rewind();
    cursor_psn_ = unacked_;
}

void Requester::restart_timer() {
    const u8 timeout = qp_.attributes().timeout;
    if (queue_.idle() || timeout == 0 || !qp_.sending())
        return cancel_timer();
    const Time now = adapter_.board.now();
    const bool overloaded = !flow_.exempt() && flow_.overloaded(shared_window(), now);
    recovery_.start_timeout(timeout, overloaded, adapter_.run_list.resumptions(), now);
    set_timer();
}

[[gnu::always_inline]] inline void Requester::set_timer() {
    const Time now = adapter_.board.now();
    // What seems lost is then only waiting, and probes would fill the queue with duplicates.
    const Time queueing = qp_.congestion.is_near(now) ? ecn::full_delay / 2 : 0;
    const Time round_trip = std::max(qp_.destination().round_trip, queueing);
    adapter_.retry_timers.set(*this, now, recovery_.timer_delay(round_trip, now));
}

void Requester::timer_expired(Turn turn) {
    using enum Recovery::Expiry;
    adapter_.run_list.wake(qp_);
    if (recovery_.end_rnr_wait() || queue_.idle() || !qp_.sending())
        return;
    const bool has_held_back = awaits_page_ || (is_restrained_ && in_flight() == 0);
    if (has_held_back || adapter_.board.is_receiver_behind(qp_.burst(Operation::send, unacked_)))
        return restart_timer();

    const Time now = adapter_.board.now();
    const Destination& peer = qp_.destination();
    const Time began = recovery_.timeout_began();
    const Recovery::Expiry expiry = recovery_.expire(qp_.attributes().retry_count, in_flight(),
                                                     peer.is_working_towards(sent_at_, began, now),
                                                     adapter_.run_list.resumptions(), now);
    if (expiry == in_line) {
        claim_window();
        return restart_timer();
    }
    if (expiry == timeout && peer.heard_at > began)
        shared_window().note_loss(now);
    if (expiry == timeout || expiry == retries_exceeded)
        adapter_.counters.add(Counter::ack_timeouts);
    if (expiry == retries_exceeded)
        return give_up(turn, CompletionStatus::retries_exceeded, Cause::peer_silent);
    rewind();
    claim_window();
    if (expiry == probe)
        set_timer();
    else
        restart_timer();
}

} // namespace nohca::firmware
