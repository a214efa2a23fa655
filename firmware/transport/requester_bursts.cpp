// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turning an admitted WQE into bursts, as far as the windows allow.
#include "firmware/ethernet/frame_sender.hpp"
#include "qp.hpp"

namespace nohca::firmware {

using hw::SendOpcode;

namespace {

/// With a window's worth before it, that is still less than half of the PSN space in flight.
constexpr u32 max_read_packets = hw::psn_mask / 4;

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

SharedWindow& Requester::shared_window() const {
    return queue_.fetches() != 0 ? adapter_.windows.reads : qp_.destination().window;
}

/// The QP's part of its shared window, in packets.
u32 Requester::allowance() const {
    if (flow_.exempt())
        return max_read_packets;
    const u64 bytes = flow_.allowance(shared_window(), adapter_.board.now());
    return static_cast<u32>(std::clamp<u64>(bytes / qp_.mtu(), 1, max_read_packets));
}

/// How many more packets a reliable QP may put in flight.
u32 Requester::window_room() const {
    const u32 window = std::min(recovery_.window(), allowance());
    return window - std::min(window, in_flight());
}

void Requester::update_claim() {
    const bool wants_more =
        !queue_.idle() && !recovery_.waiting_after_rnr() && !recovery_.timed_out();
    flow_.update(shared_window(), {u64{in_flight()} * qp_.mtu(), wants_more ? 1U : 0U},
                 adapter_.board.now());
}

u32 Requester::send(Turn turn, const Burst& burst) {
    const Sent sent = adapter_.egress.transmit(burst, turn.budget);
    flow_.note(sent);
    qp_.tally.transmitted_bytes += burst.bytes_in(sent.packets);
    if (sent.packets != 0)
        sent_at_ = adapter_.board.now();
    if (is_restrained_) [[unlikely]] {
        qp_.congestion.spend(burst, sent.packets);
        if (pacer_.is_on())
            pacer_.spend(burst, sent.packets, adapter_.board.now());
    }
    return sent.packets;
}

bool Requester::awaits_page(WorkError& error, const Pieces& mapped, u32 ahead) {
    if (!qp_.paging.waits_for(error, mapped, ahead))
        return false;
    return is_restrained_ = awaits_page_ = true;
}

Requester::Step Requester::transmit(Turn turn, Request& request, u32 room) {
    const u32 sent = distance(request.first_psn, cursor_psn_);
    WorkResult<Step> result =
        hw::fetches(request.opcode)        ? transmit_fetch(turn, request, sent, room)
        : qp_.type == hw::QpType::ethernet ? transmit_frame(turn, request)
                                           : transmit_data(turn, request, sent, room);
    if (result) [[likely]]
        return *result;
    if (awaits_page(result.error(), turn.scratch.outbound))
        return Step::waiting;
    fail_request(turn.scratch.wqe, request, result.error());
    retire();
    return Step::done;
}

[[gnu::always_inline]] inline WorkResult<Requester::Step>
Requester::transmit_data(Turn turn, const Request& request, u32 sent, u32 room) {
    SendWqe& wqe = turn.scratch.wqe;
    const hw::SendHeader& header = wqe.header();
    const bool write =
        header.opcode == SendOpcode::write || header.opcode == SendOpcode::write_immediate;

    Burst burst = qp_.burst(write ? Operation::write : Operation::send, cursor_psn_);
    const u32 offset = sent * burst.mtu;
    const u32 left = request.packets - sent;
    burst.packets =
        std::min({left, room, qp_.packets_for(adapter_.egress.burst_bytes(qp_.name()))});
    burst.length = burst.packets == left ? request.length - offset : burst.packets * burst.mtu;

    Bytes inline_data;
    if (wqe.is_inline()) {
        inline_data = wqe.inline_data().subspan(offset, burst.length);
        burst.payload = {&inline_data, 1};
    } else {
        // A message with a bad SGE anywhere does not begin.
        if (sent == 0 && burst.packets != left)
            NOHCA_TRY(adapter_.keys.check(wqe.sges(), qp_.use(turn)));
        Pieces& source = turn.scratch.outbound;
        source.clear();
        NOHCA_TRY(adapter_.keys.map(wqe.sges(), offset, burst.length, qp_.use(turn), source));
        carry(source, burst);
    }

    burst.flags = burst.packets == left ? closing_flags(header) : Flags<BurstFlag>{};
    burst.flags.set(BurstFlag::first, sent == 0);
    burst.key = header.key;
    burst.address = header.address;
    burst.total_length = request.length;
    burst.immediate = header.immediate;
    burst.srq = wqe.remote_srq();
    if (burst.service == Service::ud)
        return transmit_datagram(turn, request, burst);
    return advance_cursor(request, send(turn, burst));
}

WorkResult<Requester::Step> Requester::transmit_datagram(Turn turn, const Request& request,
                                                         Burst& burst) {
    const SendWqe& wqe = turn.scratch.wqe;
    const hw::SendHeader& header = wqe.header();
    burst.destination_qp = hw::QpNum{raw(header.remote_qp.get()) & raw(hw::QpNum::multicast)};
    const std::optional<Route> route =
        adapter_.port.route(wqe.segment<hw::AddressVector>(), qp_.name(), burst.destination_qp);
    if (!route)
        return fail(Cause::bad_source_gid);
    burst.route = &*route;
    burst.mtu = adapter_.port.max_datagram();
    burst.source_qp = qp_.name();
    burst.qkey = header.qkey >> 31 != 0 ? qp_.attributes().qkey : header.qkey;
    // The port's MTU may have shrunk while the request waited for room.
    NOHCA_TRY(check_wqe(wqe));
    return advance_cursor(request, send(turn, burst));
}

/// How much of a read to ask for next. A responder has no window, so a read that is longer than
/// the QP's allowance is asked for in parts, each a request of its own.
u32 Requester::read_packets(const Request& request, u32 sent, u32 room) {
    const u32 left = request.packets - sent;
    const u32 asked = std::min(left, distance(cursor_psn_, unsent_));
    if (asked == 0) {
        if (sent != 0)
            read_part_ = cursor_psn_;
        return std::min(left, allowance());
    }
    // A request that the peer may never have got is repeated as it was. Once some of its data has
    // come, the peer takes a request for any part of the rest as a duplicate.
    return sent == 0 || cursor_psn_ == read_part_ ? asked : std::min(asked, room);
}

WorkResult<Requester::Step> Requester::transmit_fetch(Turn turn, const Request& request, u32 sent,
                                                      u32 room) {
    // One part at a time, so that a WQE takes only one of the peer's places for reads.
    if (sent != 0 && in_flight() != 0)
        return Step::waiting;
    const SendWqe& wqe = turn.scratch.wqe;
    const hw::SendHeader& header = wqe.header();
    const u32 packets = read_packets(request, sent, room);

    // As on a card, the local keys are first needed for the response.
    Burst burst = qp_.burst(Operation::read_request, cursor_psn_);
    const u32 offset = sent * burst.mtu;
    burst.key = header.key;
    burst.srq = wqe.remote_srq();
    burst.address = header.address + offset;
    burst.total_length =
        static_cast<u32>(std::min<u64>(request.length - offset, u64{packets} * burst.mtu));
    le64 word;
    const Bytes word_bytes = bytes_of(word);
    if (request.opcode == SendOpcode::flush) {
        const auto flush = wqe.segment<hw::FlushSegment>();
        burst.operation = Operation::flush;
        burst.total_length = flush.whole_region != 0 ? 0 : flush.length.get();
        burst.placement = flush.placement & 0xf;
        burst.selectivity = flush.whole_region != 0 ? 1 : 0;
    } else if (request.opcode == SendOpcode::atomic_write) {
        word = wqe.segment<hw::AtomicSegment>().swap_or_add;
        burst.operation = Operation::atomic_write;
        burst.payload = {&word_bytes, 1};
        burst.length = burst.total_length = sizeof(word);
    } else if (hw::is_atomic(request.opcode)) {
        const auto operands = wqe.segment<hw::AtomicSegment>();
        const bool add = request.opcode == SendOpcode::fetch_add;
        burst.operation = add ? Operation::fetch_add : Operation::compare_swap;
        burst.operand = operands.swap_or_add;
        burst.compare = add ? 0 : operands.compare.get();
    }
    return advance_cursor(request, send(turn, burst) == 0 ? 0 : packets);
}

WorkResult<Requester::Step> Requester::transmit_frame(Turn turn, const Request& request) {
    Scratch& scratch = turn.scratch;
    FrameSender sender{scratch.wqe,     adapter_.keys,    qp_.use(turn),
                       adapter_.egress, scratch.outbound, scratch.frame};
    const FrameSender::Step step = NOHCA_TRY(sender.send(segments_sent_));
    if (step == FrameSender::Step::partly_sent)
        return Step::done;
    if (step == FrameSender::Step::finished && pacer_.is_on())
        pacer_.spend(request.length, adapter_.board.now());
    return advance_cursor(request, step == FrameSender::Step::finished ? 1 : 0);
}

Requester::Step Requester::advance_cursor(const Request& request, u32 packets) {
    if (packets == 0)
        return Step::stalled;
    const u32 sent_before = distance(cursor_psn_, unsent_);
    if (sent_before == 0) {
        recovery_.sent(cursor_psn_, adapter_.board.now());
    } else {
        const u32 again = hw::fetches(request.opcode) ? 1 : std::min(packets, sent_before);
        adapter_.counters.add(Counter::retransmitted_packets, again);
        qp_.tally.retransmitted_packets += again;
    }

    cursor_psn_ = cursor_psn_ + packets;
    if (packets > sent_before)
        unsent_ = cursor_psn_;
    if (distance(request.first_psn, cursor_psn_) == request.packets)
        queue_.advance();
    if (!qp_.reliable) {
        unacked_ = cursor_psn_;
        retire();
    }
    return Step::done;
}

} // namespace nohca::firmware
