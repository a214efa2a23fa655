// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sizes, creates, resizes and arms shared receive queues.
#include "srq.hpp"

namespace nohca::driver {

Srq::~Srq() {
    if (number_ == hw::SrqNum::none)
        return;
    device_.events().remove(*this);
    device_.reclaim(hw::DestroySrq{.srq = number_});
}

Result<queues::WorkCapacity> Srq::create(const SrqConfig& config,
                                         const nohca_ib_create_srq* request) {
    const bool xrc = config.type == SrqType::xrc && config.xrc_domain != hw::PdNum::none;
    has_tags_ = config.type == SrqType::tag_matching;
    const bool has_cq = xrc || has_tags_;
    if ((config.type != SrqType::basic && !(has_cq && request)) ||
        (request && request->comp_mask != 0))
        return fail(Errno::unsupported);
    if ((has_cq && (!config.cq || config.cq->queue())) ||
        (has_tags_ && (config.max_tags == 0 || config.max_tags > device_.limits().max_tags)))
        return fail(Errno::invalid);
    layout_ = NOHCA_TRY(queues::size_srq(device_.limits(), config.capacity));
    max_sges_ = layout_.granted.sges;
    const hw::RingShape shape = layout_.shape;

    PageList pages(device_);
    hw::Buffer memory;
    if (request) {
        NOHCA_TRY(check_user_ring(request->address, request->shape, shape));
        memory = NOHCA_TRY(ring_.pin(device_, request->address, shape.bytes(), pages));
    } else {
        memory = NOHCA_TRY(ring_.allocate(device_, shape.bytes(), pages));
        shadows_ = NOHCA_TRY(Array<queues::Shadow>::create(shape.depth));
        queue_.emplace(ring_.memory(), layout_, shadows_.items());
    }

    number_ =
        NOHCA_TRY(device_.run(hw::CreateSrq{.memory = memory,
                                            .shape = shape,
                                            .pd = config.pd,
                                            .xrc_domain = xrc ? config.xrc_domain : hw::PdNum::none,
                                            .cq = has_cq ? config.cq->number() : hw::CqNum::none,
                                            .owner = request ? request->owner : 0,
                                            .max_tags = has_tags_ ? config.max_tags : 0}));
    device_.events().add(*this, raw(number_));
    return layout_.granted;
}

Result<> Srq::modify(Flags<SrqField> fields, u32 max_requests, u32 limit,
                     const nohca_ib_resize* request) {
    const bool resizes = fields.has(SrqField::max_requests);
    const bool arms = fields.has(SrqField::limit);
    if (!fields.without({SrqField::max_requests, SrqField::limit}).empty() ||
        (resizes && has_tags_) || (!resizes && request && !is_zero(bytes_of(*request))))
        return fail(Errno::unsupported);
    if (resizes)
        NOHCA_TRY(resize(max_requests, arms ? limit : 0, request));
    return arms ? arm(limit) : Result<>{};
}

/// `limit` is only checked, so that the resize fails if the arming after it would.
Result<> Srq::resize(u32 max_requests, u32 limit, const nohca_ib_resize* request) {
    const auto layout = NOHCA_TRY(queues::size_srq(device_.limits(), {max_requests, max_sges_}));
    if (limit > layout.granted.requests || queue_.has_value() == (request != nullptr))
        return fail(Errno::invalid);
    if (!request)
        return resize_own_ring(layout);

    NOHCA_TRY(check_user_ring(request->address, request->shape, layout.shape));
    Rings ring;
    PageList pages(device_);
    const hw::Buffer memory =
        NOHCA_TRY(ring.pin(device_, request->address, layout.shape.bytes(), pages));
    const Guard guard(lock_);
    NOHCA_TRY(move_to(layout, memory));
    ring_.swap(ring);
    return {};
}

Result<> Srq::resize_own_ring(const queues::WorkLayout& layout) {
    Rings ring;
    PageList pages(device_);
    const hw::Buffer memory = NOHCA_TRY(ring.allocate(device_, layout.shape.bytes(), pages));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shape.depth));
    const Guard guard(lock_);
    const auto unused = NOHCA_TRY(queue_->resize(ring.memory(), layout.shape, shadows.items(),
                                                 [&] { return move_to(layout, memory); }));
    ring_.swap(ring);
    if (unused.data() == shadows_.items().data())
        shadows_.swap(shadows);
    return {};
}

Result<> Srq::move_to(const queues::WorkLayout& layout, const hw::Buffer& memory) {
    NOHCA_TRY(device_.run(hw::ResizeSrq{.memory = memory, .shape = layout.shape, .srq = number_}));
    layout_ = layout;
    return {};
}

Result<> Srq::arm(u32 limit) {
    const Guard guard(lock_);
    if (limit > layout_.granted.requests)
        return fail(Errno::invalid);
    NOHCA_TRY(device_.run(hw::ArmSrq{.srq = number_, .limit = limit}));
    return {};
}

Result<Srq::Status> Srq::query() {
    const Guard guard(lock_);
    const u32 limit = NOHCA_TRY(device_.run(hw::QuerySrq{.srq = number_}));
    return Status{.capacity = layout_.granted, .limit = limit};
}

} // namespace nohca::driver
