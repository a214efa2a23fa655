// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A host's DMA address space, and memory that is mapped into it.
#pragma once

#include <map>
#include <vector>

#include "basics.hpp"

namespace nohca::sim {

inline constexpr size_t page_size = 4096;

class DmaBuffer;

/// No address is used twice, so DMA to memory that was given back is always caught.
class DmaSpace : Pinned {
public:
    /// With `scatter`, memory is cut into short runs of pages, with and without gaps between them.
    DmaSpace(Random& random, bool scatter) : random_(random), scatter_(scatter) {}

    /// Board::map.
    Bytes reach(hw::DmaAddress address, size_t length, firmware::DmaDirection direction);

    /// The buffer whose bytes begin at a process's address, or null.
    DmaBuffer* buffer_at(u64 address) const;

    /// Whether a page of a process has any byte of a buffer.
    bool has_page(u64 address) const;

    u64 map(Bytes memory, u8 page_shift, bool writable);
    void unmap(u64 address, size_t length);

    size_t mapped_pages() const { return mapped_pages_; }
    u64 faults() const { return faults_; }
    /// A fault is a complaint, unless a test says that it provokes them.
    void expect_faults() { expects_faults_ = true; }

private:
    friend class DmaBuffer;

    struct Page {
        std::byte* memory;
        size_t contiguous; ///< bytes from here on; 0 if unmapped
        bool writable;
    };

    static constexpr u64 base = u64{1} << 40;

    [[gnu::cold, gnu::noinline]] Bytes fault(hw::DmaAddress address);

    Random& random_;
    bool scatter_;
    std::vector<Page> pages_;
    std::map<u64, DmaBuffer*> buffers_;
    size_t mapped_pages_ = 0;
    u64 faults_ = 0;
    bool expects_faults_ = false;
};

struct Placement {
    u32 offset = 0; ///< of the first byte in its page
    u8 page_shift = 12;
    bool contiguous = false;
    bool writable = true;
};

/// Zeroed, mapped memory. The rest of its first and last 4 KiB holds a pattern that must survive.
class DmaBuffer : Pinned {
public:
    DmaBuffer(DmaSpace& space, size_t length, const Placement& placement = {});
    ~DmaBuffer();

    Bytes bytes() const { return whole_.subspan(placement_.offset, length_); }
    std::byte* data() const { return bytes().data(); }
    u64 address() const { return reinterpret_cast<uintptr_t>(data()); }
    const Placement& placement() const { return placement_; }
    std::span<u64> pages() { return pages_; }

    /// Takes the memory from the adapter, as an IOMMU can.
    void unmap();

    u32 pins = 0; ///< by the driver

private:
    struct Run {
        u64 address;
        size_t length;
    };

    DmaSpace& space_;
    size_t length_;
    Placement placement_;
    Bytes whole_;
    std::vector<u64> pages_;
    std::vector<Run> runs_;
};

} // namespace nohca::sim
