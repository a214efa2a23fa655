// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes, resizes and destroys SRQs.
#include "srq.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

Result<ibv_srq*> create_srq(Pd* pd, ibv_srq_init_attr& attr) {
    const queues::WorkLayout layout = NOHCA_TRY(
        queues::size_srq(Context::from(pd->context).limits, {attr.attr.max_wr, attr.attr.max_sge}));
    Pages ring = NOHCA_TRY(Pages::for_ring(layout.shape.bytes(), pd, NOHCADV_RESOURCE_SRQ));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shape.depth));
    auto srq = NOHCA_TRY(make<Srq>(pd, layout, std::move(ring), std::move(shadows)));

    // The manual page has creation ignore the limit.
    ibv_srq_init_attr granted{attr.srq_context, {layout.granted.requests, layout.granted.sges, 0}};
    const nohca_ib_create_srq request{srq->ring.address(), to_abi(layout.shape)};
    NOHCA_TRY(checked(nohca_cmd_create_srq(pd, &granted, srq.get(), &request)));
    attr.attr.max_wr = layout.granted.requests;
    return srq.release();
}

Result<> resize_srq(Srq& srq, ibv_srq_attr& attr, int mask) {
    const queues::WorkLayout layout =
        NOHCA_TRY(queues::size_srq(Context::from(srq.context).limits, {attr.max_wr, srq.max_sges}));
    Pages ring =
        NOHCA_TRY(Pages::for_ring(layout.shape.bytes(), srq.domain.get(), NOHCADV_RESOURCE_SRQ));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shape.depth));
    ibv_srq_attr granted{layout.granted.requests, srq.max_sges, attr.srq_limit};

    const Guard guard(srq.resizing);
    const auto spare = NOHCA_TRY(srq.queue.resize(ring.data(), layout.shape, shadows.span(), [&] {
        const nohca_ib_resize request{ring.address(), to_abi(layout.shape)};
        return checked(nohca_cmd_modify_srq(&srq, &granted, mask, &request));
    }));
    std::swap(srq.ring, ring);
    if (spare.data() != shadows.span().data())
        std::swap(srq.shadows, shadows);
    attr.max_wr = layout.granted.requests;
    return {};
}

} // namespace

ibv_srq* nohca_create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
    return pointer_or_errno(create_srq(Pd::from(pd), *attr));
}

int nohca_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
    if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0)
        return errno = EINVAL;
    if ((mask & IBV_SRQ_MAX_WR) == 0)
        return nohca_cmd_modify_srq(srq, attr, mask, nullptr);
    return status_and_errno(resize_srq(Srq::from(srq), *attr, mask));
}

int nohca_destroy_srq(ibv_srq* srq) {
    if (Srq::from(srq).users != 0)
        return errno = EBUSY;
    const int error = nohca_cmd_destroy_srq(srq);
    if (error == 0)
        delete &Srq::from(srq);
    return error;
}
