// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver core's mirrors, in the simulator.
#include "world.hpp"

namespace nohca::sim {

void Paging::evict(ConstBytes memory) {
    const auto start = std::bit_cast<u64>(memory.data());
    ++changes;
    World::current().is_reclaiming = true;
    for (const nohca_mirror& mirror : mirrors)
        nohca_core_invalidate(mirror.paged, start, start + memory.size());
    World::current().is_reclaiming = false;
}

void Paging::set_mapped(ConstBytes memory, bool mapped) {
    evict(memory);
    const auto start = std::bit_cast<u64>(memory.data());
    for (u64 page = start & -page_size; page < start + memory.size(); page += page_size) {
        if (mapped)
            holes_.erase(page);
        else
            holes_.insert(page);
    }
}

void Paging::serve_faults(nohca_core* core) {
    if (!has_work())
        return;
    const u32 qp = faulted_qps.front();
    faulted_qps.pop_front();
    is_serving_ = true;
    nohca_core_serve_page_fault(core, qp);
    is_serving_ = false;
}

int Paging::fetch(u64 address, std::span<unsigned long> pages, nohca_fetch kind,
                  unsigned long& stamp) {
    stamp = changes;
    for (unsigned long& page : pages) {
        const bool exists = dma_.has_page(address) && !holes_.contains(address);
        if (!exists && kind != NOHCA_FETCH_RESIDENT)
            return -EFAULT;
        page = exists ? address | NOHCA_PAGE_PRESENT |
                            (kind == NOHCA_FETCH_WRITE ? NOHCA_PAGE_WRITABLE : 0)
                      : 0;
        address += page_size;
    }
    if (after_fetch)
        after_fetch();
    return 0;
}

} // namespace nohca::sim

using namespace nohca;
using sim::page_size;

bool nohca_can_mirror() {
    return true;
}

int nohca_mirror_create(nohca_host* host, u64, u64, nohca_core_paged* paged,
                        nohca_mirror** mirror) {
    if (!sim::World::current().allocation_succeeds())
        return -ENOMEM;
    sim::Paging& paging = static_cast<sim::Host*>(host)->paging;
    *mirror = &paging.mirrors.emplace_back(paged, &paging);
    return 0;
}

void nohca_mirror_destroy(nohca_mirror* mirror) {
    mirror->owner->mirrors.remove_if([&](const nohca_mirror& each) { return &each == mirror; });
}

int nohca_mirror_fetch(nohca_mirror* mirror, u64 address, u32 count, nohca_fetch fetch,
                       unsigned long* pages, unsigned long* stamp) {
    return mirror->owner->fetch(address, {pages, count}, fetch, *stamp);
}

bool nohca_mirror_is_stale(nohca_mirror* mirror, unsigned long stamp) {
    return mirror->owner->changes != stamp;
}

bool nohca_map_page(nohca_host* host, unsigned long page, u64* address) {
    auto& self = *static_cast<sim::Host*>(host);
    *address = self.dma().map({std::bit_cast<std::byte*>(page & -page_size), page_size}, 12, true);
    ++self.paging.mapped_pages;
    return true;
}

void nohca_unmap_page(nohca_host* host, unsigned long, u64 address) {
    auto& self = *static_cast<sim::Host*>(host);
    self.dma().unmap(address, page_size);
    --self.paging.mapped_pages;
}
