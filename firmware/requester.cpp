// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Admitting send requests, sending their bursts, and completing them in order.
#include "adapter.hpp"
#include "fair_share.hpp"

namespace nohca::firmware {

using hw::CompletionStatus;
using hw::SendOpcode;

namespace {

constexpr u32 max_pending = 256;
constexpr u32 steps_per_turn = 32;

Flags<BurstFlag> closing_flags(const hw::SendHeader& header) {
    Flags<BurstFlag> flags = BurstFlag::last;
    flags.set(BurstFlag::immediate, header.opcode == SendOpcode::send_immediate ||
                                        header.opcode == SendOpcode::write_immediate);
    flags.set(BurstFlag::invalidate, header.opcode == SendOpcode::send_invalidate);
    flags.set(BurstFlag::solicited,
              header.flags.has(hw::SendFlag::solicited) && header.opcode != SendOpcode::write);
    return flags;
}

} // namespace

u32 Requester::pending_for(hw::QpType type, u32 depth) {
    // Without acknowledgements, a request is complete before the next one is admitted.
    return std::min(depth, hw::is_reliable(type) ? max_pending : 1);
}

bool Requester::is_shape(hw::QpType type, hw::RingShape shape) {
    return is_depth(shape.depth, hw::max_work_depth) && shape.stride % hw::send_stride_unit == 0 &&
           shape.stride >= hw::send_stride(type, 0, 0) && shape.stride <= hw::max_send_stride;
}

void Requester::start(hw::Psn psn) {
    unacked_ = cursor_psn_ = unsent_ = next_psn_ = psn;
    window_.restart(qp_.mtu());
}

void Requester::reset() {
    cancel_timer();
    ring_.restart_at(0);
    completed_ = cursor_ = admitted_ = fetches_ = 0;
    retries_used_ = rnr_retries_used_ = 0;
    rnr_waiting_ = gap_reported_ = halted_ = false;
    start(hw::Psn{});
}

Turn Requester::run() {
    Turn turn;
    const FairShare share(adapter_.counters);
    for (u32 steps = 0; steps < steps_per_turn && qp_.sending() && !rnr_waiting_; ++steps) {
        const Step result = step();
        turn = turn | Turn{result == Step::done, result == Step::stalled};
        if (result != Step::done || share.used_up())
            break;
    }
    if (!idle() && !timer_running())
        restart_timer();
    turn.served = turn.worked;
    return turn;
}

Requester::Step Requester::step() {
    const bool fresh = cursor_ == admitted_;
    if (fresh) {
        if (!can_admit())
            return Step::waiting;
        if (ring_.posted() - admitted_ > 1 && qp_.type == hw::QpType::rc &&
            !adapter_.faults.any()) {
            if (const std::optional<Step> result = transmit_train())
                return *result;
        }
        if (!admit())
            return Step::waiting;
    }

    Pending& request = pending_.wrapped(cursor_);
    if (request.status == CompletionStatus::success && request.packets != 0) {
        const Checked<> fetched = fresh ? Checked<>{} : refetch(cursor_);
        if (fetched)
            return transmit(request);
        condemn(request, fetched.error());
    }
    if (request.status == CompletionStatus::success)
        ++cursor_;
    else if (cursor_ != completed_)
        return Step::waiting;
    retire();
    return Step::done;
}

bool Requester::can_admit() {
    if (halted_ || qp_.state() != hw::QpState::rts || admitted_ - completed_ == pending_.size())
        return false;
    if (admitted_ == ring_.posted() && !ring_.refresh(completed_)) [[unlikely]]
        qp_.fail_queue({Cause::broken_ring});
    return admitted_ != ring_.posted();
}

bool Requester::admit() {
    SendDescriptor& descriptor = adapter_.descriptor;
    const hw::SendHeader& header = descriptor.header();
    Checked<> verdict = descriptor.fetch(ring_, admitted_, qp_.type);
    if (verdict)
        verdict = vet(descriptor);
    if (verdict && must_wait(header))
        return false;

    Pending& request = pending_.wrapped(admitted_++);
    request = {.first_psn = next_psn_,
               .length = descriptor.length(),
               .opcode = hw::allowed_on(qp_.type, header.opcode) ? header.opcode : SendOpcode::send,
               .signalled = header.flags.has(hw::SendFlag::signalled)};
    fetches_ += hw::fetches(request.opcode) ? 1 : 0;
    if (adapter_.faults.any() && verdict) [[unlikely]] {
        offer_to_faults(request);
        if (halted_)
            return true;
    }
    if (verdict && hw::is_local(header.opcode))
        verdict = change_key(descriptor);
    if (!verdict) {
        condemn(request, verdict.error());
    } else if (!is_connected()) {
        request.packets = 1;
        segments_sent_ = 0;
    } else if (!hw::is_local(request.opcode)) {
        request.packets = qp_.packets_for(request.length);
    }
    next_psn_ = next_psn_ + request.packets;
    return true;
}

Checked<> Requester::vet(const SendDescriptor& descriptor) const {
    if (hw::fetches(descriptor.header().opcode) && qp_.attributes().max_reads_out == 0)
        return fail(Cause::no_reads_allowed);
    if (is_connected())
        return {};
    const bool segmented = descriptor.header().opcode == SendOpcode::segment;
    if (descriptor.length() > (hw::is_datagram(qp_.type) ? adapter_.port.max_datagram()
                               : segmented               ? hw::max_segmented
                                                         : limits::frame))
        return fail(Cause::message_too_long);
    return {};
}

inline bool Requester::is_connected() const {
    return qp_.reliable || qp_.type == hw::QpType::uc;
}

bool Requester::must_wait(const hw::SendHeader& header) const {
    if (header.flags.has(hw::SendFlag::fence) && fetches_ != 0)
        return true;
    // An earlier request may have to be sent again, and then needs its keys.
    if (header.opcode == SendOpcode::local_invalidate)
        return !idle();
    return hw::fetches(header.opcode) && fetches_ >= qp_.attributes().max_reads_out;
}

Checked<> Requester::change_key(const SendDescriptor& descriptor) {
    const hw::SendHeader& header = descriptor.header();
    Keys& keys = adapter_.keys;
    switch (header.opcode) {
    case SendOpcode::bind_window:
        return keys.bind(header, descriptor.segment<hw::BindSegment>(), qp_.use());
    case SendOpcode::fast_register:
        return keys.fast_register(header, descriptor.segment<hw::FastRegisterSegment>(), qp_.use());
    case SendOpcode::make_key:
        return keys.make_indirect(header.key, descriptor.segment<hw::MakeKeySegment>(),
                                  descriptor.sges(), descriptor.skips(), qp_.use());
    default:
        return keys.invalidate(header.key, qp_.use(), false);
    }
}

Checked<> Requester::refetch(u32 index) {
    SendDescriptor& descriptor = adapter_.descriptor;
    const Pending& request = pending_.wrapped(index);
    if (!descriptor.fetch(ring_, index, qp_.type) || descriptor.length() != request.length ||
        descriptor.header().opcode != request.opcode) [[unlikely]]
        return fail(Cause::descriptor_changed);
    return {};
}

Requester::Step Requester::transmit(Pending& request) {
    u32 room = request.packets;
    if (qp_.reliable) {
        if (in_flight() >= window_.size()) {
            adapter_.counters.add(Counter::window_stalls);
            return Step::waiting;
        }
        room = window_.size() - in_flight();
    }
    const u32 sent = distance(request.first_psn, cursor_psn_);
    const Checked<Step> result = hw::fetches(request.opcode) ? transmit_fetch(request, sent, room)
                                 : qp_.type == hw::QpType::ethernet
                                     ? transmit_frame(request)
                                     : transmit_data(request, sent, room);
    if (result) [[likely]]
        return *result;
    condemn(request, result.error());
    retire();
    return Step::done;
}

Checked<Requester::Step> Requester::transmit_data(const Pending& request, u32 sent, u32 room) {
    SendDescriptor& descriptor = adapter_.descriptor;
    const hw::SendHeader& header = descriptor.header();
    const bool write =
        header.opcode == SendOpcode::write || header.opcode == SendOpcode::write_immediate;

    Burst burst = qp_.burst(write ? Operation::write : Operation::send, cursor_psn_);
    const u32 offset = sent * burst.mtu;
    burst.packets =
        std::min({request.packets - sent, room, qp_.packets_for(adapter_.port.burst_bytes(qp_))});
    const bool last = sent + burst.packets == request.packets;
    burst.length = last ? request.length - offset : burst.packets * burst.mtu;
    burst.flags = last ? closing_flags(header) : Flags<BurstFlag>{};
    burst.flags.set(BurstFlag::first, sent == 0);
    burst.key = header.key;
    burst.address = header.address;
    burst.total_length = request.length;
    burst.immediate = header.immediate;
    burst.srq = descriptor.remote_srq();

    Bytes inline_data;
    if (descriptor.is_inline()) {
        inline_data = descriptor.inline_data().subspan(offset, burst.length);
        burst.payload = {&inline_data, 1};
    } else {
        // A message with a bad SGE anywhere does not begin.
        if (sent == 0 && !last)
            NOHCA_TRY(adapter_.keys.check(descriptor.sges(), qp_.use()));
        adapter_.outbound.clear();
        NOHCA_TRY(adapter_.keys.map(descriptor.sges(), offset, burst.length, qp_.use(),
                                    adapter_.outbound));
        burst.payload = adapter_.outbound.gather();
    }

    if (burst.service != Service::ud)
        return advance_cursor(request, adapter_.port.transmit(burst));

    return transmit_datagram(request, burst);
}

Checked<Requester::Step> Requester::transmit_datagram(const Pending& request, Burst& burst) {
    const SendDescriptor& descriptor = adapter_.descriptor;
    const hw::SendHeader& header = descriptor.header();
    burst.destination_qp = hw::QpNum{raw(header.remote_qp.get()) & raw(hw::QpNum::multicast)};
    const std::optional<Route> route =
        adapter_.port.route(descriptor.segment<hw::AddressVector>(), qp_, burst.destination_qp);
    if (!route)
        return fail(Cause::bad_source_gid);
    burst.route = &*route;
    burst.mtu = adapter_.port.max_datagram();
    burst.source_qp = qp_.name();
    burst.qkey = header.qkey >> 31 != 0 ? qp_.attributes().qkey : header.qkey;
    // The port's MTU may have shrunk while the request waited for room.
    NOHCA_TRY(vet(descriptor));
    return advance_cursor(request, adapter_.port.transmit(burst));
}

Checked<Requester::Step> Requester::transmit_fetch(const Pending& request, u32 sent, u32 room) {
    const SendDescriptor& descriptor = adapter_.descriptor;
    const hw::SendHeader& header = descriptor.header();

    // A read is first asked for whole. Once part of it has come, the peer is known to have accepted
    // all of it, and the rest is asked for one window at a time, since a responder has no window of
    // its own. The longest reads go alone: only half of the PSN space may be in flight.
    if ((sent != 0 || request.packets > hw::psn_mask / 4) && in_flight() != 0)
        return Step::waiting;
    const u32 packets = sent == 0 ? request.packets : std::min(request.packets - sent, room);
    NOHCA_TRY(adapter_.keys.check(descriptor.sges(), qp_.use(Access::local_write)));

    Burst burst = qp_.burst(Operation::read_request, cursor_psn_);
    const u32 offset = sent * burst.mtu;
    burst.key = header.key;
    burst.srq = descriptor.remote_srq();
    burst.address = header.address + offset;
    burst.total_length = std::min(request.length - offset, packets * burst.mtu);
    le64 word;
    const Bytes word_bytes = bytes_of(word);
    if (request.opcode == SendOpcode::flush) {
        const auto flush = descriptor.segment<hw::FlushSegment>();
        burst.operation = Operation::flush;
        burst.total_length = flush.whole_region != 0 ? 0 : flush.length.get();
        burst.placement = flush.placement & 0xf;
        burst.selectivity = flush.whole_region != 0 ? 1 : 0;
    } else if (request.opcode == SendOpcode::atomic_write) {
        word = descriptor.segment<hw::AtomicSegment>().swap_or_add;
        burst.operation = Operation::atomic_write;
        burst.payload = {&word_bytes, 1};
        burst.length = burst.total_length = sizeof(word);
    } else if (hw::is_atomic(request.opcode)) {
        const auto operands = descriptor.segment<hw::AtomicSegment>();
        const bool add = request.opcode == SendOpcode::fetch_add;
        burst.operation = add ? Operation::fetch_add : Operation::compare_swap;
        burst.operand = operands.swap_or_add;
        burst.compare = add ? 0 : operands.compare.get();
    }
    return advance_cursor(request, adapter_.port.transmit(burst) == 0 ? 0 : packets);
}

Requester::Step Requester::advance_cursor(const Pending& request, u32 packets) {
    if (packets == 0)
        return Step::stalled;
    const u32 sent_before = distance(cursor_psn_, unsent_);
    if (sent_before == 0) {
        window_.sent(cursor_psn_, adapter_.board.now());
    } else {
        const u32 again = hw::fetches(request.opcode) ? 1 : std::min(packets, sent_before);
        adapter_.counters.add(Counter::retransmitted_packets, again);
        qp_.tally.retransmitted_packets += again;
    }

    cursor_psn_ = cursor_psn_ + packets;
    if (packets > sent_before)
        unsent_ = cursor_psn_;
    if (distance(request.first_psn, cursor_psn_) == request.packets)
        ++cursor_;
    if (!qp_.reliable) {
        unacked_ = cursor_psn_;
        retire();
    }
    return Step::done;
}

void Requester::retire() {
    while (!idle() && qp_.sending()) {
        const Pending& request = oldest();
        if (request.status != CompletionStatus::success) [[unlikely]] {
            complete(request);
            rewind();
            // What it has not sent, it never will.
            if (!qp_.reliable)
                next_psn_ = unacked_;
            halted_ = false;
            qp_.send_failed();
        } else if (distance(request.first_psn, unacked_) >= request.packets) {
            qp_.tally.sent_bytes += request.length;
            complete(request);
        } else {
            break;
        }
    }
    if (qp_.state() == hw::QpState::sqd)
        qp_.check_drained();
}

void Requester::complete(const Pending& request, ConstBytes payload) {
    const u32 index = completed_++;
    if (cursor_ == index)
        ++cursor_;
    fetches_ -= hw::fetches(request.opcode) ? 1 : 0;
    if (request.signalled || request.status != CompletionStatus::success)
        report(request, index, payload);
}

void Requester::report(const Pending& request, u32 index, ConstBytes payload) {
    hw::Completion completion{.byte_count = request.length,
                              .index = static_cast<u16>(index),
                              .opcode = hw::completion_of(request.opcode),
                              .status = request.status,
                              .cause = request.cause};
    completion.flags.set(hw::CompletionFlag::payload, !payload.empty());
    qp_.complete_send(completion, payload);
}

Turn Requester::flush(u32 most) {
    cancel_timer();
    ring_.refresh(completed_);
    const u32 count = std::min(ring_.posted() - completed_, most);
    for (u32 i = 0; i < count; ++i) {
        Pending request{.opcode = SendOpcode::send};
        if (idle())
            ++admitted_;
        else
            request = oldest();
        request.status = CompletionStatus::flushed;
        request.cause = Cause::qp_in_error;
        complete(request);
    }
    qp_.report_flush(count);
    return {.worked = count != 0};
}

} // namespace nohca::firmware
