// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registers the provider with libibverbs, and has the verbs that only pass a command on.
#include "rdma_core.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "check/hooks.h"
#include "verbs.h"

static void* made_or_freed(void* object, int error) {
    if (!error)
        return object;
    free(object);
    errno = error;
    return NULL;
}

static void* finish(struct ibv_context* context, enum nohca_kind kind, void* object, int error) {
    return nohca_check_made(context, kind, made_or_freed(object, error));
}

/// Zeroed memory for an object that is made from `parent`, unless the checker knows that to be
/// gone.
static void* allocate_under(const void* parent, size_t size) {
    return nohca_check_is_gone(parent) ? NULL : calloc(1, size);
}

static int freed_unless(int error, void* object) {
    if (!error)
        nohca_check_free(object);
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
    nohca_describe_offloads(context, attr, attr_size);
    return 0;
}

static int query_port(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attr) {
    struct ibv_query_port command = {};
    return ibv_cmd_query_port(context, port, attr, &command, sizeof(command));
}

// PDs, keys and addresses

static struct ibv_mr* reg_mr(struct ibv_pd* pd, void* address, size_t length, uint64_t iova,
                             int access) {
    struct ibv_reg_mr command = {};
    struct ib_uverbs_reg_mr_resp response = {};
    struct verbs_mr* mr = allocate_under(pd, sizeof(*mr));
    if (!mr)
        return NULL;
    const int error = ibv_cmd_reg_mr(pd, address, length, iova, access, mr, &command,
                                     sizeof(command), &response, sizeof(response));
    if (!finish(pd->context, NOHCA_MR, mr,
                nohca_note_region(pd->context, address, length, access, error)))
        return NULL;
    nohca_check_registered(&mr->ibv_mr, address, length, access & IBV_ACCESS_ZERO_BASED ? 0 : iova);
    return &mr->ibv_mr;
}

static struct ibv_mr* reg_dmabuf_mr(struct ibv_pd* pd, uint64_t offset, size_t length,
                                    uint64_t iova, int fd, int access) {
    struct verbs_mr* mr = allocate_under(pd, sizeof(*mr));
    if (!mr)
        return NULL;
    return finish(pd->context, NOHCA_MR, mr,
                  ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, NULL));
}

static int advise_mr(struct ibv_pd* pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                     struct ibv_sge* ranges, uint32_t count) {
    return nohca_check_is_gone(pd) ? EINVAL : ibv_cmd_advise_mr(pd, advice, flags, ranges, count);
}

static int rereg_mr(struct verbs_mr* mr, int flags, struct ibv_pd* pd, void* address, size_t length,
                    int access) {
    struct ibv_rereg_mr command = {};
    struct ib_uverbs_rereg_mr_resp response = {};
    if (nohca_check_is_gone(mr))
        return EINVAL;
    const int error = ibv_cmd_rereg_mr(mr, flags, address, length, (uintptr_t)address, access, pd,
                                       &command, sizeof(command), &response, sizeof(response));
    const bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
    if (!error && moves)
        nohca_check_registered(&mr->ibv_mr, address, length, (uintptr_t)address);
    return nohca_note_new_region(mr->ibv_mr.context, moves ? length : mr->ibv_mr.length, error);
}

static int dereg_mr(struct verbs_mr* mr) {
    return nohca_check_is_gone(mr) ? EINVAL : freed_unless(ibv_cmd_dereg_mr(mr), mr);
}

static struct ibv_mr* import_mr(struct ibv_pd* pd, uint32_t handle) {
    struct verbs_mr* mr = allocate_under(pd, sizeof(*mr));
    if (!mr)
        return NULL;
    const int error = nohca_admit_imported_region(pd->context);
    return finish(pd->context, NOHCA_MR, mr, error ? error : ibv_cmd_query_mr(pd, mr, handle));
}

static void unimport_mr(struct ibv_mr* mr) {
    if (!nohca_check_is_gone(mr))
        nohca_check_free(mr);
}

static struct ibv_mw* alloc_key(struct ibv_pd* pd, enum ibv_mw_type type, uint32_t max_ranges) {
    EXTENDED(ibv_alloc_mw, nohca_ib_alloc_mw) command = {.driver.max_ranges = max_ranges};
    struct ib_uverbs_alloc_mw_resp response = {};
    struct ibv_mw* mw = allocate_under(pd, sizeof(*mw));
    if (!mw)
        return NULL;
    return finish(pd->context, NOHCA_MW, mw,
                  ibv_cmd_alloc_mw(pd, type, mw, &command.core, sizeof(command), &response,
                                   sizeof(response)));
}

static struct ibv_mw* alloc_mw(struct ibv_pd* pd, enum ibv_mw_type type) {
    return alloc_key(pd, type, 0);
}

struct ibv_mw* nohcadv_alloc_key(struct ibv_pd* pd, uint32_t max_ranges) {
    if (!nohcadv_is_supported(pd->context->device))
        return made_or_freed(NULL, EOPNOTSUPP);
    return max_ranges ? alloc_key(pd, IBV_MW_TYPE_2, max_ranges) : made_or_freed(NULL, EINVAL);
}

static int dealloc_mw(struct ibv_mw* mw) {
    return nohca_check_is_gone(mw) ? EINVAL : freed_unless(ibv_cmd_dealloc_mw(mw), mw);
}

static struct ibv_xrcd* open_xrcd(struct ibv_context* context, struct ibv_xrcd_init_attr* attr) {
    struct ibv_open_xrcd command = {};
    struct ib_uverbs_open_xrcd_resp response = {};
    struct verbs_xrcd* xrcd = calloc(1, sizeof(*xrcd));
    if (!xrcd)
        return NULL;
    return finish(context, NOHCA_XRCD, xrcd,
                  ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &command, sizeof(command),
                                    &response, sizeof(response)));
}

static int close_xrcd(struct ibv_xrcd* xrcd) {
    return nohca_check_is_gone(xrcd)
               ? EINVAL
               : freed_unless(ibv_cmd_close_xrcd(container_of(xrcd, struct verbs_xrcd, xrcd)),
                              xrcd);
}

static struct ibv_ah* create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr) {
    EXTENDED(ib_uverbs_create_ah_resp, nohca_ib_create_ah_resp) response = {};
    struct nohca_ah* ah = allocate_under(pd, sizeof(*ah));
    if (!ah)
        return NULL;
    const int error = ibv_cmd_create_ah(pd, &ah->ah, attr, &response.core, sizeof(response));
    if (error)
        nohca_report_address(pd->context, attr, error);
    ah->made = response.driver;
    nohca_restore_hop_limit(ah, attr->grh.hop_limit);
    return finish(pd->context, NOHCA_AH, ah, error);
}

static int destroy_ah(struct ibv_ah* ah) {
    return nohca_check_is_gone(ah) ? EINVAL : freed_unless(ibv_cmd_destroy_ah(ah), ah);
}

// Device memory

static int copy_dm(struct ibv_dm* dm, uint64_t offset, const void* buffer, size_t length,
                   bool to_device) {
    const struct nohca_ib_dm_copy copy = {(uintptr_t)buffer, offset, length, to_device, 0};
    DECLARE_COMMAND_BUFFER(command, UVERBS_OBJECT_DM, NOHCA_IB_METHOD_DM_COPY, 2);
    if (nohca_check_is_gone(dm))
        return EINVAL;
    fill_attr_in_obj(command, NOHCA_IB_ATTR_DM_COPY_HANDLE, dm->handle);
    fill_attr_in_ptr(command, NOHCA_IB_ATTR_DM_COPY_REQUEST, &copy);
    return execute_ioctl(dm->context, command);
}

static int copy_to_dm(struct ibv_dm* dm, uint64_t offset, const void* buffer, size_t length) {
    return copy_dm(dm, offset, buffer, length, true);
}

static int copy_from_dm(void* buffer, struct ibv_dm* dm, uint64_t offset, size_t length) {
    const int error = copy_dm(dm, offset, buffer, length, false);
    if (!error)
        nohca_note_filled(buffer, length);
    return error;
}

static struct verbs_dm* new_dm(struct ibv_context* context, uint32_t handle) {
    struct verbs_dm* dm = calloc(1, sizeof(*dm));
    if (dm)
        *dm = (struct verbs_dm){.dm = {.context = context,
                                       .memcpy_to_dm = copy_to_dm,
                                       .memcpy_from_dm = copy_from_dm,
                                       .comp_mask = IBV_DM_MASK_HANDLE,
                                       .handle = handle},
                                .handle = handle};
    return dm;
}

static struct ibv_dm* alloc_dm(struct ibv_context* context, struct ibv_alloc_dm_attr* attr) {
    struct verbs_dm* dm = new_dm(context, 0);
    if (!dm)
        return NULL;
    return finish(context, NOHCA_DM, dm,
                  attr->comp_mask ? EINVAL : ibv_cmd_alloc_dm(context, attr, dm, NULL));
}

static int free_dm(struct ibv_dm* dm) {
    return nohca_check_is_gone(dm)
               ? EINVAL
               : freed_unless(ibv_cmd_free_dm(container_of(dm, struct verbs_dm, dm)), dm);
}

/// An empty copy tells whether the handle is good.
static struct ibv_dm* import_dm(struct ibv_context* context, uint32_t handle) {
    struct verbs_dm* dm = new_dm(context, handle);
    return dm ? finish(context, NOHCA_DM, dm, copy_to_dm(&dm->dm, 0, NULL, 0)) : NULL;
}

static void unimport_dm(struct ibv_dm* dm) {
    if (!nohca_check_is_gone(dm))
        nohca_check_free(dm);
}

static struct ibv_mr* reg_dm_mr(struct ibv_pd* pd, struct ibv_dm* dm, uint64_t offset,
                                size_t length, unsigned int access) {
    struct verbs_mr* mr = nohca_check_is_gone(dm) ? NULL : allocate_under(pd, sizeof(*mr));
    if (!mr)
        return NULL;
    return finish(pd->context, NOHCA_MR, mr,
                  ibv_cmd_reg_dm_mr(pd, container_of(dm, struct verbs_dm, dm), offset, length,
                                    access, mr, NULL));
}

// CQs and SRQs

static int modify_cq(struct ibv_cq* cq, struct ibv_modify_cq_attr* attr) {
    struct ibv_modify_cq command = {};
    return nohca_check_is_gone(cq) ? EINVAL
                                   : ibv_cmd_modify_cq(cq, attr, &command, sizeof(command));
}

static int get_srq_num(struct ibv_srq* srq, uint32_t* number) {
    const struct verbs_srq* verbs = container_of(srq, struct verbs_srq, srq);
    if (verbs->srq_type != IBV_SRQT_XRC)
        return EOPNOTSUPP;
    *number = verbs->srq_num;
    return 0;
}

// Multicast groups, indirection tables and flows

static int attach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid) {
    return nohca_check_is_gone(qp) ? EINVAL : ibv_cmd_attach_mcast(qp, gid, lid);
}

static int detach_mcast(struct ibv_qp* qp, const union ibv_gid* gid, uint16_t lid) {
    return nohca_check_is_gone(qp) ? EINVAL : ibv_cmd_detach_mcast(qp, gid, lid);
}

static struct ibv_rwq_ind_table* create_table(struct ibv_context* context,
                                              struct ibv_rwq_ind_table_init_attr* attr) {
    struct ib_uverbs_ex_create_rwq_ind_table_resp response = {};
    struct ibv_rwq_ind_table* table = calloc(1, sizeof(*table));
    if (!table)
        return NULL;
    return finish(context, NOHCA_TABLE, table,
                  ibv_cmd_create_rwq_ind_table(context, attr, table, &response, sizeof(response)));
}

static int destroy_table(struct ibv_rwq_ind_table* table) {
    return nohca_check_is_gone(table) ? EINVAL
                                      : freed_unless(ibv_cmd_destroy_rwq_ind_table(table), table);
}

static struct ibv_flow* create_flow(struct ibv_qp* qp, struct ibv_flow_attr* attr) {
    struct ibv_flow* flow = allocate_under(qp, sizeof(*flow));
    return flow
               ? finish(qp->context, NOHCA_FLOW, flow, ibv_cmd_create_flow(qp, flow, attr, NULL, 0))
               : NULL;
}

static int destroy_flow(struct ibv_flow* flow) {
    return nohca_check_is_gone(flow) ? EINVAL : freed_unless(ibv_cmd_destroy_flow(flow), flow);
}

// Registration

static void free_context(struct ibv_context* ibv_context) {
    struct nohca_context* context = to_context(ibv_context);
    nohca_close_context(ibv_context);
    verbs_uninit_context(as_loaded(context));
    free(context);
}

/// libibverbs answers EOPNOTSUPP for the rest.
static const struct verbs_context_ops context_ops = {
    .advise_mr = advise_mr,
    .alloc_dm = alloc_dm,
    .alloc_mw = alloc_mw,
    .alloc_parent_domain = nohca_alloc_parent_domain,
    .alloc_pd = nohca_alloc_pd,
    .alloc_td = nohca_alloc_td,
    .attach_mcast = attach_mcast,
    .bind_mw = nohca_bind_mw,
    .close_xrcd = close_xrcd,
    .create_ah = create_ah,
    .create_cq = nohca_create_cq,
    .create_cq_ex = nohca_create_cq_ex,
    .create_flow = create_flow,
    .create_qp = nohca_create_qp,
    .create_qp_ex = nohca_create_qp_ex,
    .create_rwq_ind_table = create_table,
    .create_srq = nohca_create_srq,
    .create_srq_ex = nohca_create_srq_ex,
    .create_wq = nohca_create_wq,
    .dealloc_mw = dealloc_mw,
    .dealloc_pd = nohca_dealloc_pd,
    .dealloc_td = nohca_dealloc_td,
    .dereg_mr = dereg_mr,
    .destroy_ah = destroy_ah,
    .destroy_cq = nohca_destroy_cq,
    .destroy_flow = destroy_flow,
    .destroy_qp = nohca_destroy_qp,
    .destroy_rwq_ind_table = destroy_table,
    .destroy_srq = nohca_destroy_srq,
    .destroy_wq = nohca_destroy_wq,
    .detach_mcast = detach_mcast,
    .free_context = free_context,
    .free_dm = free_dm,
    .get_srq_num = get_srq_num,
    .import_dm = import_dm,
    .import_mr = import_mr,
    .import_pd = nohca_import_pd,
    .modify_cq = modify_cq,
    .modify_qp = nohca_modify_qp,
    .modify_qp_rate_limit = nohca_modify_qp_rate_limit,
    .modify_srq = nohca_modify_srq,
    .modify_wq = nohca_modify_wq,
    .open_qp = nohca_open_qp,
    .open_xrcd = open_xrcd,
    .poll_cq = nohca_poll_cq,
    .post_recv = nohca_post_recv,
    .post_send = nohca_post_send,
    .post_srq_ops = nohca_post_srq_ops,
    .post_srq_recv = nohca_post_srq_recv,
    .query_device_ex = query_device_ex,
    .query_ece = nohca_query_ece,
    .query_port = query_port,
    .query_qp = nohca_query_qp,
    .query_rt_values = nohca_query_rt_values,
    .query_srq = nohca_query_srq,
    .reg_dm_mr = reg_dm_mr,
    .reg_dmabuf_mr = reg_dmabuf_mr,
    .reg_mr = reg_mr,
    .req_notify_cq = nohca_req_notify_cq,
    .rereg_mr = rereg_mr,
    .resize_cq = nohca_resize_cq,
    .set_ece = nohca_set_ece,
    .unimport_dm = unimport_dm,
    .unimport_mr = unimport_mr,
    .unimport_pd = nohca_unimport_pd,
};

static const struct verbs_context_ops checked_ops = {
    .async_event = nohca_check_async_event,
    .bind_mw = nohca_checked_bind_mw,
    .cq_event = nohca_check_cq_event,
    .poll_cq = nohca_checked_poll_cq,
    .post_recv = nohca_checked_post_recv,
    .post_send = nohca_checked_post_send,
    .post_srq_recv = nohca_checked_post_srq_recv,
};

/// `error` and `answer` are what the kernel has said of the context.
static struct verbs_context* finish_context(struct nohca_context* context, int error,
                                            const struct nohca_ib_alloc_ucontext_resp* answer) {
    if (!error) {
        context->state = nohca_open_context(&context->verbs.context, answer);
        error = context->state ? 0 : errno;
    }
    if (error)
        verbs_uninit_context(as_loaded(context));
    else
        nohca_set_ops(as_loaded(context), &context_ops);
    if (!error && nohca_check_is_on())
        nohca_set_ops(as_loaded(context), &checked_ops);
    return made_or_freed(context, error) ? as_loaded(context) : NULL;
}

static struct nohca_context* new_context(struct ibv_device* device, int command_fd) {
    const uintptr_t offset = offsetof(struct nohca_context, verbs) - nohca_context_growth();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): libibverbs takes the offset as a pointer
    return _verbs_init_and_alloc_context(device, command_fd, sizeof(struct nohca_context),
                                         (void*)offset, NOHCA_DRIVER_ID);
}

static struct verbs_context* alloc_context(struct ibv_device* device, int command_fd,
                                           void* private_data) {
    struct ibv_get_context command = {};
    EXTENDED(ib_uverbs_get_context_resp, nohca_ib_alloc_ucontext_resp) response = {};
    struct nohca_context* context = new_context(device, command_fd);
    (void)private_data;
    if (!context)
        return NULL;

    const int error = ibv_cmd_get_context(as_loaded(context), &command, sizeof(command), NULL,
                                          &response.core, sizeof(response));
    return finish_context(context, error, &response.driver);
}

static struct verbs_context* import_context(struct ibv_device* device, int command_fd) {
    struct nohca_ib_alloc_ucontext_resp answer = {};
    DECLARE_COMMAND_BUFFER(ours, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, 1);
    struct nohca_context* context = new_context(device, command_fd);
    if (!context)
        return NULL;

    fill_attr_out_ptr(ours, NOHCA_IB_ATTR_QUERY_CONTEXT_RESP, &answer);
    return finish_context(context, ibv_cmd_query_context(&context->verbs.context, ours), &answer);
}

static struct verbs_device* alloc_device(struct verbs_sysfs_dev* sysfs) {
    (void)sysfs;
    return calloc(1, sizeof(struct verbs_device));
}

static void uninit_device(struct verbs_device* device) {
    free(device);
}

/// The driver id comes first, whatever a device is called. Without RDMA netlink, it is not known.
static const struct verbs_match_ent matches[] = {
    VERBS_DRIVER_ID(NOHCA_DRIVER_ID),
    VERBS_PCI_MATCH(0x1af4, 0x10f7, NULL),
    VERBS_NAME_MATCH("nohca", NULL),
    {},
};

/// A program that links statically names this, to get the provider.
const struct verbs_device_ops verbs_provider_nohca = {
    .name = NOHCA_PROVIDER_NAME,
    .match_min_abi_version = NOHCA_ABI_VERSION,
    .match_max_abi_version = NOHCA_ABI_VERSION,
    .match_table = matches,
    .alloc_device = alloc_device,
    .uninit_device = uninit_device,
    .alloc_context = alloc_context,
    .import_context = import_context,
};

__attribute__((constructor)) static void register_provider(void) {
    nohca_register_driver(&verbs_provider_nohca);
}
