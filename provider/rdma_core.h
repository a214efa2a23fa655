// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// rdma-core's private headers, which are not C++, for the provider's C files.
#pragma once

#include <config.h>

#include <infiniband/cmd_ioctl.h>
#include <infiniband/driver.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "commands.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wgnu-variable-sized-type-not-at-end"
#endif

#ifdef NOHCA_ANY_RELEASE
#include "any_release.h"
#else
#include "own_release.h"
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
    void* growth[8]; ///< a later release's verbs_context has more members at its front
    struct verbs_context verbs;
    void* state;
};

static inline struct nohca_context* to_context(struct ibv_context* context) {
    return container_of(context, struct nohca_context, verbs.context);
}

/// The verbs_context as the loaded libibverbs has it. Only that may look into it.
static inline struct verbs_context* as_loaded(struct nohca_context* context) {
    return (void*)((char*)&context->verbs - nohca_context_growth());
}
