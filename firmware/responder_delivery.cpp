// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Putting sends, writes, datagrams and frames into host memory, and completing receives.
#include "adapter.hpp"
#include "roce.hpp"

namespace nohca::firmware {

using hw::CompletionFlag;
using hw::CompletionStatus;

namespace {

constexpr u32 flushes_per_turn = 256;

} // namespace

Use Responder::receive_use() const {
    Use use = qp_.use(Access::local_write);
    if (const Srq* srq = qp_.srq())
        use.pd = srq->pd();
    return use;
}

/// Makes sure that a receive is held. One that a lost message left behind is used again.
Responder::Verdict Responder::claim() {
    if (!receive_.held) {
        if (adapter_.faults.any() && adapter_.faults.offer(hw::FaultKind::rnr, &qp_)) [[unlikely]]
            return fail(Complaint{Objection::not_ready, Cause::injected});
        const Taken taken = qp_.srq() ? qp_.srq()->take(receive_) : queue_.take(receive_, false);
        if (taken == Taken::none)
            return fail(Complaint{Objection::not_ready, Cause::no_receive});
        if (taken == Taken::broken) [[unlikely]]
            return fail(Complaint{Objection::operation, Cause::bad_descriptor});
    }
    if (receive_.malformed) [[unlikely]]
        return fail(Complaint{Objection::operation, Cause::bad_descriptor});
    return {};
}

Responder::Verdict Responder::map_receive(u32 offset, u32 length) {
    adapter_.inbound.clear();
    const Checked<> mapped =
        adapter_.keys.map(receive_.sges(), offset, length, receive_use(), adapter_.inbound);
    if (mapped) [[likely]]
        return {};
    const bool too_short = mapped.error() == Cause::receive_too_short;
    return fail(Complaint{too_short ? Objection::invalid : Objection::operation, mapped.error()});
}

Responder::Verdict Responder::execute_send(const Burst& request, Message& message) {
    NOHCA_TRY(claim());
    if (request.length > hw::max_message - message.received) [[unlikely]]
        return fail(Complaint{Objection::invalid, Cause::receive_too_short});

    GatherReader source(request.payload);
    std::array<std::byte, hw::payload_capacity(hw::large_entry)> storage;
    Bytes in_entry;
    if (request.first() && request.last() &&
        request.length <= qp_.receive_cq().payload_capacity() &&
        adapter_.keys.host_can_copy(receive_.sges(), request.length, receive_use())) {
        in_entry = std::span(storage).first(request.length);
        source.copy_to(in_entry);
    } else {
        NOHCA_TRY(map_receive(message.received, request.length));
        adapter_.keys.fill(adapter_.inbound, source);
    }
    message.received += request.length;
    if (!request.last())
        return {};

    hw::Completion completion = completion_for(request, message.received);
    completion.flags.set(CompletionFlag::payload, !in_entry.empty());
    if (request.flags.has(BurstFlag::invalidate)) {
        const Checked<> invalidated = adapter_.keys.invalidate(request.key, qp_.use(), true);
        if (!invalidated)
            return fail(Complaint{Objection::access, invalidated.error()});
        completion.flags.set(CompletionFlag::invalidated);
        completion.immediate = std::bit_cast<hw::Immediate>(Le<hw::Key>(request.key));
    }
    if (!complete(completion, in_entry, request.flags.has(BurstFlag::solicited)))
        return fail(Complaint{Objection::operation, Cause::cq_overrun});
    return {};
}

Responder::Verdict Responder::execute_write(const Burst& request, Message& message) {
    NOHCA_TRY(check_right(Access::remote_write));
    const u32 left = message.total_length - message.received;
    if (message.total_length > hw::max_message ||
        (request.last() ? request.length != left : request.length >= left)) [[unlikely]]
        return fail(Complaint{Objection::invalid, Cause::bad_packet_length});
    const bool notifies = request.last() && request.flags.has(BurstFlag::immediate);
    if (notifies)
        NOHCA_TRY(claim());

    const Use use = qp_.use(Access::remote_write);
    Checked<> allowed;
    // A write that would leave its region anywhere does not begin.
    if (request.first() && !request.last())
        allowed = adapter_.keys.check(message.key, message.address, message.total_length, use);
    adapter_.inbound.clear();
    if (allowed)
        allowed = adapter_.keys.map(message.key, message.address + message.received, request.length,
                                    use, adapter_.inbound);
    if (!allowed) [[unlikely]]
        return fail(Complaint{Objection::access, allowed.error()});

    GatherReader source(request.payload);
    adapter_.keys.fill(adapter_.inbound, source);
    message.received += request.length;
    if (notifies && !complete(completion_for(request, message.received), {},
                              request.flags.has(BurstFlag::solicited)))
        return fail(Complaint{Objection::operation, Cause::cq_overrun});
    return {};
}

/// Returns how many writes it did. It stops at the first that needs a closer look.
u32 Responder::execute_train(const Burst& train) {
    if (message_ || !check_right(Access::remote_write))
        return 0;
    Keys::Cursor target = adapter_.keys.cursor(train.key, qp_.use(Access::remote_write));
    const u32 mtu = qp_.mtu();
    const u64* address = train.train;
    for (const Bytes payload : train.payload) {
        const auto length = static_cast<u32>(payload.size());
        std::byte* place = length <= mtu ? target.at(*address, length) : nullptr;
        if (!place)
            break;
        fill_last({place, length}, payload.data());
        ++address;
    }
    return static_cast<u32>(address - train.train);
}

/// A QP of the kernel's that anyone on the network can reach must survive a message that is too
/// long, and keeps its receive for the next.
bool Responder::is_fatal_alone(Complaint complaint) const {
    return complaint.objection == Objection::operation ||
           (complaint.objection == Objection::invalid && qp_.type == hw::QpType::ud);
}

/// Fills a receive with a whole message.
Responder::Verdict Responder::deliver_alone(Bytes header, Gather payload, u32 length) {
    const auto header_size = static_cast<u32>(header.size());
    NOHCA_TRY(claim());
    NOHCA_TRY(map_receive(0, header_size + length));
    if (!header.empty()) {
        NOHCA_TRY(map_receive(0, header_size));
        GatherReader source({&header, 1});
        adapter_.keys.fill(adapter_.inbound, source);
        NOHCA_TRY(map_receive(header_size, length));
    }
    GatherReader source(payload);
    adapter_.keys.fill(adapter_.inbound, source);
    return {};
}

void Responder::receive_datagram(const Burst& datagram) {
    if (datagram.qkey != qp_.attributes().qkey) {
        qp_.drop(
            datagram,
            {.cause = Cause::wrong_qkey, .seen = datagram.qkey, .expected = qp_.attributes().qkey});
        return adapter_.counters.add(Counter::rx_bad_keys);
    }
    if (datagram.length > hw::bytes_in(hw::Mtu::bytes_4096))
        return adapter_.count_rejected(roce::Reject::malformed);
    auto grh = roce::grh_of(datagram);
    const Verdict verdict = deliver_alone(grh, datagram.payload, datagram.length);
    if (!verdict) {
        discard(datagram, verdict.error(), is_fatal_alone(verdict.error()));
        return adapter_.counters.add(Counter::rx_no_receive);
    }

    const Route& route = *datagram.route;
    const hw::DatagramSource source{.mac = route.source_mac,
                                    .vlan = route.vlan,
                                    .ip_version = hw::is_ipv4(route.source) ? u8{4} : u8{6}};
    hw::Completion completion = completion_for(datagram, hw::grh_size + datagram.length);
    completion.flags.set(CompletionFlag::datagram);
    completion.source_qp = datagram.source_qp;
    complete(completion, bytes_of(source), datagram.flags.has(BurstFlag::solicited));
}

bool Responder::receive_frame(ConstBytes frame, const FrameLayout& layout, hw::FrameInfo info) {
    if (frame.size() > fair_burst_bytes)
        return false;
    const bool strips = qp_.framing.strips_vlan && layout.fields().tagged != 0;
    const size_t stripped = strips ? sizeof(inet::VlanTag) : 0;
    const auto length = static_cast<u32>(frame.size() - stripped);
    // A gather list is only ever read.
    const Bytes whole{const_cast<std::byte*>(frame.data()), frame.size()};
    constexpr size_t addresses = 2 * sizeof(hw::Mac);
    const std::array pieces{whole.first(addresses), whole.subspan(addresses + stripped)};
    const Verdict verdict = deliver_alone({}, pieces, length);
    if (verdict) {
        hw::Completion completion{.byte_count = length,
                                  .opcode = hw::CompletionOpcode::receive,
                                  .flags = CompletionFlag::frame};
        completion.flags.set(CompletionFlag::checksum_ok, layout.checksums_ok(frame));
        info.vlan = strips ? layout.fields().vlan.get() : u16{0};
        return complete(completion, bytes_of(info), false);
    }
    const Route nowhere{};
    discard({.route = &nowhere, .length = length}, verdict.error(),
            is_fatal_alone(verdict.error()));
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

Turn Responder::flush() {
    u32 count = 0;
    while (count < flushes_per_turn &&
           (receive_.held || queue_.take(receive_, false) == Taken::one)) {
        flush_receive();
        ++count;
    }
    if ((qp_.srq() || qp_.type == hw::QpType::xrc_receive) &&
        !std::exchange(last_wqe_reported_, true))
        qp_.raise(hw::EventType::qp_last_wqe);
    qp_.report_flush(count);
    return {.worked = count != 0};
}

} // namespace nohca::firmware
