// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The calls that differ between releases of rdma-core, for a provider that is built with the
// headers of the one that loads it. Compile probes tell the differences.
#pragma once

static inline size_t nohca_context_growth(void) {
    return 0;
}

#define nohca_register_driver verbs_register_driver
#define nohca_set_ops verbs_set_ops
#define nohca_loaded_qp_ex_size() sizeof(struct ibv_qp_ex)

// They are written for the newest release. Older ones lack an argument, which is null here.
#ifndef HAVE_CONTEXT_FDS
#define ibv_cmd_get_context(context, command, size, fds, ...)                                      \
    ibv_cmd_get_context(context, command, size, __VA_ARGS__)
#endif
#ifndef HAVE_CQ_PROVIDER_ATTR
#define ibv_cmd_create_cq_ex(context, attr, provider_attr, ...)                                    \
    ibv_cmd_create_cq_ex(context, attr, __VA_ARGS__)
#endif
#ifndef HAVE_QP_DRIVER_ATTRS
#define ibv_cmd_create_qp_ex2(context, qp, attr, command, size, response, response_size, driver)   \
    ibv_cmd_create_qp_ex2(context, qp, attr, command, size, response, response_size)
#endif
#ifndef HAVE_DMABUF_DRIVER_ATTRS
#define ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, driver)                    \
    ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr)
#endif
