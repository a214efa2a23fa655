// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The calls that differ between releases of rdma-core, for a provider that serves 39 to 65. It is
// built with the headers of 56, and any_release.c finds out how the loaded libibverbs differs.
#pragma once

/// How many bytes the loaded library's verbs_context is longer.
size_t nohca_context_growth(void);
size_t nohca_loaded_qp_ex_size(void);
/// For a library that it does not know, it says so and registers nothing.
void nohca_register_driver(const struct verbs_device_ops* ops);
void nohca_set_ops(struct verbs_context* context, const struct verbs_context_ops* ops);

int nohca_get_context(struct verbs_context* context, struct ibv_get_context* command, size_t size,
                      struct ib_uverbs_get_context_resp* response, size_t response_size);
int nohca_create_cq_command(struct ibv_context* context, const struct ibv_cq_init_attr_ex* attr,
                            struct verbs_cq* cq, struct ibv_create_cq_ex* command, size_t size,
                            struct ib_uverbs_ex_create_cq_resp* response, size_t response_size,
                            uint32_t flags);

/// Calls a function of libibverbs as one that returns an int and takes these arguments.
#define CALL_AS(function, ...) ((int (*)(__VA_ARGS__))(void* volatile){(void*)(function)})

// The calls are written for the newest release. The arguments that older ones lack are null.
#define ibv_cmd_get_context(context, command, size, fds, ...)                                      \
    nohca_get_context(context, command, size, __VA_ARGS__)
#define ibv_cmd_create_cq_ex(context, attr, provider_attr, ...)                                    \
    nohca_create_cq_command(context, attr, __VA_ARGS__)
// A last argument too many does no harm.
#define ibv_cmd_create_qp_ex2(...)                                                                 \
    CALL_AS(ibv_cmd_create_qp_ex2, void*, void*, void*, void*, size_t, void*, size_t,              \
            void*)(__VA_ARGS__)
