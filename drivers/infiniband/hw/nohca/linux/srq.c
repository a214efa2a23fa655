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

static int pin_ring(struct ib_srq *srq, const struct nohca_srq_config *config,
		    struct nohca_pinned *ring)
{
	u64 bytes;
	int err = nohca_core_srq_check(nohca_core_of(srq->device), config, &bytes);

	return err ?: nohca_pin_ring(srq->device, config->address, bytes, ring);
}

static int read_request(struct ib_udata *udata, struct nohca_srq_config *config)
{
	struct nohca_ib_create_srq request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	if (request.comp_mask)
		return -EOPNOTSUPP;
	config->owner = request.owner;
	config->address = request.address;
	config->shape = nohca_shape_of(request.shape);
	return 0;
}

static int nohca_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct nohca_srq *srq = to_nohca_srq(ibsrq);

	nohca_core_srq_destroy(srq->core);
	ib_umem_release(srq->umem);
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
	};
	struct nohca_ib_create_srq_resp response = {};
	struct nohca_pinned ring = {};
	int err = 0;

	if (init->srq_type == IB_SRQT_XRC && init->ext.xrc.xrcd) {
		config.xrc_domain = to_nohca_xrcd(init->ext.xrc.xrcd)->number;
		config.cq = to_nohca_cq(init->ext.cq)->core;
	} else if (init->srq_type != IB_SRQT_BASIC) {
		return -EOPNOTSUPP;
	}
	srq->listener.notify = notify;
	mutex_init(&srq->resize_lock);

	if (udata)
		err = read_request(udata, &config) ?: pin_ring(ibsrq, &config, &ring);
	if (!err)
		err = nohca_core_srq_create(nohca_core_of(ibsrq->device), &config, ring.pages,
					    &srq->listener, &srq->core);
	if (!err)
		swap(srq->umem, ring.umem);
	nohca_unpin_ring(&ring);
	if (err)
		return err;

	init->attr.max_wr = config.max_requests;
	init->attr.max_sge = config.max_sges;
	srq->max_sges = config.max_sges;

	response.srq_number = nohca_core_srq_number(srq->core);
	if (config.xrc_domain)
		ibsrq->ext.xrc.srq_num = response.srq_number;
	err = nohca_respond(udata, &response, sizeof(response));
	if (err)
		nohca_destroy_srq(ibsrq, udata);
	return err;
}

static int resize(struct nohca_srq *srq, u32 max_requests, u32 limit, struct ib_udata *udata)
{
	struct nohca_srq_config config = { max_requests, srq->max_sges, .limit = limit };
	struct nohca_pinned ring = {};
	struct nohca_ib_resize request;
	int err;

	if (!udata)
		return nohca_core_srq_resize(srq->core, &config, NULL);
	err = nohca_request(udata, &request, sizeof(request));
	if (err)
		return err;
	config.address = request.address;
	config.shape = nohca_shape_of(request.shape);

	err = pin_ring(&srq->ib, &config, &ring);
	if (!err) {
		mutex_lock(&srq->resize_lock);
		err = nohca_core_srq_resize(srq->core, &config, ring.pages);
		if (!err)
			swap(srq->umem, ring.umem);
		mutex_unlock(&srq->resize_lock);
	}
	nohca_unpin_ring(&ring);
	return err;
}

static int nohca_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			    enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct nohca_srq *srq = to_nohca_srq(ibsrq);
	bool arms = mask & IB_SRQ_LIMIT;
	int err;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EOPNOTSUPP;
	if (mask & IB_SRQ_MAX_WR)
		err = resize(srq, attr->max_wr, arms ? attr->srq_limit : 0, udata);
	else
		err = nohca_no_request(udata);
	if (!err && arms)
		err = nohca_core_srq_arm(srq->core, attr->srq_limit);
	return err;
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
