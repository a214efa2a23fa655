// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a host's kernel is to on-demand paging: an address space, and a worker for page faults.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <set>

#include "dma.hpp"
#include "drivers/infiniband/hw/nohca/core/api.h"

namespace nohca::sim {
class Paging;
}

struct nohca_mirror {
    nohca_core_paged* paged;
    nohca::sim::Paging* owner;
};

namespace nohca::sim {

/// Every DmaBuffer is mapped in it. A page gets a new DMA address each time that it is brought in,
/// so an access after its invalidation is always caught.
class Paging : Pinned {
public:
    explicit Paging(DmaSpace& dma) : dma_(dma) {}

    /// As reclaim does: the bytes stay.
    void evict(ConstBytes memory);
    /// As munmap does, and mmap.
    void set_mapped(ConstBytes memory, bool mapped);

    bool has_work() const { return !faulted_qps.empty() && !holds_faults && !is_serving_; }
    void serve_faults(nohca_core* core);

    bool holds_faults = false;
    /// Runs after each fetch, where an invalidation can come between.
    std::function<void()> after_fetch;
    size_t mapped_pages = 0;

    // For the driver core's services.
    int fetch(u64 address, std::span<unsigned long> pages, nohca_fetch kind, unsigned long& stamp);
    std::deque<u32> faulted_qps;
    std::list<nohca_mirror> mirrors;
    unsigned long changes = 0;

private:
    DmaSpace& dma_;
    std::set<u64> holes_;
    bool is_serving_ = false;
};

} // namespace nohca::sim
