// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registers memory through the driver core.
#include "memory.hpp"

#include "world.hpp"

namespace nohca::sim {

PinnedPages::PinnedPages(nohca_core* core, DmaBuffer& buffer) {
    check(nohca_core_pages_create(core, buffer.bytes().size(), buffer.placement().offset,
                                  buffer.placement().page_shift, &pages_));
    for (const u64 page : buffer.pages())
        nohca_core_pages_add(pages_, page);
}

Region::Region(Process& process, size_t length, const RegionOptions& options)
    : process_(process), memory_(process.host().dma(), length,
                                 {.offset = options.offset,
                                  .page_shift = options.page_shift,
                                  .writable = options.access.has(hw::Access::local_write)}) {
    const auto address = reinterpret_cast<uintptr_t>(memory_.data());
    const u64 iova = options.iova.value_or(options.page_shift == 12 ? address : options.offset);
    region_ = {.iova = iova,
               .length = length,
               .pd = process.pd(),
               .access = options.access.bits(),
               .iova_is_virtual = iova == address && !process.is_kernel()};
    check(nohca_core_check_region(process.core(), &region_));
    const PinnedPages pages(process.core(), memory_);
    u32 key = 0;
    check(nohca_core_create_region(process.core(), &region_, pages.get(), &key));
    key_ = hw::Key{key};
}

Region::~Region() {
    if (registered_ && nohca_core_destroy_key(process_.core(), raw(key_)) != 0)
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
    nohca_region changed = region_;
    changed.access = access.bits();
    const PinnedPages pages(process_.core(), memory_);
    u32 key = raw(key_);
    check(nohca_core_replace_region(process_.core(), &changed, pages.get(), &key));
    region_ = changed;
    key_ = hw::Key{key};
}

void Region::deregister() {
    check(nohca_core_destroy_key(process_.core(), raw(key_)));
    registered_ = false;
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
