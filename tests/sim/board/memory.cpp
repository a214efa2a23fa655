// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registers memory through the driver core.
#include "memory.hpp"

#include "world.hpp"

namespace nohca::sim {

Region::Region(Process& process, size_t length, const RegionOptions& options)
    : process_(process), memory_(process.host().dma(), length,
                                 {.offset = options.offset,
                                  .page_shift = options.page_shift,
                                  .writable = options.access.has(hw::Access::local_write)}) {
    const u64 address = memory_.address();
    region_ = {.address = address,
               .length = length + options.beyond,
               .iova = options.iova.value_or(options.page_shift == 12 ? address : options.offset),
               .pd = process.pd(),
               .access = options.access.bits() | u32{options.relaxed_ordering} << 20 |
                         u32{options.on_demand} << 6};
    if (options.on_demand)
        memory_.unmap();
    const nohca_region all{.length = ~u64{0}, .pd = region_.pd, .access = region_.access};
    u32 key = 0;
    check(nohca_core_mr_create(process.core(), options.implicit ? &all : &region_, &core_, &key));
    key_ = hw::Key{key};
}

Region::~Region() {
    if (core_ && nohca_core_mr_destroy(core_) != 0)
        complain("a region was destroyed while a window was bound to it");
}

std::vector<std::byte> Region::contents(size_t offset, size_t length) const {
    const Bytes part = bytes().subspan(offset, length);
    return {part.begin(), part.end()};
}

Region& Region::randomize() {
    process_.host().world().random().fill(bytes());
    return *this;
}

void Region::reregister(Flags<hw::Access> access) {
    constexpr u32 only_access = 1 << 2;
    nohca_region changed{.access = access.bits()};
    check(nohca_core_mr_modify(core_, only_access, &changed));
}

void Region::deregister() {
    check(nohca_core_mr_destroy(core_));
    core_ = nullptr;
    memory_.unmap();
}

FastRegion::FastRegion(Process& process, u32 max_pages) {
    check(nohca_core_fast_region_create(process.core(), process.pd(), max_pages, &region_, &key_));
}

void FastRegion::load(std::span<const u64> pages) {
    nohca_core_fast_region_clear(region_);
    for (const u64 page : pages)
        check(nohca_core_fast_region_add(region_, page));
}

} // namespace nohca::sim
