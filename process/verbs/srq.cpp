// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// SRQs.
#include <infiniband/verbs.h>

#include "objects.hpp"

namespace nohca::process {
namespace {

void make_srq(Context& context, const Call& call, const ib_uverbs_create_xsrq& request) {
    auto srq = std::make_unique<Srq>(context, request.user_handle);
    srq->pd.reset(&context.find<Pd>(request.pd_handle));
    nohca_srq_config config{request.max_wr, request.max_sge, srq->pd->domain.number,
                            request.srq_type};
    if (request.srq_type == IBV_SRQT_XRC) {
        srq->xrcd.reset(&context.find<Xrcd>(request.xrcd_handle));
        config.xrc_domain = srq->xrcd->domain->number;
    }
    if (request.srq_type == IBV_SRQT_XRC || request.srq_type == IBV_SRQT_TM) {
        srq->cq.reset(&context.find<Cq>(request.cq_handle));
        config.cq = srq->cq->core;
        config.max_tags = request.max_num_tags;
    }
    const auto own = call.driver_request<nohca_ib_create_srq>();
    require(nohca_core_srq_create(context.core(), &config, &own, static_cast<Listener*>(srq.get()),
                                  &srq->core));

    const u32 number = nohca_core_srq_number(srq->core);
    call.respond(ib_uverbs_create_srq_resp{context.add(std::move(srq)).handle, config.max_requests,
                                           config.max_sges, config.xrc_domain != 0 ? number : 0});
    call.respond_for_driver(nohca_ib_create_srq_resp{number});
}

} // namespace

void Srq::hear(nohca_event event) {
    events.add(event == NOHCA_EVENT_SRQ_LIMIT ? IBV_EVENT_SRQ_LIMIT_REACHED : IBV_EVENT_SRQ_ERR);
}

void create_srq(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_create_srq>();
    make_srq(context, call,
             {.user_handle = request.user_handle,
              .pd_handle = request.pd_handle,
              .max_wr = request.max_wr,
              .max_sge = request.max_sge});
}

void create_xsrq(Context& context, const Call& call) {
    make_srq(context, call, call.request<ib_uverbs_create_xsrq>());
}

void modify_srq(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_modify_srq>();
    const auto own = call.driver_request<nohca_ib_resize>();
    require(nohca_core_srq_modify(context.find<Srq>(request.srq_handle).core, request.attr_mask,
                                  request.max_wr, request.srq_limit, &own));
}

void query_srq(Context& context, const Call& call) {
    ib_uverbs_query_srq_resp response{};
    require(
        nohca_core_srq_query(context.find<Srq>(call.request<ib_uverbs_query_srq>().srq_handle).core,
                             &response.max_wr, &response.max_sge, &response.srq_limit));
    call.respond(response);
}

void destroy_srq(Context& context, const Call& call) {
    const auto srq = context.take_out<Srq>(call.request<ib_uverbs_destroy_srq>().srq_handle);
    call.respond(ib_uverbs_destroy_srq_resp{srq->events.finish()});
}

} // namespace nohca::process
