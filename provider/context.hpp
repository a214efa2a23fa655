// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An open device: its limits, its status page and its doorbell.
#pragma once

#include "backoff.hpp"
#include "courtesy.hpp"
#include "diagnostics.hpp"
#include "memory.hpp"
#include "shuffle.hpp"

namespace nohca::provider {

struct Context : Object {
    Context(ibv_context* context, const nohca_ib_alloc_ucontext_resp& answer, Pages status,
            Pages doorbell, Array<queues::Owner> owner_table);

    static Context& from(ibv_context* context) {
        return *static_cast<Context*>(nohca_context_state(context));
    }

    const nohca_ib_status& status() const {
        return *static_cast<const nohca_ib_status*>(status_page.data());
    }

    /// Rings are rounded up, and a program usually hears of that. Under the checker it does not, so
    /// that one which goes by what it hears is not blamed.
    u32 depth_to_report(u32 asked, u32 of_ring) const {
        return is_checked || shuffle ? std::min(asked, of_ring) : of_ring;
    }

    Pages status_page;
    Pages doorbell_page;
    Array<queues::Owner> owners;
    queues::Context<Host> shared;
    queues::CompletionQueue<Host> no_cq; ///< for a QP's missing side; nothing ever completes here
    /// These two exclude each other: polling would copy a payload to another process's address.
    std::atomic<bool> has_payload_cqs = false;
    std::atomic<bool> has_imported_regions = false;
    bool has_ethernet;
    hw::Limits limits; ///< only those that sizing reads
    BackoffKind default_backoff = BackoffKind::courteous;
    Courtesy::Pace pace = Courtesy::beside_adapter;
    Diagnostics diagnostics;
    const bool is_checked = nohca_check_is_on();
    std::optional<Shuffle> shuffle;
};

} // namespace nohca::provider
