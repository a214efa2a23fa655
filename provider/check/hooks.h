// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the provider tells the checker, as far as its C needs it. With the checker off, each is as
// good as nothing. Documentation/checker.md has the rules.
#pragma once

#include <stdbool.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

enum nohca_kind {
    NOHCA_PD,
    NOHCA_TD,
    NOHCA_XRCD,
    NOHCA_MR,
    NOHCA_MW,
    NOHCA_AH,
    NOHCA_CQ,
    NOHCA_SRQ,
    NOHCA_QP,
    NOHCA_WQ,
    NOHCA_TABLE,
    NOHCA_FLOW,
    NOHCA_DM,
};

bool nohca_check_is_on(void);

/// Returns `object`, which may be null.
void* nohca_check_made(struct ibv_context* context, enum nohca_kind kind, void* object);
/// After a registration or a re-registration. `iova` is the address by which SGEs name `start`.
void nohca_check_registered(struct ibv_mr* mr, void* start, size_t length, uint64_t iova);
/// Whether the program has destroyed the object, which may be null. It then sets errno to EINVAL.
bool nohca_check_is_gone(const void* object);
/// Frees the memory of an object. The checker keeps it for a while, to know it if it comes again.
void nohca_check_free(void* object);

// The program has fetched an event.
void nohca_check_cq_event(struct ibv_cq* cq);
void nohca_check_async_event(struct ibv_context* context, struct ibv_async_event* event);

#ifdef __cplusplus
}
#endif
