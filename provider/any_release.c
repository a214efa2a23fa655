// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Translates from the private ABI of rdma-core 56 to that of the loaded libibverbs. The ABI's
// number does not tell enough: 45 and 62 moved members under the same one.
// tests/dist/test_layouts.py holds these tables against the releases themselves.
#include "rdma_core.h"

#include <dlfcn.h>
#include <stdio.h>

#undef ibv_cmd_get_context
#undef ibv_cmd_create_cq_ex

/// Each op that verbs_context_ops has gained: a function that came with it, the op of 56 in front
/// of which it stands, and whether verbs_context has gained a member too.
#define LATER_OPS(OP)                                                                              \
    OP(ibv_alloc_buf, alloc_dm, true)                                                              \
    OP(ibv_alloc_dmah, alloc_mw, true)                                                             \
    OP(ibv_create_comp_cntr, create_counters, false)                                               \
    OP(ibv_dealloc_dmah, dealloc_mw, true)                                                         \
    OP(ibv_destroy_comp_cntr, destroy_counters, false)                                             \
    OP(ibv_dm_export_dmabuf_fd, free_context, true)                                                \
    OP(ibv_free_buf, free_context, true)                                                           \
    OP(ibv_inc_comp_cntr, modify_cq, false)                                                        \
    OP(ibv_inc_err_comp_cntr, modify_cq, false)                                                    \
    OP(ibv_qp_attach_comp_cntr, query_device_ex, false)                                            \
    OP(_ibv_query_comp_cntr_caps, query_device_ex, false)                                          \
    OP(ibv_query_port_speed, query_qp, false)                                                      \
    OP(ibv_read_comp_cntr, read_counters, false)                                                   \
    OP(ibv_read_err_comp_cntr, reg_dm_mr, false)                                                   \
    OP(ibv_reg_mr_ex, req_notify_cq, true)                                                         \
    OP(ibv_set_comp_cntr, set_ece, false)                                                          \
    OP(ibv_set_err_comp_cntr, unimport_dm, false)

/// The first symbol version whose verbs are not in that list.
#define UNKNOWN_VERSION "IBVERBS_1.19"

#define DECLARE(function, ...) __attribute__((weak, visibility("default"))) void function(void);
LATER_OPS(DECLARE) // NOLINT(*-reserved-identifier)

static const struct {
    void (*function)(void); ///< null if the library lacks it
    size_t offset;
    bool is_in_context;
} later_ops[] = {
#define DESCRIBE(function, next, is_in_context)                                                    \
    {function, offsetof(struct verbs_context_ops, next), is_in_context},
    LATER_OPS(DESCRIBE)};

#define COUNT_IN_CONTEXT(function, next, is_in_context)                                            \
    +(is_in_context) // NOLINT(*-macro-parentheses)
static_assert(sizeof(void*) * (0 LATER_OPS(COUNT_IN_CONTEXT)) <=
                  offsetof(struct nohca_context, verbs),
              "the context lacks room to grow");

enum { later_op_count = sizeof(later_ops) / sizeof(later_ops[0]) };

// The last op that came under the ABI 34.
#pragma weak ibv_query_qp_data_in_order

typedef void register_driver(const struct verbs_device_ops* ops);
__attribute__((weak, visibility("default"))) register_driver verbs_register_driver_34,
    verbs_register_driver_57, verbs_register_driver_59, verbs_register_driver_64,
    verbs_register_driver_65;

size_t nohca_context_growth(void) {
    size_t bytes = 0;
    for (size_t i = 0; i < later_op_count; ++i)
        bytes += later_ops[i].function && later_ops[i].is_in_context ? sizeof(void*) : 0;
    return bytes;
}

/// In a verbs_qp, the flag that makes a QP extended follows the ibv_qp_ex. 0 if it is nowhere.
size_t nohca_loaded_qp_ex_size(void) {
    for (size_t size = offsetof(struct ibv_qp_ex, wr_atomic_write);
         size <= sizeof(struct ibv_qp_ex); size += sizeof(void*)) {
        uint64_t qp[2 * sizeof(struct verbs_qp) / sizeof(uint64_t)] = {};
        qp[size / sizeof(uint64_t)] = VERBS_QP_EX;
        if (ibv_qp_to_qp_ex((struct ibv_qp*)qp))
            return size;
    }
    return 0;
}

void nohca_set_ops(struct verbs_context* context, const struct verbs_context_ops* ops) {
    void* spread[sizeof(*ops) / sizeof(void*) + later_op_count] = {};
    size_t later = 0;
    void** next = spread;
    for (size_t offset = 0; offset < sizeof(*ops); offset += sizeof(void*)) {
        for (; later < later_op_count && later_ops[later].offset == offset; ++later)
            next += later_ops[later].function ? 1 : 0;
        __builtin_memcpy((void*)next++, (const char*)ops + offset, sizeof(void*));
    }
    verbs_set_ops(context, (const struct verbs_context_ops*)spread);
}

int nohca_get_context(struct verbs_context* context, struct ibv_get_context* command, size_t size,
                      struct ib_uverbs_get_context_resp* response, size_t response_size) {
    if (verbs_register_driver_34)
        return ibv_cmd_get_context(context, command, size, response, response_size);
    return CALL_AS(ibv_cmd_get_context, void*, void*, size_t, void*, void*,
                   size_t)(context, command, size, NULL, response, response_size);
}

int nohca_create_cq_command(struct ibv_context* context, const struct ibv_cq_init_attr_ex* attr,
                            struct verbs_cq* cq, struct ibv_create_cq_ex* command, size_t size,
                            struct ib_uverbs_ex_create_cq_resp* response, size_t response_size,
                            uint32_t flags) {
    if (verbs_register_driver_34 || verbs_register_driver_57)
        return ibv_cmd_create_cq_ex(context, attr, cq, command, size, response, response_size,
                                    flags);
    return CALL_AS(ibv_cmd_create_cq_ex, void*, const void*, void*, void*, void*, size_t, void*,
                   size_t, uint32_t)(context, attr, NULL, cq, command, size, response,
                                     response_size, flags);
}

/// A library has a symbol for each of its versions, whose value is 0.
static bool has_unknown_verbs(void) {
    dlerror();
    return dlvsym(RTLD_DEFAULT, UNKNOWN_VERSION, UNKNOWN_VERSION) || !dlerror();
}

void nohca_register_driver(const struct verbs_device_ops* ops) {
    register_driver* const known[] = {verbs_register_driver_34, verbs_register_driver_57,
                                      verbs_register_driver_59, verbs_register_driver_64,
                                      verbs_register_driver_65};
    const bool fits =
        ibv_query_qp_data_in_order && !has_unknown_verbs() && nohca_loaded_qp_ex_size() != 0;
    for (size_t i = 0; fits && i < sizeof(known) / sizeof(known[0]); ++i) {
        if (known[i]) {
            known[i](ops);
            return;
        }
    }
    Dl_info library = {};
    dladdr((void*)ibv_qp_to_qp_ex, &library);
    fprintf(stderr,
            "nohca: this provider serves rdma-core 39 to 65, and %s is of another release: "
            "take a newer nohca, or build nohca against that release\n",
            library.dli_fname ? library.dli_fname : "the program's libibverbs");
}
