// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes, resizes and destroys SRQs.
#include "srq.hpp"

#include "cq.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

Result<ibv_srq_type> check_attributes(ibv_context* context, const ibv_srq_init_attr_ex& attr) {
    const auto has = [&](u32 fields) { return (attr.comp_mask & fields) == fields; };
    const auto ours = [&](const auto* object) { return is_usable(object, context); };
    const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? attr.srq_type : IBV_SRQT_BASIC;
    if (type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC && type != IBV_SRQT_TM)
        return fail(Errno::unsupported);
    if (!has(IBV_SRQ_INIT_ATTR_PD) || !ours(attr.pd) ||
        (type != IBV_SRQT_BASIC && !(has(IBV_SRQ_INIT_ATTR_CQ) && ours(attr.cq))) ||
        (type == IBV_SRQT_XRC && !(has(IBV_SRQ_INIT_ATTR_XRCD) && ours(attr.xrcd))) ||
        (type == IBV_SRQT_TM && !(has(IBV_SRQ_INIT_ATTR_TM) && attr.tm_cap.max_ops != 0 &&
                                  attr.tm_cap.max_num_tags <= hw::max_tags)))
        return fail(Errno::invalid);
    return type;
}

/// Turns the depth that was asked for into the one that is granted.
void grant_depth(Srq& srq, const queues::WorkLayout& layout, u32& depth) {
    const Context& device = Context::from(srq.base.context);
    depth = srq.reported_depth = device.depth_to_report(depth, layout.granted.requests);
    if (device.shuffle) {
        const Guard guard(srq.queue);
        srq.queue.limit_depth(depth);
    }
}

Result<ibv_srq*> create_srq(ibv_context* context, ibv_srq_init_attr_ex& attr) {
    Context& device = Context::from(context);
    const ibv_srq_type type = NOHCA_TRY(check_attributes(context, attr));
    const bool has_cq = type != IBV_SRQT_BASIC;
    const u32 tags = type == IBV_SRQT_TM ? attr.tm_cap.max_num_tags : 0;
    Pd* pd = Pd::from(attr.pd);
    const queues::WorkLayout layout =
        NOHCA_TRY(queues::size_srq(device.limits, {attr.attr.max_wr, attr.attr.max_sge}));
    Pages ring = NOHCA_TRY(Pages::for_ring(layout.shape.bytes(), pd, NOHCADV_RESOURCE_SRQ));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shape.depth + tags));
    auto srq = NOHCA_TRY(make<Srq>(pd, layout, std::move(ring), std::move(shadows)));

    nohca_ib_create_srq request{srq->ring.address(), to_abi(layout.shape)};
    if (has_cq) {
        auto& receiver = srq->receiver.emplace(
            device.shared, queues::QueuePair<Host>::Setup{.send_cq = &device.no_cq,
                                                          .receive_cq = &Cq::from(attr.cq).queue,
                                                          .srq = &srq->queue});
        NOHCA_TRY(receiver.attach());
        request.owner = receiver.receive().owner();
    }

    // The manual page has creation ignore the limit.
    ibv_srq_init_attr_ex granted = attr;
    granted.attr = {layout.granted.requests, layout.granted.sges, 0};
    NOHCA_TRY(device.diagnostics.checked_pin(
        hw::Action::create_srq, layout.shape.bytes(),
        nohca_cmd_create_srq(context, &granted, srq.get(), &request)));
    if (const Result<> made = tags != 0 ? create_tag_list(*srq, attr) : Result<>{}; !made) {
        nohca_cmd_destroy_srq(&srq->base);
        return fail(made.error());
    }
    grant_depth(*srq, layout, attr.attr.max_wr);
    check::made(*srq, attr.attr.max_wr, has_cq ? attr.cq : nullptr);
    return &srq.release()->base;
}

Result<> resize_srq(Srq& srq, ibv_srq_attr& attr, int mask) {
    if (srq.tag_list)
        return fail(Errno::unsupported);
    const queues::WorkLayout layout = NOHCA_TRY(
        queues::size_srq(Context::from(srq.base.context).limits, {attr.max_wr, srq.max_sges}));
    Pages ring =
        NOHCA_TRY(Pages::for_ring(layout.shape.bytes(), srq.domain.get(), NOHCADV_RESOURCE_SRQ));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shape.depth));
    ibv_srq_attr granted{layout.granted.requests, srq.max_sges, attr.srq_limit};

    const Guard guard(srq.resizing);
    const auto spare = NOHCA_TRY(srq.queue.resize(ring.data(), layout.shape, shadows.items(), [&] {
        const nohca_ib_resize request{ring.address(), to_abi(layout.shape)};
        return Context::from(srq.base.context)
            .diagnostics.checked_pin(hw::Action::modify_srq, layout.shape.bytes(),
                                     nohca_cmd_modify_srq(&srq.base, &granted, mask, &request));
    }));
    std::swap(srq.ring, ring);
    if (spare.data() != shadows.items().data())
        std::swap(srq.shadows, shadows);
    grant_depth(srq, layout, attr.max_wr);
    check::resized(&srq, attr.max_wr);
    return {};
}

} // namespace

ibv_srq* nohca_create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
    ibv_srq_init_attr_ex extended{.srq_context = attr->srq_context,
                                  .attr = attr->attr,
                                  .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                  .pd = pd};
    ibv_srq* srq = pointer_or_errno(create_srq(pd->context, extended));
    attr->attr = extended.attr;
    return srq;
}

ibv_srq* nohca_create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) {
    return pointer_or_errno(create_srq(context, *attr));
}

int nohca_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
    if (nohca_check_is_gone(srq) || (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0)
        return errno = EINVAL;
    if ((mask & IBV_SRQ_MAX_WR) == 0)
        return nohca_cmd_modify_srq(srq, attr, mask, nullptr);
    return status_and_errno(resize_srq(Srq::from(srq), *attr, mask));
}

int nohca_query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
    const int error = nohca_check_is_gone(srq) ? EINVAL : nohca_cmd_query_srq(srq, attr);
    if (error == 0)
        attr->max_wr = Srq::from(srq).reported_depth;
    return error;
}

int nohca_destroy_srq(ibv_srq* srq) {
    if (!check::may_destroy(srq))
        return errno = EINVAL;
    if (Srq::from(srq).users != 0)
        return errno = EBUSY;
    if (const Result<> destroyed = destroy_tag_list(Srq::from(srq)); !destroyed)
        return status_and_errno(destroyed);
    const int error = nohca_cmd_destroy_srq(srq);
    if (error == 0)
        delete &Srq::from(srq);
    return error;
}
