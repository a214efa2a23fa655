// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registers the provider with libibverbs, and turns calls into its commands. It decides nothing.
#include <config.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <infiniband/cmd_ioctl.h>
#include <infiniband/driver.h>

#include "uverbs.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wgnu-variable-sized-type-not-at-end"
#endif

/// A core command or response with the driver's part right behind it, as the kernel expects. Some
/// end in a flexible array that stands for that part.
#define EXTENDED(core_type, driver_type)                                                           \
    struct {                                                                                       \
        struct core_type core;                                                                     \
        struct driver_type driver;                                                                 \
        static_assert(sizeof(struct core_type) % _Alignof(struct driver_type) == 0, "padding");    \
    }

static_assert(sizeof(struct verbs_qp) <= sizeof(struct nohca_qp_base), "verbs_qp has grown");
static_assert(sizeof(struct verbs_cq) == sizeof(struct ibv_cq_ex), "verbs_cq has grown");

struct nohca_context {
    struct verbs_context verbs;
    void* state;
};

static struct nohca_context* to_context(struct ibv_context* context) {
    return container_of(context, struct nohca_context, verbs.context);
}

void* nohca_context_state(struct ibv_context* context) {
    return to_context(context)->state;
}

static void* made_or_freed(void* object, int error) {
    if (!error)
        return object;
    free(object);
    errno = error;
    return NULL;
}

static int freed_unless(int error, void* object) {
    if (!error)
        free(object);
    return error;
}

// The device

static int query_device_ex(struct ibv_context* context,
                           const struct ibv_query_device_ex_input* input,
                           struct ibv_device_attr_ex* attr, size_t attr_size) {
    struct ib_uverbs_ex_query_device_resp response = {};
    size_t size = sizeof(response);
    const int error = ibv_cmd_query_device_any(context, input, attr, attr_size, &response, &size);
    if (error)
        return error;

    const uint64_t version = response.base.fw_ver;
    snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%u.%u.%u",
             (uint32_t)(version >> 32), (uint16_t)(version >> 16), (uint16_t)version);
    return 0;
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

static int query_port(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attr) {
    struct ibv_query_port command = {};
    return ibv_cmd_query_port(context, port, attr, &command, sizeof(command));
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

// PDs, keys and addresses

int nohca_cmd_alloc_pd(struct ibv_context* context, struct ibv_pd* pd) {
    struct ibv_alloc_pd command = {};
    struct ib_uverbs_alloc_pd_resp response = {};
    return ibv_cmd_alloc_pd(context, pd, &command, sizeof(command), &response, sizeof(response));
}

int nohca_cmd_dealloc_pd(struct ibv_pd* pd) {
    return ibv_cmd_dealloc_pd(pd);
}

static struct ibv_mr* reg_mr(struct ibv_pd* pd, void* address, size_t length, uint64_t iova,
                             int access) {
    struct ibv_reg_mr command = {};
    struct ib_uverbs_reg_mr_resp response = {};
    struct verbs_mr* mr = calloc(1, sizeof(*mr));
    if (!mr)
        return NULL;
    const int error = ibv_cmd_reg_mr(pd, address, length, iova, access, mr, &command,
                                     sizeof(command), &response, sizeof(response));
    nohca_note_region(pd->context, address, length, access, error);
    return made_or_freed(mr, error);
}

static int rereg_mr(struct verbs_mr* mr, int flags, struct ibv_pd* pd, void* address, size_t length,
                    int access) {
    struct ibv_rereg_mr command = {};
    struct ib_uverbs_rereg_mr_resp response = {};
    return ibv_cmd_rereg_mr(mr, flags, address, length, (uintptr_t)address, access, pd, &command,
                            sizeof(command), &response, sizeof(response));
}

static int dereg_mr(struct verbs_mr* mr) {
    return freed_unless(ibv_cmd_dereg_mr(mr), mr);
}

static struct ibv_mw* alloc_mw(struct ibv_pd* pd, enum ibv_mw_type type) {
    struct ibv_alloc_mw command = {};
    struct ib_uverbs_alloc_mw_resp response = {};
    struct ibv_mw* mw = calloc(1, sizeof(*mw));
    if (!mw)
        return NULL;
    return made_or_freed(
        mw, ibv_cmd_alloc_mw(pd, type, mw, &command, sizeof(command), &response, sizeof(response)));
}

static int dealloc_mw(struct ibv_mw* mw) {
    return freed_unless(ibv_cmd_dealloc_mw(mw), mw);
}

static struct ibv_ah* create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr) {
    EXTENDED(ib_uverbs_create_ah_resp, nohca_ib_create_ah_resp) response = {};
    struct nohca_ah* ah = calloc(1, sizeof(*ah));
    if (!ah)
        return NULL;
    const int error = ibv_cmd_create_ah(pd, &ah->ah, attr, &response.core, sizeof(response));
    if (error)
        nohca_report_address(pd->context, attr, error);
    ah->made = response.driver;
    nohca_restore_hop_limit(ah, attr->grh.hop_limit);
    return made_or_freed(ah, error);
}

static int destroy_ah(struct ibv_ah* ah) {
    return freed_unless(ibv_cmd_destroy_ah(ah), ah);
}

// CQs

int nohca_cmd_create_cq(struct ibv_context* context, const struct ibv_cq_init_attr_ex* attr,
                        struct ibv_cq_ex* cq, const struct nohca_ib_create_cq* request) {
    EXTENDED(ibv_create_cq_ex, nohca_ib_create_cq) command = {.driver = *request};
    EXTENDED(ib_uverbs_ex_create_cq_resp, nohca_ib_create_cq_resp) response = {};
    return ibv_cmd_create_cq_ex(context, attr, container_of(cq, struct verbs_cq, cq_ex),
                                &command.core, sizeof(command), &response.core, sizeof(response),
                                0);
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

static int modify_cq(struct ibv_cq* cq, struct ibv_modify_cq_attr* attr) {
    struct ibv_modify_cq command = {};
    return ibv_cmd_modify_cq(cq, attr, &command, sizeof(command));
}

/// It fails only after an unplug, when reading the completion channel fails too.
void nohca_cmd_raise_cq_event(struct ibv_cq* cq) {
    ibv_cmd_req_notify_cq(cq, 0);
}

int nohca_cmd_destroy_cq(struct ibv_cq* cq) {
    return ibv_cmd_destroy_cq(cq);
}

// SRQs

int nohca_cmd_create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* attr, struct ibv_srq* srq,
                         const struct nohca_ib_create_srq* request) {
    EXTENDED(ibv_create_srq, nohca_ib_create_srq) command = {.driver = *request};
    EXTENDED(ib_uverbs_create_srq_resp, nohca_ib_create_srq_resp) response = {};
    return ibv_cmd_create_srq(pd, srq, attr, &command.core, sizeof(command), &response.core,
                              sizeof(response));
}

int nohca_cmd_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask,
                         const struct nohca_ib_resize* request) {
    EXTENDED(ibv_modify_srq, nohca_ib_resize) command = {};
    if (request)
        command.driver = *request;
    return ibv_cmd_modify_srq(srq, attr, mask, &command.core,
                              request ? sizeof(command) : sizeof(command.core));
}

static int query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr) {
    struct ibv_query_srq command = {};
    return ibv_cmd_query_srq(srq, attr, &command, sizeof(command));
}

int nohca_cmd_destroy_srq(struct ibv_srq* srq) {
    return ibv_cmd_destroy_srq(srq);
}

// QPs

int nohca_cmd_create_qp(struct ibv_qp_init_attr_ex* attr, struct nohca_qp_base* qp,
                        const struct nohca_ib_create_qp* request) {
    EXTENDED(ibv_create_qp_ex, nohca_ib_create_qp) command = {.driver = *request};
    struct ib_uverbs_ex_create_qp_resp response = {};
    struct verbs_qp* verbs = (struct verbs_qp*)qp;
    const int error = ibv_cmd_create_qp_ex2(attr->pd->context, verbs, attr, &command.core,
                                            sizeof(command), &response, sizeof(response));
    if (!error && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        verbs->comp_mask |= VERBS_QP_EX;
    return error;
}

int nohca_cmd_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask) {
    EXTENDED(ibv_modify_qp_ex, nohca_ib_modify_qp) command = {};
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

// Registration

static void free_context(struct ibv_context* ibv_context) {
    struct nohca_context* context = to_context(ibv_context);
    nohca_close_context(context->state);
    verbs_uninit_context(&context->verbs);
    free(context);
}

/// libibverbs answers EOPNOTSUPP for the rest.
static const struct verbs_context_ops context_ops = {
    .alloc_mw = alloc_mw,
    .alloc_parent_domain = nohca_alloc_parent_domain,
    .alloc_pd = nohca_alloc_pd,
    .alloc_td = nohca_alloc_td,
    .attach_mcast = ibv_cmd_attach_mcast,
    .bind_mw = nohca_bind_mw,
    .create_ah = create_ah,
    .create_cq = nohca_create_cq,
    .create_cq_ex = nohca_create_cq_ex,
    .create_qp = nohca_create_qp,
    .create_qp_ex = nohca_create_qp_ex,
    .create_srq = nohca_create_srq,
    .dealloc_mw = dealloc_mw,
    .dealloc_pd = nohca_dealloc_pd,
    .dealloc_td = nohca_dealloc_td,
    .dereg_mr = dereg_mr,
    .destroy_ah = destroy_ah,
    .destroy_cq = nohca_destroy_cq,
    .destroy_qp = nohca_destroy_qp,
    .destroy_srq = nohca_destroy_srq,
    .detach_mcast = ibv_cmd_detach_mcast,
    .free_context = free_context,
    .modify_cq = modify_cq,
    .modify_qp = nohca_modify_qp,
    .modify_srq = nohca_modify_srq,
    .poll_cq = nohca_poll_cq,
    .post_recv = nohca_post_recv,
    .post_send = nohca_post_send,
    .post_srq_recv = nohca_post_srq_recv,
    .query_device_ex = query_device_ex,
    .query_port = query_port,
    .query_qp = nohca_query_qp,
    .query_rt_values = nohca_query_rt_values,
    .query_srq = query_srq,
    .reg_mr = reg_mr,
    .req_notify_cq = nohca_req_notify_cq,
    .rereg_mr = rereg_mr,
    .resize_cq = nohca_resize_cq,
};

static struct verbs_context* alloc_context(struct ibv_device* device, int command_fd,
                                           void* private_data) {
    struct ibv_get_context command = {};
    EXTENDED(ib_uverbs_get_context_resp, nohca_ib_alloc_ucontext_resp) response = {};
    struct nohca_context* context =
        verbs_init_and_alloc_context(device, command_fd, context, verbs, RDMA_DRIVER_UNKNOWN);
    (void)private_data;
    if (!context)
        return NULL;

    int error = ibv_cmd_get_context(&context->verbs, &command, sizeof(command), &response.core,
                                    sizeof(response));
    if (!error) {
        context->state = nohca_open_context(&context->verbs.context, &response.driver);
        error = context->state ? 0 : errno;
    }
    if (error)
        verbs_uninit_context(&context->verbs);
    else
        verbs_set_ops(&context->verbs, &context_ops);
    return made_or_freed(context, error);
}

static struct verbs_device* alloc_device(struct verbs_sysfs_dev* sysfs) {
    (void)sysfs;
    return calloc(1, sizeof(struct verbs_device));
}

static void uninit_device(struct verbs_device* device) {
    free(device);
}

/// An out-of-tree driver has no driver id, so devices are known by their parents.
static const struct verbs_match_ent matches[] = {
    VERBS_PCI_MATCH(0x1af4, 0x10f7, NULL),
    VERBS_MODALIAS_MATCH("platform:nohca_soft*", NULL),
    {},
};

static const struct verbs_device_ops device_ops = {
    .name = "nohca",
    .match_min_abi_version = NOHCA_ABI_VERSION,
    .match_max_abi_version = NOHCA_ABI_VERSION,
    .match_table = matches,
    .alloc_device = alloc_device,
    .uninit_device = uninit_device,
    .alloc_context = alloc_context,
};

PROVIDER_DRIVER(nohca, device_ops)

bool nohcadv_is_supported(struct ibv_device* device) {
    return verbs_get_device(device)->ops == &device_ops;
}
