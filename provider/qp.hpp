// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair of the process, and what its two ways of posting share.
#pragma once

#include "cq.hpp"
#include "srq.hpp"

namespace nohca::provider {

/// The state between ibv_wr_start and ibv_wr_complete, whose functions cannot return an error.
struct Batch {
    queues::Draft draft;
    int error;          ///< the first
    bool drafting;      ///< `draft` is this batch's latest request, and nothing has failed
    bool lacks_address; ///< it is a datagram that has no destination yet
};

struct Qp : nohca_qp_base, Object {
    /// Any of the objects may be missing.
    struct Parts {
        ibv_pd* pd;
        ibv_cq* send_cq;
        ibv_cq* receive_cq;
        ibv_srq* srq;
        bool signal_all;
    };

    /// The process's half: rings that have joined their CQs, for the kernel to make a QP of.
    static Result<std::unique_ptr<Qp>> prepare(Context& device, const Parts& parts,
                                               const queues::QpLayout& layout,
                                               nohcadv_resource_type type = NOHCADV_RESOURCE_QP);

    Qp(Context& device, const Parts& parts, const queues::QpLayout& layout, Pages memory,
       Array<queues::Shadow> notes);

    static Qp& from(ibv_qp_ex* qp) {
        return *static_cast<Qp*>(reinterpret_cast<nohca_qp_base*>(qp));
    }
    static Qp& from(ibv_qp* qp) { return from(reinterpret_cast<ibv_qp_ex*>(qp)); }

    /// Fills in the ibv_wr_* functions.
    void enable_batches(bool checked);

    [[gnu::always_inline]] void begin_post(queues::WorkQueue<Host>& queue) const {
        if (locked)
            queue.lock();
    }

    /// `cq` is the CQ of `queue`. It always unlocks: that store is cheaper than a test.
    [[gnu::always_inline]] void end_post(queues::WorkQueue<Host>& queue, ibv_cq* const& cq) const {
        const bool posted = queue.commit();
        queue.unlock();
        if (alive.load() == 0 && posted) [[unlikely]]
            Cq::from(cq).announce_flush();
    }

    /// Tells the adapter why a post has failed, and returns the error. The request has `sges`.
    [[gnu::cold, gnu::noinline]] int refuse_post(hw::Action post, int error, queues::Sges sges = {},
                                                 bool is_inline = false);

    Use<Pd> domain;
    Use<Srq> srq;
    Pages rings;
    Array<queues::Shadow> shadows;
    const Shared<u32>& alive;
    bool locked;
    std::atomic<bool> was_full = false;
    ibv_qp_cap reported{};
    u32 rate_limit = 0; ///< the kernel's answer to a query has no room for it
    Batch batch{};
    queues::QueuePair<Host> pair;
};

static_assert(IBV_SEND_FENCE == raw(hw::SendFlag::fence) &&
              IBV_SEND_SIGNALED == raw(hw::SendFlag::signalled) &&
              IBV_SEND_SOLICITED == raw(hw::SendFlag::solicited) &&
              IBV_SEND_IP_CSUM == raw(hw::SendFlag::checksum));

inline ConstBytes headers_at(const void* start, size_t length) {
    return {static_cast<const std::byte*>(start), length};
}

inline Flags<hw::SendFlag> send_flags(unsigned flags) {
    return Flags<hw::SendFlag>::from_bits(static_cast<u8>(flags));
}

inline hw::AddressVector path_of(const ibv_ah* ah) {
    return std::bit_cast<hw::AddressVector>(reinterpret_cast<const nohca_ah*>(ah)->made);
}

/// Fills in a bind. Only the low byte of `rkey` counts: the rest is the window's own.
Result<> draft_bind(queues::Draft& draft, const ibv_mw* window, ibv_mw_type type, u32 rkey,
                    const ibv_mw_bind_info& info);

} // namespace nohca::provider
