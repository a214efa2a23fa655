// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated process's SRQ.
#include "queues.hpp"
#include "world.hpp"

namespace nohca::sim {

Srq::Srq(Process& process, u32 requests, u32 sges, const Xrc& xrc)
    : process_(process), config_{.max_requests = requests,
                                 .max_sges = sges,
                                 .pd = process.pd(),
                                 .xrc_domain = xrc.domain,
                                 .cq = xrc.cq ? xrc.cq->core() : nullptr} {
    std::optional<PinnedPages> pages;
    if (!process.is_kernel()) {
        const auto layout = check(queues::size_srq(process.host().limits(), {requests, sges}));
        ring_ = process.make_ring(layout.shape.bytes(), config_.address);
        config_.shape = {layout.shape.depth, layout.shape.stride};
        u64 bytes = 0;
        check(nohca_core_srq_check(process.core(), &config_, &bytes));
        shadows_.resize(layout.shape.depth);
        queue_.emplace(ring_->data(), layout, shadows_);
        pages.emplace(process.core(), *ring_);
        if (xrc.cq) {
            receiver_.emplace(process.queue_context(),
                              queues::QueuePair<QueueHost>::Setup{.send_cq = xrc.cq->queue(),
                                                                  .receive_cq = xrc.cq->queue(),
                                                                  .srq = &*queue_});
            check(receiver_->attach());
            config_.owner = receiver_->receive().owner();
        }
    }
    check(nohca_core_srq_create(process.core(), &config_, pages ? pages->get() : nullptr,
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

void Srq::resize(u32 requests) {
    nohca_srq_config config = config_;
    config.max_requests = requests;
    if (queue_) {
        const hw::RingShape shape =
            check(queues::size_srq(process_.host().limits(), {requests, config.max_sges})).shape;
        auto ring = process_.make_ring(shape.bytes(), config.address);
        config.shape.depth = shape.depth;
        const PinnedPages pages(process_.core(), *ring);
        std::vector<queues::Shadow> shadows(shape.depth);
        const auto unused = check(queue_->resize(ring->data(), shape, shadows, [&] {
            return as_result(nohca_core_srq_resize(core_, &config, pages.get()));
        }));
        if (unused.data() == shadows_.data())
            shadows_ = std::move(shadows);
        ring_ = std::move(ring);
    } else {
        check(nohca_core_srq_resize(core_, &config, nullptr));
    }
    u32 unused_limit = 0;
    check(nohca_core_srq_query(core_, &config.max_requests, &config.max_sges, &unused_limit));
    config_ = config;
}

u32 Srq::limit() const {
    u32 requests = 0;
    u32 sges = 0;
    u32 limit = 0;
    check(nohca_core_srq_query(core_, &requests, &sges, &limit));
    return limit;
}

} // namespace nohca::sim
