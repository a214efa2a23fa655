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
	struct nohca_qp *qp = container_of(listener, struct nohca_qp, listener);
	struct ib_event event = { .device = qp->ib.device, .element.qp = &qp->ib };

	if (type == NOHCA_EVENT_PAGE_FAULT) {
		queue_work(nohca_paging_workqueue, &qp->page_fault);
	} else if (qp->ib.event_handler) {
		event.event = types[type];
		qp->ib.event_handler(&event, qp->ib.qp_context);
	}
}

static void serve_page_fault(struct work_struct *work)
{
	struct ib_qp *qp = &container_of(work, struct nohca_qp, page_fault)->ib;

	nohca_core_serve_page_fault(nohca_core_of(qp->device), qp->qp_num);
}

static int nohca_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	nohca_core_qp_destroy(to_nohca_qp(ibqp)->core);
	cancel_work_sync(&to_nohca_qp(ibqp)->page_fault);
	return 0;
}

static int read_table(const struct ib_rwq_ind_table *table, struct nohca_qp_config *config)
{
	u32 size = BIT(table->log_ind_tbl_size), i;
	u32 *numbers = kcalloc(size, sizeof(*numbers), GFP_KERNEL);

	if (!numbers)
		return -ENOMEM;
	for (i = 0; i < size; i++)
		numbers[i] = table->ind_tbl[i]->wq_num;
	config->table = numbers;
	config->table_size = size;
	return 0;
}

static int nohca_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct nohca_qp *qp = to_nohca_qp(ibqp);
	struct nohca_qp_config config = {
		.type = init->qp_type,
		.pd = init->qp_type == IB_QPT_XRC_TGT ? to_nohca_xrcd(init->xrcd)->number :
							to_nohca_pd(ibqp->pd)->number,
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
		.flags = init->create_flags,
	};
	struct nohca_ib_create_qp request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (!err && init->rwq_ind_tbl)
		err = read_table(init->rwq_ind_tbl, &config);
	if (err)
		return err;
	qp->listener.notify = notify;
	INIT_WORK(&qp->page_fault, serve_page_fault);
	err = nohca_core_qp_create(nohca_core_of(ibqp->device), &config, udata ? &request : NULL,
				   &qp->listener, &qp->core);
	kfree(config.table);
	if (err)
		return err;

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
		.rate_limit = attr->rate_limit,
	};
	struct nohca_ib_modify_qp request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	if (mask & IB_QP_AV) {
		nohca_path_from_attr(&to.path, &attr->ah_attr);
		err = nohca_path_find_mac(to_nohca(ibqp->device), &to.path, &attr->ah_attr);
		if (err)
			return err;
	}
	return nohca_core_qp_modify(to_nohca_qp(ibqp)->core, &to, mask, udata ? &request : NULL);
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
		.rate_limit = now.rate_limit,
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
