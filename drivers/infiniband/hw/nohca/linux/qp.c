// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Queue pairs, and their multicast groups. */
#include "nohca.h"

static void notify(struct nohca_listener *listener, enum nohca_event type)
{
	static const enum ib_event_type types[] = {
		[NOHCA_EVENT_QP_ESTABLISHED] = IB_EVENT_COMM_EST,
		[NOHCA_EVENT_QP_DRAINED] = IB_EVENT_SQ_DRAINED,
		[NOHCA_EVENT_QP_FATAL] = IB_EVENT_QP_FATAL,
		[NOHCA_EVENT_QP_REQUEST_ERROR] = IB_EVENT_QP_REQ_ERR,
		[NOHCA_EVENT_QP_ACCESS_ERROR] = IB_EVENT_QP_ACCESS_ERR,
		[NOHCA_EVENT_QP_LAST_WQE] = IB_EVENT_QP_LAST_WQE_REACHED,
	};
	struct ib_qp *qp = &container_of(listener, struct nohca_qp, listener)->ib;
	struct ib_event event = { .device = qp->device, .element.qp = qp, .event = types[type] };

	if (qp->event_handler)
		qp->event_handler(&event, qp->qp_context);
}

static int read_request(struct ib_udata *udata, struct nohca_ib_create_qp *request,
			struct nohca_qp_config *config)
{
	int err = nohca_request(udata, request, sizeof(*request));

	if (err)
		return err;
	if (request->comp_mask || request->reserved)
		return -EOPNOTSUPP;
	config->address = request->address;
	config->send = nohca_shape_of(request->send);
	config->receive = nohca_shape_of(request->receive);
	config->send_owner = request->send_owner;
	config->receive_owner = request->receive_owner;
	return 0;
}

/* Pins a process's rings, and makes a QP of them. */
int nohca_create_user_qp(struct ib_device *ibdev, struct nohca_qp_config *config,
			 struct nohca_listener *listener, struct nohca_core_qp **qp,
			 struct ib_umem **umem)
{
	struct nohca_core *core = nohca_core_of(ibdev);
	struct nohca_pinned rings = {};
	u64 bytes;
	int err;

	err = nohca_core_qp_check(core, config, &bytes);
	if (!err)
		err = nohca_pin_ring(ibdev, config->address, bytes, &rings);
	if (!err)
		err = nohca_core_qp_create(core, config, rings.pages, listener, qp);
	if (!err)
		swap(*umem, rings.umem);
	nohca_unpin_ring(&rings);
	return err;
}

static int nohca_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct nohca_qp *qp = to_nohca_qp(ibqp);

	nohca_core_qp_destroy(qp->core);
	ib_umem_release(qp->umem);
	return 0;
}

static int nohca_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct nohca_qp *qp = to_nohca_qp(ibqp);
	struct nohca_qp_config config = {
		.type = init->qp_type,
		.send_cq = init->send_cq ? to_nohca_cq(init->send_cq)->core : NULL,
		.receive_cq = init->recv_cq ? to_nohca_cq(init->recv_cq)->core : NULL,
		.srq = init->srq ? to_nohca_srq(init->srq)->core : NULL,
		.caps = {
			.send_requests = init->cap.max_send_wr,
			.receive_requests = init->cap.max_recv_wr,
			.send_sges = init->cap.max_send_sge,
			.receive_sges = init->cap.max_recv_sge,
			.inline_bytes = init->cap.max_inline_data,
		},
		.signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR,
	};
	bool in_domain = init->qp_type == IB_QPT_XRC_TGT;
	bool brings_rings = udata && !in_domain;
	struct nohca_ib_create_qp request = {};
	int err;

	if ((init->create_flags & ~IB_QP_CREATE_CVLAN_STRIPPING) || (init->rwq_ind_tbl && !udata))
		return -EOPNOTSUPP;
	config.pd = in_domain ? to_nohca_xrcd(init->xrcd)->number : to_nohca_pd(ibqp->pd)->number;
	qp->listener.notify = notify;

	if (in_domain)
		config.caps = (struct nohca_qp_caps){};
	err = brings_rings ? read_request(udata, &request, &config) : nohca_no_request(udata);
	if (err)
		return err;
	if (brings_rings)
		err = nohca_create_user_qp(ibqp->device, &config, &qp->listener, &qp->core,
					   &qp->umem);
	else
		err = nohca_core_qp_create(nohca_core_of(ibqp->device), &config, NULL,
					   &qp->listener, &qp->core);
	if (err)
		return err;

	if (init->create_flags)
		err = nohca_core_qp_strip_vlan(qp->core, true);
	if (!err && init->rwq_ind_tbl)
		err = nohca_spread_over(qp->core, init->rwq_ind_tbl, &request);
	if (err) {
		nohca_destroy_qp(ibqp, udata);
		return err;
	}

	init->cap.max_send_wr = config.caps.send_requests;
	init->cap.max_recv_wr = config.caps.receive_requests;
	init->cap.max_send_sge = config.caps.send_sges;
	init->cap.max_recv_sge = config.caps.receive_sges;
	init->cap.max_inline_data = config.caps.inline_bytes;
	qp->cap = init->cap;
	qp->sig_type = init->sq_sig_type;
	ibqp->qp_num = nohca_core_qp_number(qp->core);
	return 0;
}

static int nohca_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	struct nohca_qp_attr to = {
		.state = attr->qp_state,
		.current_state = attr->cur_qp_state,
		.path_mtu = attr->path_mtu,
		.access = attr->qp_access_flags,
		.port = attr->port_num,
		.pkey_index = attr->pkey_index,
		.remote_qp = attr->dest_qp_num,
		.qkey = attr->qkey,
		.send_psn = attr->sq_psn,
		.receive_psn = attr->rq_psn,
		.timeout = attr->timeout,
		.retry_count = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.min_rnr_timer = attr->min_rnr_timer,
		.max_reads_out = attr->max_rd_atomic,
		.max_reads_in = attr->max_dest_rd_atomic,
		.notify_drained = attr->en_sqd_async_notify,
	};
	struct nohca_ib_modify_qp request = {};
	int err = udata ? nohca_request(udata, &request, sizeof(request)) : 0;

	if (err)
		return err;
	if (memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EOPNOTSUPP;
	if (mask & IB_QP_AV) {
		nohca_path_from_attr(&to.path, &attr->ah_attr);
		to.path.hop_limit = request.hop_limit ?: to.path.hop_limit;
	}
	return nohca_core_qp_modify(to_nohca_qp(ibqp)->core, &to, mask);
}

static int nohca_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			  struct ib_qp_init_attr *init)
{
	struct nohca_qp *qp = to_nohca_qp(ibqp);
	struct nohca_qp_attr now;
	int err = nohca_core_qp_query(qp->core, &now);

	if (err)
		return err;
	*attr = (struct ib_qp_attr){
		.qp_state = now.state,
		.cur_qp_state = now.current_state,
		.path_mtu = now.path_mtu,
		.qp_access_flags = now.access,
		.port_num = now.port,
		.dest_qp_num = now.remote_qp,
		.qkey = now.qkey,
		.sq_psn = now.send_psn,
		.rq_psn = now.receive_psn,
		.timeout = now.timeout,
		.retry_cnt = now.retry_count,
		.rnr_retry = now.rnr_retry,
		.min_rnr_timer = now.min_rnr_timer,
		.max_rd_atomic = now.max_reads_out,
		.max_dest_rd_atomic = now.max_reads_in,
		.en_sqd_async_notify = now.notify_drained,
		.sq_draining = now.draining,
		.cap = qp->cap,
	};
	nohca_path_to_attr(&now.path, &attr->ah_attr);

	*init = (struct ib_qp_init_attr){
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = qp->cap,
		.sq_sig_type = qp->sig_type,
		.qp_type = ibqp->qp_type,
		.port_num = NOHCA_PORT,
	};
	return 0;
}

static int nohca_attach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	return nohca_core_qp_attach(to_nohca_qp(ibqp)->core, group->raw);
}

static int nohca_detach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	return nohca_core_qp_detach(to_nohca_qp(ibqp)->core, group->raw);
}

const struct ib_device_ops nohca_qp_ops = {
	.create_qp = nohca_create_qp,
	.destroy_qp = nohca_destroy_qp,
	.modify_qp = nohca_modify_qp,
	.query_qp = nohca_query_qp,
	.attach_mcast = nohca_attach_mcast,
	.detach_mcast = nohca_detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, nohca_qp, ib),
};
