// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Protection domains, thread domains, and the parent domains that join the two.
#pragma once

#include "object.hpp"

namespace nohca::provider {

struct Td : ibv_td, Object {
    explicit Td(ibv_context* owner) : ibv_td{owner} {}

    std::atomic<u32> users = 0;
};

/// With an `inner` PD this is a parent domain, and has that PD's handle.
struct Pd : ibv_pd, Object {
    Pd(Pd* inner_pd, Td* td) : ibv_pd{}, inner(inner_pd), thread(td) {}

    static Pd* from(ibv_pd* pd) { return static_cast<Pd*>(pd); }

    /// The program has promised to use this domain's queues from one thread at a time.
    bool single_threaded() const { return thread.get() != nullptr; }

    Use<Pd> inner;
    Use<Td> thread;
    std::atomic<u32> users = 0;
    decltype(ibv_parent_domain_init_attr::alloc) alloc = nullptr;
    decltype(ibv_parent_domain_init_attr::free) free = nullptr;
    void* alloc_context = nullptr;
};

} // namespace nohca::provider
