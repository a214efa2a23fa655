// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sizes, creates, resizes and arms completion queues.
#include "cq.hpp"

namespace nohca::driver {
namespace {

using hw::CqFlag;

Result<hw::RingShape> check_user_cq(const Device& device, u32 entries, u64 address,
                                    nohca_ib_ring_shape given) {
    const hw::RingShape shape =
        NOHCA_TRY(queues::size_cq(device.limits(), given.depth - 1, given.stride));
    NOHCA_TRY(check_user_ring(address, given, shape));
    if (entries == 0 || entries > queues::cq_capacity(shape))
        return fail(Errno::invalid);
    return shape;
}

} // namespace

Cq::~Cq() {
    if (!number_)
        return;
    device_.events().remove(*this);
    device_.reclaim(hw::DestroyCq{.cq = *number_});
}

Result<u32> Cq::create(const CqConfig& config, const nohca_ib_create_cq* request) {
    constexpr Flags<CqFlag> of_processes{CqFlag::timestamps, CqFlag::payload_in_entry};
    const u32 requested = request ? request->flags : 0;
    has_exact_depth_ = (requested & NOHCA_IB_CQ_EXACT_DEPTH) != 0;
    flags_ = Flags<CqFlag>::from_bits(requested & ~u32{NOHCA_IB_CQ_EXACT_DEPTH});
    if (!config.flags.without({CqOption::timestamps, CqOption::ignores_overruns}).empty() ||
        !of_processes.has(flags_) || (request && request->comp_mask != 0))
        return fail(Errno::unsupported);
    if (config.flags.has(CqOption::timestamps))
        flags_.set(CqFlag::timestamps);
    flags_.set(CqFlag::ignores_overruns, config.flags.has(CqOption::ignores_overruns));
    if (config.completion_vector >= device_.completion_vectors())
        return fail(Errno::invalid);

    const hw::RingShape shape =
        NOHCA_TRY(request ? check_user_cq(device_, config.entries, request->address, request->shape)
                          : queues::size_cq(device_.limits(), config.entries, hw::small_entry));
    PageList pages(device_);
    const hw::Buffer memory =
        NOHCA_TRY(request ? ring_.pin(device_, request->address, shape.bytes(), pages)
                          : ring_.allocate(device_, shape.bytes(), pages));
    if (!request)
        queue_.emplace(device_.kernel_context(), ring_.memory(), shape);

    const u32 capacity = has_exact_depth_ ? config.entries : queues::cq_capacity(shape);
    const u32 vector = device_.vector_for(config.completion_vector);
    number_ = NOHCA_TRY(device_.run(hw::CreateCq{.memory = memory,
                                                 .shape = shape,
                                                 .context = config.context,
                                                 .vector = vector,
                                                 .flags = flags_,
                                                 .capacity = capacity}))
                  .get();
    device_.events().add(*this, raw(*number_), vector);
    return capacity;
}

Result<u32> Cq::resize(u32 entries, const nohca_ib_resize* request) {
    if (queue_ || !request)
        return fail(Errno::unsupported);
    const hw::RingShape shape =
        NOHCA_TRY(check_user_cq(device_, entries, request->address, request->shape));
    Rings ring;
    PageList pages(device_);
    const hw::Buffer memory = NOHCA_TRY(ring.pin(device_, request->address, shape.bytes(), pages));

    const u32 capacity = has_exact_depth_ ? entries : queues::cq_capacity(shape);
    const Guard guard(lock_);
    NOHCA_TRY(device_.run(
        hw::ResizeCq{.memory = memory, .shape = shape, .cq = number(), .capacity = capacity}));
    ring_.swap(ring);
    return capacity;
}

Result<> Cq::moderate(u16 count, u16 period_us) {
    NOHCA_TRY(device_.run(hw::ModerateCq{.cq = number(), .count = count, .period_us = period_us}));
    return {};
}

bool Cq::arm(hw::ArmKind kind) {
    if (queue_) {
        __atomic_store_n(&armed_, true, __ATOMIC_RELAXED);
        queue_->arm(kind);
    }
    announce_flush();
    return queue_ && queue_->pending();
}

bool Cq::owes_event() {
    // Kernel consumers object to events that they did not ask for; processes just poll.
    return !queue_ || (__atomic_load_n(&armed_, __ATOMIC_RELAXED) && queue_->pending());
}

} // namespace nohca::driver
