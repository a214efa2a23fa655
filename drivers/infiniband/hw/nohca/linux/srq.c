// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues. */
#include "nohca.h"

static void notify(struct nohca_listener *listener, enum nohca_event type)
{
	struct ib_srq *srq = &container_of(listener, struct nohca_srq, listener)->ib;
	struct ib_event event = {
		.device = srq->device,
		.element.srq = srq,
		.event = type == NOHCA_EVENT_SRQ_LIMIT ? IB_EVENT_SRQ_LIMIT_REACHED :
							 IB_EVENT_SRQ_ERR,
	};

	if (srq->event_handler)
		srq->event_handler(&event, srq->srq_context);
}

static int nohca_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	nohca_core_srq_destroy(to_nohca_srq(ibsrq)->core);
	return 0;
}

static int nohca_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			    struct ib_udata *udata)
{
	struct nohca_srq *srq = to_nohca_srq(ibsrq);
	struct nohca_srq_config config = {
		.max_requests = init->attr.max_wr,
		.max_sges = init->attr.max_sge,
		.pd = to_nohca_pd(ibsrq->pd)->number,
		.type = init->srq_type,
	};
	struct nohca_ib_create_srq_resp response = {};
	struct nohca_ib_create_srq request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	if (init->srq_type == IB_SRQT_XRC && init->ext.xrc.xrcd) {
		config.xrc_domain = to_nohca_xrcd(init->ext.xrc.xrcd)->number;
		config.cq = to_nohca_cq(init->ext.cq)->core;
	} else if (init->srq_type == IB_SRQT_TM) {
		config.max_tags = init->ext.tag_matching.max_num_tags;
		config.cq = to_nohca_cq(init->ext.cq)->core;
	}
	srq->listener.notify = notify;
	err = nohca_core_srq_create(nohca_core_of(ibsrq->device), &config, udata ? &request : NULL,
				    &srq->listener, &srq->core);
	if (err)
		return err;

	init->attr.max_wr = config.max_requests;
	init->attr.max_sge = config.max_sges;
	response.srq_number = nohca_core_srq_number(srq->core);
	if (config.xrc_domain)
		ibsrq->ext.xrc.srq_num = response.srq_number;
	err = nohca_respond(udata, &response, sizeof(response));
	if (err)
		nohca_destroy_srq(ibsrq, udata);
	return err;
}

static int nohca_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			    enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct nohca_ib_resize request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	return nohca_core_srq_modify(to_nohca_srq(ibsrq)->core, mask, attr->max_wr, attr->srq_limit,
				     udata ? &request : NULL);
}

static int nohca_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	return nohca_core_srq_query(to_nohca_srq(ibsrq)->core, &attr->max_wr, &attr->max_sge,
				    &attr->srq_limit);
}

const struct ib_device_ops nohca_srq_ops = {
	.create_srq = nohca_create_srq,
	.destroy_srq = nohca_destroy_srq,
	.modify_srq = nohca_modify_srq,
	.query_srq = nohca_query_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, nohca_srq, ib),
};
