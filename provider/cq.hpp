// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue of the process.
#pragma once

#include "context.hpp"

namespace nohca::provider {

/// What is settled when a CQ is made, and so costs nothing when it is polled.
struct PollVariant {
    bool locked = true;
    u32 entry_size = hw::small_entry;
    BackoffKind backoff = BackoffKind::courteous;
    bool checked = false;

    constexpr bool operator==(const PollVariant&) const = default;
};

struct Cq : ibv_cq_ex, Object {
    Cq(Context& owner, Pd* parent, Pages memory, hw::RingShape ring_shape, Flags<hw::CqFlag> flags,
       u32 backoff_ns)
        : ibv_cq_ex{}, queue(owner.shared, memory.data(), ring_shape, flags), backoff(backoff_ns),
          device(owner), domain(parent), ring(std::move(memory)), shape(ring_shape) {}

    static Cq& from(ibv_cq_ex* cq) { return *static_cast<Cq*>(cq); }
    static Cq& from(ibv_cq* cq) { return from(reinterpret_cast<ibv_cq_ex*>(cq)); }

    /// Fills in every function that polls or reads a completion.
    void poll_as(PollVariant variant);

    /// For a ring that the program has taken over.
    void refuse_polls();

    /// A dead device raises no event for the flushes that polling makes. This does, if asked for.
    [[gnu::cold]] void announce_flush();

    queues::CompletionQueue<Host> queue;
    int (*poll)(Cq& cq, int most, ibv_wc* wc) = nullptr; ///< null for the default variant
    Polled current{};                                    ///< between start_poll and end_poll
    Backoff backoff;
    Context& device;
    Use<Pd> domain;
    Pages ring;
    hw::RingShape shape;
    u32 number = 0;
    bool huge_pages = false;
};

} // namespace nohca::provider
