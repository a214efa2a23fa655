// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues. */
#include "nohca.h"

static void notify(struct nohca_listener *listener, enum nohca_event type)
{
	struct ib_cq *cq = &container_of(listener, struct nohca_cq, listener)->ib;
	struct ib_event event = { .device = cq->device,
				  .element.cq = cq,
				  .event = IB_EVENT_CQ_ERR };

	if (type == NOHCA_EVENT_COMPLETION) {
		if (cq->comp_handler)
			cq->comp_handler(cq, cq->cq_context);
	} else if (cq->event_handler) {
		cq->event_handler(&event, cq->cq_context);
	}
}

static int pin_ring(struct ib_cq *cq, const struct nohca_cq_config *config,
		    struct nohca_pinned *ring)
{
	u64 bytes;
	int err = nohca_core_cq_check(nohca_core_of(cq->device), config, &bytes);

	return err ?: nohca_pin_ring(cq->device, config->address, bytes, ring);
}

static int read_request(struct ib_udata *udata, struct nohca_cq_config *config)
{
	struct nohca_ib_create_cq request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	if (request.comp_mask)
		return -EOPNOTSUPP;
	config->address = request.address;
	config->shape = nohca_shape_of(request.shape);
	config->flags |= request.flags;
	return 0;
}

static int nohca_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct nohca_cq *cq = to_nohca_cq(ibcq);

	nohca_core_cq_destroy(cq->core);
	ib_umem_release(cq->umem);
	if (cq->timestamps)
		atomic_dec(&to_nohca(ibcq->device)->timestamp_cqs);
	return 0;
}

static int nohca_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			   struct nohca_cq_request *request)
{
	struct ib_udata *udata = nohca_cq_request_udata(request);
	struct nohca_host *dev = to_nohca(ibcq->device);
	struct nohca_cq *cq = to_nohca_cq(ibcq);
	struct nohca_cq_config config = {
		.entries = attr->cqe,
		.completion_vector = attr->comp_vector,
		.context = nohca_context_number(udata),
		.flags = attr->flags ? NOHCA_IB_CQ_TIMESTAMPS : 0,
	};
	struct nohca_ib_create_cq_resp response = {};
	struct nohca_pinned ring = {};
	int err = 0;

	if (attr->flags & ~IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		return -EOPNOTSUPP;
	cq->listener.notify = notify;
	mutex_init(&cq->resize_lock);

	if (udata)
		err = read_request(udata, &config) ?: pin_ring(ibcq, &config, &ring);
	if (!err)
		err = nohca_core_cq_create(dev->core, &config, ring.pages, &cq->listener,
					   &cq->core);
	if (!err)
		swap(cq->umem, ring.umem);
	nohca_unpin_ring(&ring);
	if (err)
		return err;

	ibcq->cqe = config.entries;
	if (config.flags & NOHCA_IB_CQ_TIMESTAMPS) {
		cq->timestamps = true;
		atomic_inc(&dev->timestamp_cqs);
		nohca_sync_clock(dev);
		queue_delayed_work(nohca_workqueue, &dev->clock_work, HZ);
	}

	response.cq_number = nohca_core_cq_number(cq->core);
	err = nohca_respond(udata, &response, sizeof(response));
	if (err)
		nohca_destroy_cq(ibcq, udata);
	return err;
}

static int nohca_resize_cq(struct ib_cq *ibcq, nohca_cqe_count entries, struct ib_udata *udata)
{
	struct nohca_cq *cq = to_nohca_cq(ibcq);
	struct nohca_cq_config config = { .entries = entries };
	struct nohca_pinned ring = {};
	struct nohca_ib_resize request;
	int err;

	if (!udata)
		return -EOPNOTSUPP;
	err = nohca_request(udata, &request, sizeof(request));
	if (err)
		return err;
	config.address = request.address;
	config.shape = nohca_shape_of(request.shape);

	err = pin_ring(ibcq, &config, &ring);
	if (!err) {
		mutex_lock(&cq->resize_lock);
		err = nohca_core_cq_resize(cq->core, &config, ring.pages);
		if (!err) {
			swap(cq->umem, ring.umem);
			ibcq->cqe = config.shape.depth - 1;
		}
		mutex_unlock(&cq->resize_lock);
	}
	nohca_unpin_ring(&ring);
	return err;
}

static int nohca_modify_cq(struct ib_cq *ibcq, u16 count, u16 period_us)
{
	return nohca_core_cq_moderate(to_nohca_cq(ibcq)->core, count, period_us);
}

static int nohca_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool solicited_only = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;
	bool waiting = nohca_core_cq_arm(to_nohca_cq(ibcq)->core, solicited_only);

	return waiting && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops nohca_cq_ops = {
	.create_cq = nohca_create_cq,
	.destroy_cq = nohca_destroy_cq,
	.resize_user_cq = nohca_resize_cq,
	.modify_cq = nohca_modify_cq,
	.req_notify_cq = nohca_req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, nohca_cq, ib),
};
