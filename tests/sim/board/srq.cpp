// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated process's SRQ.
#include "queues.hpp"
#include "world.hpp"

namespace nohca::sim {
namespace {

// As in verbs.
constexpr u32 max_wr_field = 1 << 0;
constexpr u32 limit_field = 1 << 1;

} // namespace

Srq::Srq(Process& process, u32 requests, u32 sges, const SrqKind& kind)
    : process_(process), config_{.max_requests = requests,
                                 .max_sges = sges,
                                 .pd = process.pd(),
                                 .type = kind.domain != 0 ? 1U
                                         : kind.tags != 0 ? 2U
                                                          : 0U,
                                 .xrc_domain = kind.domain,
                                 .cq = kind.cq ? kind.cq->core() : nullptr,
                                 .max_tags = kind.tags} {
    nohca_ib_create_srq request{};
    if (!process.is_kernel()) {
        const auto layout = check(queues::size_srq(process.host().limits(), {requests, sges}));
        ring_ = process.make_ring(layout.shape.bytes());
        request = {ring_->address(), to_abi(layout.shape)};
        shadows_.resize(layout.shape.depth + kind.tags);
        queue_.emplace(ring_->data(), layout, shadows_);
        if (kind.cq) {
            receiver_.emplace(process.queue_context(),
                              queues::QueuePair<QueueHost>::Setup{.send_cq = kind.cq->queue(),
                                                                  .receive_cq = kind.cq->queue(),
                                                                  .srq = &*queue_});
            check(receiver_->attach());
            request.owner = receiver_->receive().owner();
        }
    }
    check(nohca_core_srq_create(process.core(), &config_, queue_ ? &request : nullptr,
                                static_cast<EventSink*>(this), &core_));
}

void Srq::post(u64 id, const std::vector<Sge>& sges) {
    if (queue_)
        return check(queue_->post(id, sges));
    nohca_core_srq_begin(core_);
    const int result =
        nohca_core_srq_add(core_, id, reinterpret_cast<const nohca_sge*>(sges.data()), sges.size());
    nohca_core_srq_end(core_);
    check(result);
}

u16 Srq::take_handle(u64 id) {
    const queues::Guard guard(*queue_);
    return check(queue_->take_handle(id));
}

void Srq::resize(u32 requests) {
    if (queue_) {
        const hw::RingShape shape =
            check(queues::size_srq(process_.host().limits(), {requests, config_.max_sges})).shape;
        auto ring = process_.make_ring(shape.bytes());
        const nohca_ib_resize request{ring->address(), to_abi(shape)};
        std::vector<queues::Shadow> shadows(shape.depth);
        const auto unused = check(queue_->resize(ring->data(), shape, shadows, [&] {
            return as_result(nohca_core_srq_modify(core_, max_wr_field, requests, 0, &request));
        }));
        if (unused.data() == shadows_.data())
            shadows_ = std::move(shadows);
        ring_ = std::move(ring);
    } else {
        check(nohca_core_srq_modify(core_, max_wr_field, requests, 0, nullptr));
    }
    u32 unused_limit = 0;
    check(nohca_core_srq_query(core_, &config_.max_requests, &config_.max_sges, &unused_limit));
}

void Srq::arm(u32 limit) {
    check(nohca_core_srq_modify(core_, limit_field, 0, limit, nullptr));
}

u32 Srq::limit() const {
    u32 requests = 0;
    u32 sges = 0;
    u32 limit = 0;
    check(nohca_core_srq_query(core_, &requests, &sges, &limit));
    return limit;
}

} // namespace nohca::sim
