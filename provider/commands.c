// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turns calls of the C++ into commands to the kernel. It decides nothing.
#include "rdma_core.h"

#include <string.h>

void* nohca_context_state(struct ibv_context* context) {
    return to_context(context)->state;
}

size_t nohca_qp_ex_size(void) {
    return nohca_loaded_qp_ex_size();
}

int nohca_cmd_query_device(struct ibv_context* context, struct ibv_device_attr_ex* attr,
                           struct nohca_ib_query_device_resp* answer) {
    EXTENDED(ib_uverbs_ex_query_device_resp, nohca_ib_query_device_resp) response = {};
    size_t size = sizeof(response);
    const int error =
        ibv_cmd_query_device_any(context, NULL, attr, sizeof(*attr), &response.core, &size);
    *answer = response.driver;
    return error;
}

/// It fails only on a device that is gone, whose requests get flushed anyway.
void nohca_cmd_wake(struct ibv_context* context, uint32_t wake) {
    DECLARE_COMMAND_BUFFER(command, NOHCA_IB_OBJECT_DOORBELL, NOHCA_IB_METHOD_WAKE, 1);
    fill_attr_in_uint32(command, NOHCA_IB_ATTR_WAKE_VALUE, wake);
    execute_ioctl(context, command);
}

int nohca_cmd_diagnose(struct ibv_context* context, uint16_t opcode, const void* command,
                       size_t length, void* reply, size_t reply_length) {
    DECLARE_COMMAND_BUFFER(call, NOHCA_IB_OBJECT_DIAGNOSTICS, NOHCA_IB_METHOD_DIAGNOSE, 3);
    fill_attr_in_uint32(call, NOHCA_IB_ATTR_DIAGNOSE_OPCODE, opcode);
    fill_attr_in(call, NOHCA_IB_ATTR_DIAGNOSE_COMMAND, command, length);
    fill_attr_out(call, NOHCA_IB_ATTR_DIAGNOSE_REPLY, reply, reply_length);
    return execute_ioctl(context, call);
}

int nohca_cmd_alloc_pd(struct ibv_context* context, struct ibv_pd* pd) {
    struct ibv_alloc_pd command = {};
    struct ib_uverbs_alloc_pd_resp response = {};
    return ibv_cmd_alloc_pd(context, pd, &command, sizeof(command), &response, sizeof(response));
}

int nohca_cmd_dealloc_pd(struct ibv_pd* pd) {
    return ibv_cmd_dealloc_pd(pd);
}

int nohca_cmd_create_cq(struct ibv_context* context, const struct ibv_cq_init_attr_ex* attr,
                        struct ibv_cq_ex* cq, const struct nohca_ib_create_cq* request,
                        uint32_t* number) {
    EXTENDED(ibv_create_cq_ex, nohca_ib_create_cq) command = {.driver = *request};
    EXTENDED(ib_uverbs_ex_create_cq_resp, nohca_ib_create_cq_resp) response = {};
    const int error =
        ibv_cmd_create_cq_ex(context, attr, NULL, container_of(cq, struct verbs_cq, cq_ex),
                             &command.core, sizeof(command), &response.core, sizeof(response), 0);
    *number = response.driver.cq_number;
    return error;
}

void nohca_finish_cq(struct ibv_cq_ex* cq, const struct ibv_cq_init_attr_ex* attr) {
    verbs_init_cq(ibv_cq_ex_to_cq(cq), cq->context, attr->channel, attr->cq_context);
}

int nohca_cmd_resize_cq(struct ibv_cq* cq, int entries, const struct nohca_ib_resize* request) {
    EXTENDED(ibv_resize_cq, nohca_ib_resize) command = {.driver = *request};
    struct ib_uverbs_resize_cq_resp response = {};
    return ibv_cmd_resize_cq(cq, entries, &command.core, sizeof(command), &response,
                             sizeof(response));
}

/// It fails only after an unplug, when reading the completion channel fails too.
void nohca_cmd_raise_cq_event(struct ibv_cq* cq) {
    ibv_cmd_req_notify_cq(cq, 0);
}

int nohca_cmd_destroy_cq(struct ibv_cq* cq) {
    return ibv_cmd_destroy_cq(cq);
}

int nohca_cmd_create_srq(struct ibv_context* context, struct ibv_srq_init_attr_ex* attr,
                         struct nohca_srq_base* srq, const struct nohca_ib_create_srq* request) {
    EXTENDED(ibv_create_xsrq, nohca_ib_create_srq) command = {.driver = *request};
    EXTENDED(ib_uverbs_create_srq_resp, nohca_ib_create_srq_resp) response = {};
    return ibv_cmd_create_srq_ex(context, (struct verbs_srq*)srq, attr, &command.core,
                                 sizeof(command), &response.core, sizeof(response));
}

int nohca_cmd_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask,
                         const struct nohca_ib_resize* request) {
    EXTENDED(ibv_modify_srq, nohca_ib_resize) command = {};
    if (request)
        command.driver = *request;
    return ibv_cmd_modify_srq(srq, attr, mask, &command.core,
                              request ? sizeof(command) : sizeof(command.core));
}

int nohca_cmd_query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr) {
    struct ibv_query_srq command = {};
    return ibv_cmd_query_srq(srq, attr, &command, sizeof(command));
}

int nohca_cmd_destroy_srq(struct ibv_srq* srq) {
    return ibv_cmd_destroy_srq(srq);
}

int nohca_cmd_create_qp(struct ibv_context* context, struct ibv_qp_init_attr_ex* attr,
                        struct nohca_qp_base* qp, const struct nohca_ib_create_qp* request) {
    EXTENDED(ibv_create_qp_ex, nohca_ib_create_qp) command = {};
    struct ib_uverbs_ex_create_qp_resp response = {};
    struct verbs_qp* verbs = (struct verbs_qp*)qp;
    if (request)
        command.driver = *request;
    const int error = ibv_cmd_create_qp_ex2(context, verbs, attr, &command.core,
                                            request ? sizeof(command) : sizeof(command.core),
                                            &response, sizeof(response), NULL);
    if (!error && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        *(uint32_t*)((char*)qp + nohca_loaded_qp_ex_size()) |= VERBS_QP_EX; // its comp_mask
    return error;
}

int nohca_cmd_open_qp(struct ibv_context* context, struct ibv_qp_open_attr* attr,
                      struct nohca_qp_base* qp) {
    struct ibv_open_qp command = {};
    struct ib_uverbs_create_qp_resp response = {};
    return ibv_cmd_open_qp(context, (struct verbs_qp*)qp, sizeof(struct verbs_qp), attr, &command,
                           sizeof(command), &response, sizeof(response));
}

int nohca_cmd_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask, uint32_t max_burst) {
    EXTENDED(ibv_modify_qp_ex, nohca_ib_modify_qp) command = {.driver.max_burst = max_burst};
    struct ib_uverbs_ex_modify_qp_resp response = {};
    if (mask & IBV_QP_AV)
        command.driver.hop_limit = attr->ah_attr.grh.hop_limit;
    return ibv_cmd_modify_qp_ex(qp, attr, mask, &command.core, sizeof(command), &response,
                                sizeof(response));
}

int nohca_cmd_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask,
                       struct ibv_qp_init_attr* init_attr) {
    struct ibv_query_qp command = {};
    return ibv_cmd_query_qp(qp, attr, mask, init_attr, &command, sizeof(command));
}

int nohca_cmd_destroy_qp(struct ibv_qp* qp) {
    return ibv_cmd_destroy_qp(qp);
}

int nohca_cmd_create_wq(struct ibv_context* context, struct ibv_wq_init_attr* attr,
                        struct ibv_wq* wq, const struct nohca_ib_create_wq* request) {
    EXTENDED(ibv_create_wq, nohca_ib_create_wq) command = {.driver = *request};
    struct ib_uverbs_ex_create_wq_resp response = {};
    return ibv_cmd_create_wq(context, attr, wq, &command.core, sizeof(command), &response,
                             sizeof(response));
}

int nohca_cmd_modify_wq(struct ibv_wq* wq, struct ibv_wq_attr* attr) {
    struct ibv_modify_wq command = {};
    return ibv_cmd_modify_wq(wq, attr, &command, sizeof(command));
}

int nohca_cmd_destroy_wq(struct ibv_wq* wq) {
    return ibv_cmd_destroy_wq(wq);
}

bool nohcadv_is_supported(struct ibv_device* device) {
    return strcmp(verbs_get_device(device)->ops->name, NOHCA_PROVIDER_NAME) == 0;
}
