// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Receive work queues, which are Ethernet QPs with no send side, and tables of them. */
#include "nohca.h"

struct nohca_wq {
	struct ib_wq ib;
	struct nohca_core_qp *core;
	struct nohca_listener listener;
	struct ib_umem *umem;
};

/* ib_core holds the table. The adapter gets it with each QP that uses it. */
struct nohca_table {
	struct ib_rwq_ind_table ib;
};

#define to_nohca_wq(object) container_of(object, struct nohca_wq, ib)

static void notify(struct nohca_listener *listener, enum nohca_event type)
{
	struct ib_wq *wq = &container_of(listener, struct nohca_wq, listener)->ib;
	struct ib_event event = { .device = wq->device,
				  .element.wq = wq,
				  .event = IB_EVENT_WQ_FATAL };

	if (type == NOHCA_EVENT_QP_FATAL && wq->event_handler)
		wq->event_handler(&event, wq->wq_context);
}

static int nohca_destroy_wq(struct ib_wq *ibwq, struct ib_udata *udata)
{
	struct nohca_wq *wq = to_nohca_wq(ibwq);

	nohca_core_qp_destroy(wq->core);
	ib_umem_release(wq->umem);
	kfree(wq);
	return 0;
}

static struct ib_wq *nohca_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *init,
				     struct ib_udata *udata)
{
	struct nohca_qp_config config = {
		.type = NOHCA_QP_ETHERNET,
		.pd = to_nohca_pd(pd)->number,
		.receive_cq = to_nohca_cq(init->cq)->core,
		.caps = { .receive_requests = init->max_wr, .receive_sges = init->max_sge },
	};
	struct nohca_ib_create_wq request;
	struct nohca_wq *wq;
	int err;

	if (!udata || init->wq_type != IB_WQT_RQ ||
	    (init->create_flags & ~IB_WQ_FLAGS_CVLAN_STRIPPING))
		return ERR_PTR(-EOPNOTSUPP);
	err = nohca_request(udata, &request, sizeof(request));
	if (err || request.comp_mask)
		return ERR_PTR(err ?: -EOPNOTSUPP);
	config.address = request.address;
	config.receive = nohca_shape_of(request.shape);
	config.receive_owner = request.owner;

	wq = kzalloc(sizeof(*wq), GFP_KERNEL_ACCOUNT);
	if (!wq)
		return ERR_PTR(-ENOMEM);
	wq->ib.event_handler = init->event_handler;
	wq->listener.notify = notify;
	err = nohca_create_user_qp(pd->device, &config, &wq->listener, &wq->core, &wq->umem);
	if (!err && init->create_flags)
		err = nohca_core_qp_strip_vlan(wq->core, true);
	if (err) {
		nohca_destroy_wq(&wq->ib, udata);
		return ERR_PTR(err);
	}
	init->max_wr = config.caps.receive_requests;
	wq->ib.wq_num = nohca_core_qp_number(wq->core);
	return &wq->ib;
}

static int nohca_modify_wq(struct ib_wq *ibwq, struct ib_wq_attr *attr, u32 mask,
			   struct ib_udata *udata)
{
	struct nohca_wq *wq = to_nohca_wq(ibwq);
	int err = nohca_no_request(udata);

	if (err)
		return err;
	if (attr->flags_mask & ~IB_WQ_FLAGS_CVLAN_STRIPPING)
		return -EOPNOTSUPP;
	if (attr->curr_wq_state != ibwq->state)
		return -EINVAL;
	if (mask & IB_WQ_STATE) {
		err = nohca_core_wq_move(wq->core, attr->wq_state);
		if (err)
			return err;
		ibwq->state = attr->wq_state;
	}
	if (!attr->flags_mask)
		return 0;
	return nohca_core_qp_strip_vlan(wq->core, attr->flags & attr->flags_mask);
}

static int nohca_create_table(struct ib_rwq_ind_table *table,
			      struct ib_rwq_ind_table_init_attr *init, struct ib_udata *udata)
{
	if (init->log_ind_tbl_size > ilog2(NOHCA_MAX_SPREAD))
		return -EINVAL;
	return nohca_no_request(udata);
}

static int nohca_destroy_table(struct ib_rwq_ind_table *table)
{
	return 0;
}

int nohca_spread_over(struct nohca_core_qp *qp, struct ib_rwq_ind_table *table,
		      const struct nohca_ib_create_qp *request)
{
	u32 count = BIT(table->log_ind_tbl_size), i;
	u32 *numbers = kcalloc(count, sizeof(*numbers), GFP_KERNEL);
	int err;

	static_assert(sizeof(request->hash_key) == NOHCA_HASH_KEY_BYTES);

	if (!numbers)
		return -ENOMEM;
	for (i = 0; i < count; i++)
		numbers[i] = table->ind_tbl[i]->wq_num;
	err = nohca_core_qp_spread(qp, numbers, count, request->hash_key, request->hash_fields);
	kfree(numbers);
	return err;
}

const struct ib_device_ops nohca_wq_ops = {
	.create_wq = nohca_create_wq,
	.modify_wq = nohca_modify_wq,
	.destroy_wq = nohca_destroy_wq,
	.create_rwq_ind_table = nohca_create_table,
	.destroy_rwq_ind_table = nohca_destroy_table,
	INIT_RDMA_OBJ_SIZE(ib_rwq_ind_table, nohca_table, ib),
};
