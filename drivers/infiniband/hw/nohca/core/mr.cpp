// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checks a region, takes hold of its memory, and has the adapter make or change its key.
#include "mr.hpp"

namespace nohca::driver {
namespace {

using hw::Access;

// As in verbs.
constexpr u32 on_demand = 1U << 6;
constexpr u32 relaxed_ordering = 1U << 20;

bool is_on_demand(const Region& region) {
    return (region.access & on_demand) != 0;
}

/// It stands for the whole address space.
bool is_implicit(const Region& region) {
    return is_on_demand(region) && region.address == 0 && region.length == ~u64{0};
}

Result<Flags<Access>> check_region(const Device& device, const Region& region) {
    const Flags<Access> access = NOHCA_TRY(checked_access(region.access & ~on_demand));
    if (is_on_demand(region) && !(region.is_of_process() && nohca_can_mirror()))
        return fail(Errno::unsupported);
    // Whether a length of 0 will do is left to the pinning, as mlx5 and rxe leave it.
    if ((region.length > device.limits().max_region_size && !is_on_demand(region)) ||
        (is_implicit(region) && region.iova != 0) ||
        (region.length != 0 && region.iova + (region.length - 1) < region.iova))
        return fail(Errno::invalid);
    return access;
}

/// As in ib_core, the right to bind counts too: an MW may grant writes.
bool needs_writable_pages(Flags<Access> access) {
    return access.has_any({Access::local_write, Access::bind});
}

} // namespace

Result<> Mr::Memory::take(Device& device, const Region& region, Flags<Access> access) {
    const bool writable = needs_writable_pages(access);
    if (region.device_memory) {
        if (!access.has(Access::zero_based) ||
            !region.device_memory->covers(region.address, region.length))
            return fail(Errno::invalid);
        return {};
    }
    if (region.dmabuf)
        return pinned.pin_dmabuf(device, *region.dmabuf, region.address, region.length, writable);
    if (!is_on_demand(region))
        return pinned.pin(device, region.address, region.length, writable);
    paged = NOHCA_TRY(make<PagedMemory>(device));
    return paged->create(region.address, is_implicit(region) ? hw::max_paged_size : region.length,
                         writable);
}

Result<hw::CreateKey> Mr::Memory::describe(const Device& device, const Region& region,
                                           Flags<Access> access, PageList& pages) const {
    hw::Buffer buffer{};
    if (paged) {
        buffer = paged->buffer();
    } else if (region.length != 0) {
        NOHCA_TRY(region.device_memory ? pages.describe(region.device_memory->memory(),
                                                        region.address, region.length)
                                       : pinned.list(device, region.iova, pages));
        buffer = NOHCA_TRY(pages.buffer(region.length));
    }
    const bool is_virtual =
        region.is_of_process() && region.iova == region.address && !access.has(Access::zero_based);
    return hw::CreateKey{.memory = buffer,
                         .iova = region.iova,
                         .pd = region.pd,
                         .access = access,
                         .kind = hw::KeyKind::region,
                         .iova_is_virtual = is_virtual,
                         .relaxed_ordering = (region.access & relaxed_ordering) != 0,
                         .on_demand = paged != nullptr};
}

void Mr::join_pager() {
    if (!memory_.paged)
        return;
    in_pager_.memory = memory_.paged;
    in_pager_.key = key_;
    in_pager_.pd = region_.pd;
    in_pager_.iova = (region_.access & raw(Access::zero_based)) != 0 ? 0 : region_.iova;
    device_.pager().add(in_pager_);
}

Result<> Mr::create(const Region& region) {
    const Flags<Access> access = NOHCA_TRY(check_region(device_, region));
    NOHCA_TRY(memory_.take(device_, region, access));
    PageList pages(device_);
    key_ = NOHCA_TRY(device_.run(NOHCA_TRY(memory_.describe(device_, region, access, pages))));
    region_ = region;
    join_pager();
    return {};
}

Result<> Mr::modify(Flags<RegionChange> changes, const Region& wanted) {
    if (!region_.is_of_process())
        return fail(Errno::unsupported);
    const bool moves = changes.has(RegionChange::translation);
    Region region = moves ? wanted : region_;
    region.pd = changes.has(RegionChange::pd) ? wanted.pd : region_.pd;
    region.access = changes.has(RegionChange::access) ? wanted.access : region_.access;
    const Flags<Access> access = NOHCA_TRY(check_region(device_, region));

    // Pages that were taken for reading may be the zero page, or a file's.
    const bool writable =
        memory_.paged ? memory_.paged->allows(NOHCA_FETCH_WRITE) : memory_.pinned.writable();
    const bool is_new = moves || is_on_demand(region) != is_on_demand(region_) ||
                        (needs_writable_pages(access) && !writable);
    Memory other;
    if (is_new)
        NOHCA_TRY(other.take(device_, region, access));
    PageList pages(device_);
    const hw::CreateKey description =
        NOHCA_TRY((is_new ? other : memory_).describe(device_, region, access, pages));

    // So that no fault of the new memory is judged by the old.
    device_.pager().remove(in_pager_);
    const auto replaced = device_.run(hw::ReplaceRegion{.region = description, .key = key_});
    if (replaced)
        region_ = region;
    if (replaced && is_new) {
        memory_.pinned.swap(other.pinned);
        std::swap(memory_.paged, other.paged);
    }
    join_pager();
    NOHCA_TRY(replaced);
    return {};
}

} // namespace nohca::driver
