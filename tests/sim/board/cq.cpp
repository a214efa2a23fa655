// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated process's CQ.
#include "queues.hpp"
#include "world.hpp"

namespace nohca::sim {
namespace {

const Qp* qp_of(void* owner) {
    return static_cast<const Qp*>(static_cast<EventSink*>(owner));
}

} // namespace

void EventSink::raise(hw::EventType type) {
    if (type == hw::EventType::page_fault && on_page_fault)
        return on_page_fault();
    events.push_back(type);
    if (on_event)
        on_event(type);
}

Cq::Cq(Process& process, const CqOptions& options)
    : process_(process), entry_size_(options.entry_size),
      config_{.entries = options.entries,
              .completion_vector = options.vector,
              .context = process.context(),
              .flags = (process.is_kernel() ? options.flags.bits() : 0) |
                       u32{options.ignores_overruns} << 1} {
    nohca_ib_create_cq request{.flags = options.flags.bits()};
    if (!process.is_kernel()) {
        const hw::RingShape shape =
            check(queues::size_cq(process.host().limits(), options.entries, options.entry_size));
        ring_ = process.make_ring(shape.bytes());
        request.address = ring_->address();
        request.shape = to_abi(shape);
        queue_.emplace(process.queue_context(), ring_->data(), shape, options.flags);
    }
    check(nohca_core_cq_create(process.core(), &config_, queue_ ? &request : nullptr,
                               static_cast<EventSink*>(this), &core_));
}

std::optional<Completion> Cq::poll() {
    if (!queue_)
        return poll_in_kernel();
    std::optional<Completion> found;
    queue_->poll(1, [&](const queues::Polled<QueueHost>& polled) {
        const hw::Completion& entry = *polled.entry;
        found = {.id = polled.id,
                 .status = entry.status,
                 .cause = entry.cause,
                 .opcode = entry.opcode,
                 .length = entry.byte_count,
                 .qp = qp_of(polled.queue->user()),
                 .source_qp = entry.source_qp,
                 .service_level = entry.service_level,
                 .payload_in_entry = entry.flags.has(hw::CompletionFlag::payload),
                 .timestamp = entry.timestamp,
                 .checksum_ok = entry.flags.has(hw::CompletionFlag::checksum_ok),
                 .frame = queue_->frame_of(entry),
                 .tag = queue_->tag_of(entry),
                 .sync_wanted = entry.flags.has(hw::CompletionFlag::sync_wanted)};
        if (entry.flags.has(hw::CompletionFlag::immediate))
            found->immediate = std::bit_cast<u32>(entry.immediate);
        if (entry.flags.has(hw::CompletionFlag::invalidated))
            found->invalidated = std::bit_cast<Le<hw::Key>>(entry.immediate).get();
        if (entry.flags.has(hw::CompletionFlag::datagram))
            found->source = queue_->source_of(entry);
    });
    return found;
}

std::optional<Completion> Cq::poll_in_kernel() {
    nohca_completion entry{};
    nohca_core_poll_begin(core_);
    const bool any = nohca_core_poll_next(core_, &entry);
    nohca_core_poll_end(core_);
    if (!any)
        return std::nullopt;

    Completion found{.id = entry.id,
                     .status = hw::CompletionStatus{entry.status},
                     .cause = hw::Cause{entry.cause},
                     .opcode = hw::CompletionOpcode{entry.opcode},
                     .length = entry.byte_count,
                     .qp = qp_of(entry.qp),
                     .source_qp = hw::QpNum{entry.source_qp},
                     .service_level = entry.service_level,
                     .checksum_ok = entry.checksum_ok,
                     .frame = {.hash = entry.hash}};
    if (entry.has_immediate)
        found.immediate = entry.immediate;
    if (entry.has_invalidated)
        found.invalidated = hw::Key{entry.immediate};
    if (entry.is_datagram)
        found.source = {std::to_array(entry.source_mac), entry.vlan, entry.is_ipv4 ? u8{4} : u8{6}};
    return found;
}

std::vector<Completion> Cq::poll_all() {
    std::vector<Completion> all;
    while (const auto found = poll())
        all.push_back(*found);
    return all;
}

Completion Cq::wait(Time patience) {
    std::optional<Completion> found;
    if (!process_.host().world().run_until([&] { return (found = poll()).has_value(); }, patience))
        throw std::runtime_error("no completion came");
    return *found;
}

bool Cq::arm(hw::ArmKind kind) {
    if (!queue_)
        return nohca_core_cq_arm(core_, kind == hw::ArmKind::solicited);
    if (queue_->arm(kind))
        process_.queue_context().wake(hw::wake_for(hw::CqNum{nohca_core_cq_number(core_)}));
    return queue_->pending();
}

void Cq::resize(u32 entries) {
    if (!queue_)
        return check(nohca_core_cq_resize(core_, &entries, nullptr));

    const hw::RingShape shape =
        check(queues::size_cq(process_.host().limits(), entries, entry_size_));
    auto ring = process_.make_ring(shape.bytes());
    const nohca_ib_resize request{ring->address(), to_abi(shape)};
    check(queue_->resize(ring->data(), shape, [&] {
        return as_result(nohca_core_cq_resize(core_, &entries, &request));
    }));
    ring_ = std::move(ring);
    config_.entries = entries;
}

void Cq::moderate(u16 count, u16 period_us) {
    check(nohca_core_cq_moderate(core_, count, period_us));
}

} // namespace nohca::sim
