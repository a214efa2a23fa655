// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Putting sends, writes, datagrams and frames into host memory, and completing receives.
#include "firmware/wire/roce.hpp"
#include "qp.hpp"

namespace nohca::firmware {

using hw::CompletionFlag;
using hw::CompletionStatus;

/// Makes sure that a receive is held. One that a lost message left behind is used again.
Responder::RequestResult<> Responder::claim() {
    if (!receive_.held) {
        if (adapter_.faults.any() &&
            adapter_.faults.offer(hw::FaultKind::rnr, qp_.name(), qp_.type)) [[unlikely]]
            return fail(RequestError{Nak::not_ready, Cause::injected});
        const Taken taken = qp_.srq() ? qp_.srq()->take(receive_) : queue_.take(receive_, false);
        if (taken == Taken::none)
            return fail(RequestError{Nak::not_ready, Cause::no_receive});
        if (taken == Taken::broken) [[unlikely]]
            return fail(RequestError{Nak::operation, Cause::bad_wqe});
    }
    if (receive_.malformed) [[unlikely]]
        return fail(RequestError{Nak::operation, Cause::bad_wqe});
    return {};
}

Responder::RequestResult<> Responder::map_receive(Turn turn, u32 offset, u32 length) {
    turn.scratch.inbound.clear();
    const WorkResult<> mapped = adapter_.keys.map(receive_.sges(), offset, length,
                                                  qp_.receive_use(turn), turn.scratch.inbound);
    if (mapped) [[likely]]
        return {};
    const bool too_short = mapped.error().cause == Cause::receive_too_short;
    return not_mapped(turn, too_short ? Nak::invalid : Nak::operation, mapped.error());
}

Responder::RequestResult<u32> Responder::execute_send(Turn turn, const Burst& request,
                                                      Message& message) {
    NOHCA_TRY(claim());
    if (request.length > hw::max_message - message.received) [[unlikely]]
        return fail(RequestError{Nak::invalid, Cause::receive_too_short});

    std::array<std::byte, hw::payload_capacity(hw::large_entry)> storage;
    Bytes in_entry;
    u32 taken = request.packets;
    if (request.first() && request.last() &&
        request.length <= qp_.receive_cq().payload_capacity() &&
        adapter_.keys.host_can_copy(receive_.sges(), request.length, qp_.receive_use(turn))) {
        in_entry = std::span(storage).first(request.length);
        GatherReader(request.payload).copy_to(in_entry);
    } else {
        NOHCA_TRY(map_receive(turn, message.received, request.length));
        taken = scatter(request.payload, request.length, taken, qp_.mtu(), turn.scratch.inbound);
    }
    message.received += request.bytes_in(taken);
    if (!request.last() || taken != request.packets)
        return taken;

    hw::Completion completion = completion_for(request, message.received);
    completion.flags.set(CompletionFlag::payload, !in_entry.empty());
    if (request.flags.has(BurstFlag::invalidate)) {
        const WorkResult<> invalidated = adapter_.keys.invalidate(request.key, qp_.use(turn), true);
        if (!invalidated)
            return fail(RequestError{Nak::access, invalidated.error()});
        completion.flags.set(CompletionFlag::invalidated);
        completion.immediate = std::bit_cast<hw::Immediate>(Le<hw::Key>(request.key));
    }
    if (!complete(completion, in_entry, request.flags.has(BurstFlag::solicited)))
        return fail(RequestError{Nak::operation, Cause::cq_overrun});
    return taken;
}

Responder::RequestResult<u32> Responder::execute_write(Turn turn, const Burst& request,
                                                       Message& message) {
    NOHCA_TRY(check_right(Access::remote_write));
    const u32 left = message.total_length - message.received;
    if (message.total_length > hw::max_message ||
        (request.last() ? request.length != left : request.length >= left)) [[unlikely]]
        return fail(RequestError{Nak::invalid, Cause::bad_packet_length});
    const bool notifies = request.last() && request.flags.has(BurstFlag::immediate);
    if (notifies)
        NOHCA_TRY(claim());

    const Use use = qp_.use(turn, Access::remote_write);
    WorkResult<> allowed;
    // A write that would leave its region anywhere does not begin.
    if (request.first() && !request.last())
        allowed = adapter_.keys.check(message.key, message.address, message.total_length, use);
    turn.scratch.inbound.clear();
    if (allowed)
        allowed = adapter_.keys.map(message.key, message.address + message.received, request.length,
                                    use, turn.scratch.inbound);
    if (!allowed) [[unlikely]]
        return not_mapped(turn, Nak::access, allowed.error(), left - request.length);

    const u32 taken = adapter_.faults.any() && place_out_of_order(turn, request, message)
                          ? request.packets
                          : scatter(request.payload, request.length, request.packets, qp_.mtu(),
                                    turn.scratch.inbound);
    message.received += request.bytes_in(taken);
    if (notifies && taken == request.packets &&
        !complete(completion_for(request, message.received), {},
                  request.flags.has(BurstFlag::solicited)))
        return fail(RequestError{Nak::operation, Cause::cq_overrun});
    return taken;
}

/// For a burst of a write whose memory has been mapped. False if it is to be placed as usual.
bool Responder::place_out_of_order(Turn turn, const Burst& request, const Message& message) {
    if (!adapter_.keys.has_relaxed_ordering(message.key)) {
        adapter_.late_write.finish_for(qp_.name());
        return false;
    }
    Pieces& target = turn.scratch.inbound;
    if (target.length() != request.length || qp_.shuffle.draw() == 0)
        return false;
    GatherReader source(request.payload);
    const Use use = qp_.use(turn, Access::remote_write);
    const u64 address = message.address + message.received;
    const u32 held = adapter_.late_write.hold(source, message.key, address, request.length, use);
    if (held == 0)
        return false;
    adapter_.run_list.wake(qp_);
    target.clear();
    if (adapter_.keys.map(message.key, address + held, request.length - held, use, target))
        target.fill_from(source);
    return true;
}

/// Returns how many writes it did. It stops at the first that needs a closer look.
u32 Responder::execute_batch(Turn turn, const Burst& batch) {
    if (message_ || adapter_.faults.any() || !check_right(Access::remote_write))
        return 0;
    Keys::Cursor target = adapter_.keys.cursor(batch.key, qp_.use(turn, Access::remote_write));
    const u32 mtu = qp_.mtu();
    const u64* address = batch.batch;
    for (const Bytes payload : batch.payload) {
        const auto length = static_cast<u32>(payload.size());
        std::byte* place = length <= mtu ? target.at(*address, length) : nullptr;
        if (!place)
            break;
        fill_last({place, length}, payload.data());
        ++address;
    }
    return static_cast<u32>(address - batch.batch);
}

/// Anyone on the network can send a datagram or a frame. So one that is too long is dropped, and
/// the receive stays for the next: the standard's fault class D.
bool Responder::is_fatal_alone(const RequestError& error) {
    return error.nak == Nak::operation;
}

/// Fills a receive with a whole message.
Responder::RequestResult<> Responder::deliver_alone(Turn turn, Bytes header, Gather payload,
                                                    u32 length) {
    const auto header_size = static_cast<u32>(header.size());
    const Pieces& target = turn.scratch.inbound;
    u32 done = 0;
    NOHCA_TRY(claim());
    NOHCA_TRY(map_receive(turn, 0, header_size + length));
    if (!header.empty()) {
        NOHCA_TRY(map_receive(turn, 0, header_size));
        GatherReader source({&header, 1});
        target.fill_from(source);
        NOHCA_TRY(map_receive(turn, header_size, length));
    }
    // Only a frame can be longer than what is sure to be mapped at once.
    for (GatherReader source(payload);;) {
        target.fill_from(source);
        done += target.length();
        if (done == length)
            return {};
        NOHCA_TRY(map_receive(turn, header_size + done, length - done));
    }
}

void Responder::receive_datagram(Turn turn, const Burst& datagram) {
    if (datagram.qkey != qp_.attributes().qkey) {
        qp_.drop(
            datagram,
            {.cause = Cause::wrong_qkey, .seen = datagram.qkey, .expected = qp_.attributes().qkey});
        return adapter_.counters.add(Counter::rx_bad_keys);
    }
    if (datagram.length > limits::packet_bytes)
        return adapter_.count_rejected(Cause::malformed);
    if (held_count_ != 0 || !deliver_datagram(turn, datagram)) [[unlikely]]
        hold_datagram(datagram);
}

void Responder::hold_datagram(const Burst& datagram) {
    HeldDatagrams::Slot* slot = held_count_ < HeldDatagrams::most_for_a_qp
                                    ? adapter_.held_datagrams.hold(datagram)
                                    : nullptr;
    if (!slot) {
        adapter_.counters.add(Counter::rx_dropped);
        return qp_.drop(datagram, {Cause::page_absent});
    }
    held_.push_back(*slot);
    ++held_count_;
}

void Responder::release_held() {
    adapter_.held_datagrams.release(*held_.front());
    --held_count_;
}

Progress Responder::deliver_held(Turn turn) {
    Progress progress;
    while (held_count_ != 0 && !(progress.worked && turn.budget.used_up())) {
        const Burst& datagram = held_.front()->burst;
        if (qp_.receiving() && (qp_.paging.is_waiting() || !deliver_datagram(turn, datagram)))
            break;
        turn.budget.spend(cost::packet + datagram.length);
        release_held();
        progress.worked = true;
    }
    return progress;
}

bool Responder::deliver_datagram(Turn turn, const Burst& datagram) {
    auto grh = roce::grh_of(datagram);
    const RequestResult<> result = deliver_alone(turn, grh, datagram.payload, datagram.length);
    if (!result) [[unlikely]] {
        if (result.error().cause == Cause::page_absent)
            return false;
        discard(datagram, result.error(), is_fatal_alone(result.error()));
        adapter_.counters.add(Counter::rx_no_receive);
        return true;
    }

    const Route& route = *datagram.route;
    const hw::DatagramSource source{.mac = route.source_mac,
                                    .vlan = route.vlan,
                                    .ip_version = hw::is_ipv4(route.source) ? u8{4} : u8{6}};
    hw::Completion completion = completion_for(datagram, hw::grh_size + datagram.length);
    completion.flags.set(CompletionFlag::datagram);
    completion.source_qp = datagram.source_qp;
    complete(completion, bytes_of(source), datagram.flags.has(BurstFlag::solicited));
    return true;
}

bool Responder::receive_frame(Turn turn, ConstBytes frame, const FrameLayout& layout,
                              hw::FrameInfo info) {
    if (frame.size() > fair_share)
        return false;
    const bool strips = qp_.offloads.strips_vlan && layout.fields().tagged != 0;
    const size_t stripped = strips ? sizeof(inet::VlanTag) : 0;
    const auto length = static_cast<u32>(frame.size() - stripped);
    // A gather list is only ever read.
    const Bytes whole{const_cast<std::byte*>(frame.data()), frame.size()};
    constexpr size_t addresses = 2 * sizeof(hw::Mac);
    const std::array pieces{whole.first(addresses), whole.subspan(addresses + stripped)};
    const RequestResult<> result = deliver_alone(turn, {}, pieces, length);
    if (result) {
        hw::Completion completion{.byte_count = length,
                                  .opcode = hw::CompletionOpcode::receive,
                                  .flags = CompletionFlag::frame};
        completion.flags.set(CompletionFlag::checksum_ok, layout.checksums_ok(frame));
        info.vlan = strips ? layout.fields().vlan.get() : u16{0};
        return complete(completion, bytes_of(info), false);
    }
    const Route nowhere{};
    discard({.route = &nowhere, .length = length}, result.error(), is_fatal_alone(result.error()));
    return false;
}

hw::Completion Responder::completion_for(const Burst& request, u32 length) const {
    hw::Completion completion{
        .byte_count = length,
        .source_qp = qp_.attributes().remote_qp,
        .opcode = request.operation == Operation::write
                      ? hw::CompletionOpcode::receive_write_immediate
                      : hw::CompletionOpcode::receive,
        .service_level = request.route->priority,
    };
    if (request.flags.has(BurstFlag::immediate)) {
        completion.flags.set(CompletionFlag::immediate);
        completion.immediate = request.immediate;
    }
    return completion;
}

bool Responder::complete(hw::Completion completion, ConstBytes extra, bool solicited) {
    receive_.held = false;
    completion.index = receive_.index;
    if (match_) [[unlikely]]
        return complete_match(completion, solicited);
    return qp_.complete_receive(completion, extra, solicited);
}

void Responder::flush_receive() {
    receive_.held = false;
    if (!qp_.borrow_from(named_srq_))
        return;
    complete({.opcode = hw::CompletionOpcode::receive,
              .status = CompletionStatus::flushed,
              .cause = Cause::qp_in_error},
             {}, false);
}

Progress Responder::flush(Turn turn) {
    u32 count = 0;
    while (!turn.budget.used_up() &&
           (receive_.held || queue_.take(receive_, false) == Taken::one)) {
        flush_receive();
        turn.budget.spend(cost::flush);
        ++count;
    }
    if ((qp_.srq() || qp_.type == hw::QpType::xrc_receive) &&
        !std::exchange(last_wqe_reported_, true))
        qp_.raise(hw::EventType::qp_last_wqe);
    qp_.report_flush(count);
    return {.worked = count != 0 || turn.budget.used_up()};
}

} // namespace nohca::firmware
