// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: MRs, paging, device memory and keys.
#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;

namespace {

Region region_from(const nohca_region& region) {
    return {.pd = hw::PdNum{region.pd},
            .address = region.address,
            .iova = region.iova,
            .length = region.length,
            .access = region.access,
            .device_memory = region.dm,
            .dmabuf = region.dmabuf ? std::optional(*region.dmabuf) : std::nullopt};
}

} // namespace

int nohca_core_pages_reserve(nohca_core_pages* pages, u64 length, u32 offset, u8 page_shift) {
    return to_c(static_cast<PageList*>(pages)->reserve(length, offset, page_shift));
}

void nohca_core_pages_add(nohca_core_pages* pages, u64 address) {
    static_cast<PageList*>(pages)->add(hw::DmaAddress{address});
}

int nohca_core_mr_create(nohca_core* core, const nohca_region* region, nohca_core_mr** mr,
                         u32* key) {
    const int error =
        create_for_c(mr, [&](Mr& made) { return to_c(made.create(region_from(*region))); }, *core);
    if (error == 0)
        *key = raw((*mr)->key());
    return error;
}

int nohca_core_mr_modify(nohca_core_mr* mr, u32 changes, nohca_region* region) {
    const Result<> result =
        mr->modify(Flags<RegionChange>::from_bits(changes), region_from(*region));
    region->length = mr->region().length;
    region->iova = mr->region().iova;
    return to_c(result);
}

int nohca_core_mr_destroy(nohca_core_mr* mr) {
    const Result<> result = mr->deregister();
    if (result)
        unmake(mr);
    return to_c(result);
}

void nohca_core_invalidate(nohca_core_paged* paged, u64 start, u64 end) {
    static_cast<PagedMemory*>(paged)->invalidate(start, end);
}

void nohca_core_serve_page_fault(nohca_core* core, u32 qp) {
    core->pager().serve_fault(hw::QpNum{qp});
}

/// It is done at once, also where verbs would let it be put off.
int nohca_core_advise(nohca_core* core, u32 pd, u32 advice, u32 flags, const nohca_sge* ranges,
                      u32 count) {
    constexpr u32 flush = 1;
    if (advice > NOHCA_FETCH_RESIDENT || !nohca_can_mirror())
        return -raw(Errno::unsupported);
    if ((flags & ~flush) != 0)
        return -raw(Errno::invalid);
    return to_c(core->pager().prefetch(hw::PdNum{pd}, static_cast<nohca_fetch>(advice),
                                       sges_from(ranges, count), flags == flush));
}

bool nohca_core_paging_counts(nohca_core* core, u32 key, nohca_paging_counts* counts) {
    const auto found = core->pager().statistics(hw::Key{key});
    if (found)
        *counts = {found->faults, found->invalidations, found->prefetches};
    return found.has_value();
}

int nohca_core_dm_create(nohca_core* core, u64 length, u32 log_alignment, nohca_core_dm** dm) {
    return create_for_c(
        dm, [&](DeviceMemory& made) { return to_c(made.create(length, log_alignment)); }, *core);
}

void nohca_core_dm_destroy(nohca_core_dm* dm) {
    unmake(dm);
}

int nohca_core_dm_locate(nohca_core_dm* dm, const nohca_ib_dm_copy* copy, void** bytes) {
    if (copy->reserved != 0 || copy->to_device > 1)
        return -raw(Errno::unsupported);
    return to_c(dm->bytes_at(copy->offset, copy->length),
                [&](std::byte* found) { *bytes = found; });
}

int nohca_core_create_dma_key(nohca_core* core, u32 pd, u32 access, u32* key) {
    return to_c(create_dma_key(*core, hw::PdNum{pd}, access), key);
}

int nohca_core_create_window(nohca_core* core, u32 pd, u32 type, const nohca_ib_alloc_mw* request,
                             u32* key) {
    return to_c(create_window(*core, hw::PdNum{pd}, type, *request), key);
}

int nohca_core_destroy_key(nohca_core* core, u32 key) {
    return to_c(destroy_key(*core, hw::Key{key}));
}

int nohca_core_fast_region_create(nohca_core* core, u32 pd, u32 max_pages,
                                  nohca_core_fast_region** region, u32* key) {
    const int error = create_for_c(
        region, [&](FastRegion& made) { return to_c(made.create(hw::PdNum{pd}, max_pages)); },
        *core);
    if (error == 0)
        *key = raw((*region)->key());
    return error;
}

void nohca_core_fast_region_clear(nohca_core_fast_region* region) {
    region->clear();
}

int nohca_core_fast_region_add(nohca_core_fast_region* region, u64 page) {
    return to_c(region->add(hw::DmaAddress{page}));
}

void nohca_core_fast_region_destroy(nohca_core_fast_region* region) {
    unmake(region);
}
