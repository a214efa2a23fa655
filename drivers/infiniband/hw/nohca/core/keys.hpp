// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory keys: regions, the DMA key, windows, indirect keys and fast registration.
#pragma once

#include <nohca/hw/work.hpp>

#include "device.hpp"
#include "page_list.hpp"

namespace nohca::driver {

struct Region {
    hw::PdNum pd;
    u64 iova;
    u64 length;
    u32 access;           ///< verbs bits
    bool iova_is_virtual; ///< the owner's own address of the memory is `iova`
};

/// Says what `create_region` would, before any page is pinned for it.
Result<> check_region(const Device& device, const Region& region);

Result<hw::Key> create_region(Device& device, const Region& region, const PageList& pages);
Result<hw::Key> create_dma_key(Device& device, hw::PdNum pd, u32 access);
Result<hw::Key> create_window(Device& device, hw::PdNum pd, u32 type);
Result<hw::Key> create_indirect_key(Device& device, hw::PdNum pd, u32 max_ranges);

/// Fails only with `busy`, for a region that has windows bound to it.
Result<> destroy_key(Device& device, hw::Key key);

/// The key stays, since peers hold it. A failure leaves the region as it was.
Result<hw::Key> replace_region(Device& device, hw::Key old, const Region& region,
                               const PageList& pages);

/// A key that work requests fill, and the page list that they point the adapter to.
class FastRegion : Pinned {
public:
    explicit FastRegion(Device& device) : device_(device) {}
    ~FastRegion();

    Result<> create(hw::PdNum pd, u32 max_pages);
    hw::Key key() const { return *key_; }

    void clear() { count_ = 0; }
    Result<> add(hw::DmaAddress page);

    hw::DmaAddress list_address() const { return hw::DmaAddress{list_.address()}; }
    u32 page_count() const { return count_; }

private:
    Device& device_;
    std::optional<hw::Key> key_;
    DmaMemory list_;
    u32 capacity_ = 0;
    u32 count_ = 0;
};

} // namespace nohca::driver
