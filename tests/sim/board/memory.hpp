// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The memory verbs of a simulated process: regions, windows, the DMA key and fast registration.
#pragma once

#include <nohca/queues/work_ring.hpp>

#include "dma.hpp"
#include "drivers/infiniband/hw/nohca/core/api.h"

namespace nohca::sim {

class Process;

using queues::Sge;

inline constexpr Flags<hw::Access> full_access = hw::known_access.without(hw::Access::zero_based);

struct Remote {
    u64 address;
    hw::Key key;
};

struct RegionOptions {
    Flags<hw::Access> access = full_access;
    u32 offset = 0; ///< of the first byte in its page
    u8 page_shift = 12;
    std::optional<u64> iova; ///< by default its own address, where the page size allows that
    bool relaxed_ordering = false;
    bool on_demand = false;
    /// With `on_demand`: the MR is so much longer than its memory. With `implicit`, it is all there
    /// is.
    u64 beyond = 0;
    bool implicit = false;
};

/// Registered memory, zeroed at first. Its pages are read-only unless it has local write access.
class Region : Pinned {
public:
    Region(Process& process, size_t length, const RegionOptions& options);
    ~Region();

    Bytes bytes() const { return memory_.bytes(); }
    /// A copy, to compare.
    std::vector<std::byte> contents(size_t offset = 0, size_t length = std::dynamic_extent) const;
    /// With the world's random bytes.
    Region& randomize();

    Process& process() const { return process_; }
    hw::Key key() const { return key_; }
    u64 iova() const { return region_.iova; }
    Sge sge(size_t offset, u32 length) const { return {iova() + offset, length, raw(key_)}; }
    Sge sge() const { return sge(0, static_cast<u32>(bytes().size())); }
    Remote at(size_t offset = 0) const { return {iova() + offset, key_}; }
    nohca_core_mr* core() const { return core_; }
    DmaBuffer& memory() { return memory_; }

    /// Both leave the bytes in place, so that a test can see that the old key touches nothing.
    void reregister(Flags<hw::Access> access);
    void deregister();

private:
    Process& process_;
    DmaBuffer memory_;
    nohca_region region_;
    hw::Key key_{};
    nohca_core_mr* core_ = nullptr;
};

/// A key without memory of its own: a window, or the DMA key.
class BareKey : Pinned {
public:
    BareKey(nohca_core* core, u32 key) : core_(core), key_{key} {}
    ~BareKey() { nohca_core_destroy_key(core_, raw(key_)); }

    hw::Key key() const { return key_; }

private:
    nohca_core* core_;
    hw::Key key_;
};

class FastRegion : Pinned {
public:
    FastRegion(Process& process, u32 max_pages);
    ~FastRegion() { nohca_core_fast_region_destroy(region_); }

    hw::Key key() const { return hw::Key{key_}; }
    /// Sets the pages for the next registration.
    void load(std::span<const u64> pages);
    const nohca_core_fast_region* core() const { return region_; }

private:
    nohca_core_fast_region* region_ = nullptr;
    u32 key_ = 0;
};

/// The same slot with another tag, for a bind or a fast registration.
constexpr hw::Key next_key(hw::Key key) {
    return hw::Key{(raw(key) & ~0xffU) | ((raw(key) + 1) & 0xffU)};
}

} // namespace nohca::sim
