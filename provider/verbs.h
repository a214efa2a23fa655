// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The verbs that decide something, in C++, as uverbs.c registers and calls them.
// Functions that return an int give 0 or an errno; those that return a pointer set errno.
#pragma once

#include "commands.h"

#ifdef __cplusplus
extern "C" {
#endif

void* nohca_open_context(struct ibv_context* context,
                         const struct nohca_ib_alloc_ucontext_resp* answer);
void nohca_close_context(struct ibv_context* context);
/// `attr` has `size` bytes, and all that the kernel reports.
void nohca_describe_offloads(struct ibv_context* context, struct ibv_device_attr_ex* attr,
                             size_t size);
int nohca_admit_imported_region(struct ibv_context* context);
int nohca_query_rt_values(struct ibv_context* context, struct ibv_values_ex* values);

struct ibv_pd* nohca_alloc_pd(struct ibv_context* context);
struct ibv_pd* nohca_alloc_parent_domain(struct ibv_context* context,
                                         struct ibv_parent_domain_init_attr* attr);
int nohca_dealloc_pd(struct ibv_pd* pd);
struct ibv_pd* nohca_import_pd(struct ibv_context* context, uint32_t handle);
void nohca_unimport_pd(struct ibv_pd* pd);
struct ibv_td* nohca_alloc_td(struct ibv_context* context, struct ibv_td_init_attr* attr);
int nohca_dealloc_td(struct ibv_td* td);

struct ibv_cq* nohca_create_cq(struct ibv_context* context, int entries,
                               struct ibv_comp_channel* channel, int vector);
struct ibv_cq_ex* nohca_create_cq_ex(struct ibv_context* context, struct ibv_cq_init_attr_ex* attr);
int nohca_resize_cq(struct ibv_cq* cq, int entries);
int nohca_req_notify_cq(struct ibv_cq* cq, int solicited_only);
int nohca_poll_cq(struct ibv_cq* cq, int most, struct ibv_wc* wc);
int nohca_destroy_cq(struct ibv_cq* cq);

struct ibv_srq* nohca_create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* attr);
struct ibv_srq* nohca_create_srq_ex(struct ibv_context* context, struct ibv_srq_init_attr_ex* attr);
int nohca_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask);
int nohca_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr);
int nohca_post_srq_recv(struct ibv_srq* srq, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr);
int nohca_post_srq_ops(struct ibv_srq* srq, struct ibv_ops_wr* wr, struct ibv_ops_wr** bad_wr);
int nohca_destroy_srq(struct ibv_srq* srq);

struct ibv_qp* nohca_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* attr);
struct ibv_qp* nohca_create_qp_ex(struct ibv_context* context, struct ibv_qp_init_attr_ex* attr);
struct ibv_qp* nohca_open_qp(struct ibv_context* context, struct ibv_qp_open_attr* attr);
int nohca_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask);
int nohca_modify_qp_rate_limit(struct ibv_qp* qp, struct ibv_qp_rate_limit_attr* attr);
int nohca_query_ece(struct ibv_qp* qp, struct ibv_ece* ece);
int nohca_set_ece(struct ibv_qp* qp, struct ibv_ece* ece);
int nohca_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask,
                   struct ibv_qp_init_attr* init_attr);
int nohca_post_send(struct ibv_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad_wr);
int nohca_post_recv(struct ibv_qp* qp, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr);
int nohca_bind_mw(struct ibv_qp* qp, struct ibv_mw* mw, struct ibv_mw_bind* bind);
int nohca_destroy_qp(struct ibv_qp* qp);

struct ibv_wq* nohca_create_wq(struct ibv_context* context, struct ibv_wq_init_attr* attr);
int nohca_modify_wq(struct ibv_wq* wq, struct ibv_wq_attr* attr);
int nohca_destroy_wq(struct ibv_wq* wq);

// With NOHCA_CHECK, these take the places of their plain forms.
int nohca_checked_post_send(struct ibv_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad_wr);
int nohca_checked_post_recv(struct ibv_qp* qp, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr);
int nohca_checked_post_srq_recv(struct ibv_srq* srq, struct ibv_recv_wr* wr,
                                struct ibv_recv_wr** bad_wr);
int nohca_checked_bind_mw(struct ibv_qp* qp, struct ibv_mw* mw, struct ibv_mw_bind* bind);
int nohca_checked_poll_cq(struct ibv_cq* cq, int most, struct ibv_wc* wc);

void nohca_report_address(struct ibv_context* context, const struct ibv_ah_attr* path, int error);
/// After each registration and re-registration, with its errno or 0. They return the program's.
int nohca_note_region(struct ibv_context* context, void* address, size_t length, int access,
                      int error);
int nohca_note_new_region(struct ibv_context* context, size_t length, int error);
/// The driver has copied there, which Valgrind cannot see.
void nohca_note_filled(void* address, size_t length);
/// The kernel puts its IP route's hop limit in place of the program's.
void nohca_restore_hop_limit(struct nohca_ah* ah, uint8_t hop_limit);

#ifdef __cplusplus
}
#endif
