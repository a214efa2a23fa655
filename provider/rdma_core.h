// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// rdma-core's private headers, which are not C++, for the provider's two C files.
#pragma once

#include <config.h>

#include <infiniband/cmd_ioctl.h>
#include <infiniband/driver.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "commands.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wgnu-variable-sized-type-not-at-end"
#endif

// The calls are written for the newest rdma-core. Older ones lack an argument, which is null here.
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

/// A core command or response with the driver's part right behind it, as the kernel expects. Some
/// end in a flexible array that stands for that part.
#define EXTENDED(core_type, driver_type)                                                           \
    struct {                                                                                       \
        struct core_type core;                                                                     \
        struct driver_type driver;                                                                 \
        static_assert(sizeof(struct core_type) % _Alignof(struct driver_type) == 0, "padding");    \
    }

static_assert(sizeof(struct verbs_qp) <= sizeof(struct nohca_qp_base), "verbs_qp has grown");
static_assert(sizeof(struct verbs_srq) <= sizeof(struct nohca_srq_base), "verbs_srq has grown");
static_assert(sizeof(struct verbs_cq) == sizeof(struct ibv_cq_ex), "verbs_cq has grown");

#define NOHCA_PROVIDER_NAME "nohca"

struct nohca_context {
    struct verbs_context verbs;
    void* state;
};

static inline struct nohca_context* to_context(struct ibv_context* context) {
    return container_of(context, struct nohca_context, verbs.context);
}
