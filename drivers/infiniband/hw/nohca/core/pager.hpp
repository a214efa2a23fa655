// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Page faults and prefetches, which name their on-demand MR by its key.
#pragma once

#include <nohca/queues/work_ring.hpp>

#include "paged_memory.hpp"

namespace nohca::driver {

class Pager : Pinned {
public:
    /// What the pager knows of an MR.
    struct Entry : Link<Entry> {
        PagedMemory* memory = nullptr;
        hw::Key key{};
        hw::PdNum pd{};
        u64 iova = 0;
        u32 users = 0;
        Signal unused;
    };

    explicit Pager(Device& device) : device_(device) {}

    void add(Entry& entry);
    /// Returns once nothing here uses it. It need not have been added.
    void remove(Entry& entry);

    /// Answers the adapter's event. May sleep for as long as a page takes, and outlive the QP.
    void serve_fault(hw::QpNum qp);
    /// Only with `must_succeed` is it an error that a page cannot be had.
    Result<> prefetch(hw::PdNum pd, nohca_fetch fetch, queues::Sges ranges, bool must_succeed);
    std::optional<PagedMemory::Statistics> statistics(hw::Key key);

private:
    class Use;

    List<Entry>& bucket(hw::Key key) { return buckets_[(raw(key) >> 8) % buckets_.size()]; }
    bool can_serve(const hw::PageFault& fault);

    Device& device_;
    SpinLock lock_{NOHCA_LOCK_PAGER};
    std::array<List<Entry>, 256> buckets_;
};

} // namespace nohca::driver
