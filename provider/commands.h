// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The commands to the kernel, for the provider's C++. An int result is 0 or an errno.
#pragma once

#include <infiniband/verbs.h>
#include <uapi/rdma/nohca-abi.h>

#pragma GCC visibility push(default)
#include <infiniband/nohcadv.h>
#pragma GCC visibility pop

#ifdef __cplusplus
extern "C" {
#endif

/// Room for rdma-core's private struct verbs_qp.
struct nohca_qp_base {
    struct ibv_qp_ex ex;
    uint64_t private_words[2];
};

/// And for its struct verbs_srq.
struct nohca_srq_base {
    struct ibv_srq base;
    uint64_t private_words[4];
};

struct nohca_ah {
    struct ibv_ah ah;
    struct nohca_ib_create_ah_resp made;
};

void* nohca_context_state(struct ibv_context* context);
/// In the loaded libibverbs. An older one has its private words where the last members are.
size_t nohca_qp_ex_size(void);
int nohca_cmd_query_device(struct ibv_context* context, struct ibv_device_attr_ex* attr,
                           struct nohca_ib_query_device_resp* answer);
void nohca_cmd_wake(struct ibv_context* context, uint32_t wake);
int nohca_cmd_diagnose(struct ibv_context* context, uint16_t opcode, const void* command,
                       size_t length, void* reply, size_t reply_length);
int nohca_cmd_alloc_pd(struct ibv_context* context, struct ibv_pd* pd);
int nohca_cmd_dealloc_pd(struct ibv_pd* pd);
int nohca_cmd_create_cq(struct ibv_context* context, const struct ibv_cq_init_attr_ex* attr,
                        struct ibv_cq_ex* cq, const struct nohca_ib_create_cq* request,
                        uint32_t* number);
/// What libibverbs does to a CQ that was made through it.
void nohca_finish_cq(struct ibv_cq_ex* cq, const struct ibv_cq_init_attr_ex* attr);
int nohca_cmd_resize_cq(struct ibv_cq* cq, int entries, const struct nohca_ib_resize* request);
void nohca_cmd_raise_cq_event(struct ibv_cq* cq);
int nohca_cmd_destroy_cq(struct ibv_cq* cq);
int nohca_cmd_create_srq(struct ibv_context* context, struct ibv_srq_init_attr_ex* attr,
                         struct nohca_srq_base* srq, const struct nohca_ib_create_srq* request);
/// `request` is null unless the SRQ is resized.
int nohca_cmd_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask,
                         const struct nohca_ib_resize* request);
int nohca_cmd_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr);
int nohca_cmd_destroy_srq(struct ibv_srq* srq);
/// `request` is null for an XRC receive QP.
int nohca_cmd_create_qp(struct ibv_context* context, struct ibv_qp_init_attr_ex* attr,
                        struct nohca_qp_base* qp, const struct nohca_ib_create_qp* request);
int nohca_cmd_open_qp(struct ibv_context* context, struct ibv_qp_open_attr* attr,
                      struct nohca_qp_base* qp);
int nohca_cmd_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask, uint32_t max_burst);
int nohca_cmd_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask,
                       struct ibv_qp_init_attr* init_attr);
int nohca_cmd_destroy_qp(struct ibv_qp* qp);
int nohca_cmd_create_wq(struct ibv_context* context, struct ibv_wq_init_attr* attr,
                        struct ibv_wq* wq, const struct nohca_ib_create_wq* request);
int nohca_cmd_modify_wq(struct ibv_wq* wq, struct ibv_wq_attr* attr);
int nohca_cmd_destroy_wq(struct ibv_wq* wq);

#ifdef __cplusplus
}
#endif
