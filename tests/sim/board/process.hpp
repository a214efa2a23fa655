// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated program or kernel client: a context, a PD, and the objects that it has made.
#pragma once

#include <list>

#include "queues.hpp"

namespace nohca::sim {

inline constexpr u32 test_pid = 7;

/// Verbs throw Error when they are refused. Objects last until `destroy`, or the world's end.
class Process : Pinned {
public:
    /// With no user, it is a client in the kernel.
    Process(Host& host, std::optional<u32> user);
    ~Process();

    Region& create_region(size_t length, const RegionOptions& options = {}) {
        return regions_.emplace_back(*this, length, options);
    }

    BareKey& create_window(u32 type, u32 max_ranges = 0);
    BareKey& create_dma_key();
    BareKey& create_indirect_key(u32 max_ranges) { return create_window(2, max_ranges); }
    FastRegion& create_fast_region(u32 pages) { return fast_regions_.emplace_back(*this, pages); }
    Cq& create_cq(const CqOptions& options = {}) { return cqs_.emplace_back(*this, options); }
    /// An XRC domain is a kernel client's PD, and that client makes the domain's receive QPs.
    Srq& create_srq(u32 requests, u32 sges = 4, const SrqKind& kind = {}) {
        return srqs_.emplace_back(*this, requests, sges, kind);
    }
    Qp& create_qp(const QpOptions& options = {}) { return qps_.emplace_back(*this, options); }

    /// Returns its number.
    u32 create_rule(const Qp& qp, const nohca_rule& rule);
    void destroy_rule(u32 number);

    void destroy(Region& region) { erase(regions_, region); }
    void destroy(BareKey& key) { erase(keys_, key); }
    void destroy(FastRegion& region) { erase(fast_regions_, region); }
    void destroy(Cq& cq) { erase(cqs_, cq); }
    void destroy(Srq& srq) { erase(srqs_, srq); }
    void destroy(Qp& qp) { erase(qps_, qp); }

    Host& host() const { return host_; }
    nohca_core* core() const;
    bool is_kernel() const { return !context_; }
    nohca_core_context* core_context() const { return context_.get(); }
    u32 context() const {
        return context_ ? nohca_core_context_number(context_.get()) : NOHCA_KERNEL_CONTEXT;
    }
    u32 pd() const { return pd_; }

    // For its queues.
    queues::Context<QueueHost>& queue_context() { return *queue_context_; }
    std::unique_ptr<DmaBuffer> make_ring(size_t bytes);

private:
    template <class T>
    static void erase(std::list<T>& objects, T& object) {
        objects.remove_if([&](const T& candidate) { return &candidate == &object; });
    }

    Host& host_;
    std::unique_ptr<nohca_core_context, void (*)(nohca_core_context*)> context_{
        nullptr, nohca_core_context_destroy};
    u32 pd_ = 0;
    std::unique_ptr<queues::Owner, void (*)(void*)> owners_{nullptr, std::free};
    std::optional<queues::Context<QueueHost>> queue_context_;
    std::list<Region> regions_;
    std::list<BareKey> keys_;
    std::list<FastRegion> fast_regions_;
    std::list<Cq> cqs_;
    std::list<Srq> srqs_;
    std::list<Qp> qps_;
    std::list<u32> rules_;
};

struct Pair {
    Qp& client;
    Qp& server;
};

/// Two new QPs, connected and in RTS. `options` is for both, so it names no CQ or SRQ.
Pair connect(Process& client, Process& server, const Link& link = {},
             const QpOptions& options = {});

} // namespace nohca::sim
