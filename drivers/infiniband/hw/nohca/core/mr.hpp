// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A process's memory region: its memory, and its key.
#pragma once

#include "device_memory.hpp"
#include "keys.hpp"
#include "pinned_memory.hpp"

namespace nohca::driver {

struct Region {
    hw::PdNum pd;
    u64 address; ///< the process's own, or an offset into one of the last two
    u64 iova;
    u64 length;
    u32 access; ///< verbs bits
    const DeviceMemory* device_memory;
    std::optional<int> dmabuf;

    bool is_of_process() const { return !device_memory && !dmabuf; }
};

/// With the values of the verbs interface.
enum class RegionChange : u32 { translation = 1 << 0, pd = 1 << 1, access = 1 << 2 };

class Mr : Pinned {
public:
    explicit Mr(Device& device) : device_(device) {}
    ~Mr() { device_.pager().remove(in_pager_); }

    Result<> create(const Region& region);
    /// The key stays, since peers hold it. A failure leaves the MR as it was.
    Result<> modify(Flags<RegionChange> changes, const Region& wanted);
    /// Has to succeed before the destructor lets the pages go. See destroy_key.
    Result<> deregister() { return destroy_key(device_, key_); }

    hw::Key key() const { return key_; }
    const Region& region() const { return region_; }

private:
    /// One of the two, or for device memory neither.
    struct Memory : Pinned {
        ~Memory() { unmake(paged); }

        Result<> take(Device& device, const Region& region, Flags<hw::Access> access);
        Result<hw::CreateKey> describe(const Device& device, const Region& region,
                                       Flags<hw::Access> access, PageList& pages) const;

        PinnedMemory pinned;
        PagedMemory* paged = nullptr;
    };

    void join_pager();

    Device& device_;
    Region region_{};
    Memory memory_;
    Pager::Entry in_pager_;
    hw::Key key_{};
};

} // namespace nohca::driver
