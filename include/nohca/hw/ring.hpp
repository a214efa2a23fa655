// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What all rings share: their shape, who owns an entry, and how host memory is described.
#pragma once

#include <nohca/base/shared.hpp>
#include <nohca/hw/names.hpp>

namespace nohca::hw {

/// A ring is a record of this size followed by its entries, all zeroed before it is handed over.
/// Indices run freely through 32 bits; the slot is the index modulo the depth.
inline constexpr u32 record_size = 256;

struct RingShape {
    le32 depth;  ///< a power of two; 0 for a QP's missing side, which takes no memory
    le32 stride; ///< bytes from one entry to the next

    constexpr u64 offset_of(u32 index) const {
        return record_size + u64{index & (depth - 1)} * stride;
    }

    /// A multiple of `record_size`, so that another ring can follow.
    constexpr u64 bytes() const {
        return depth == 0 ? 0 : align_up(record_size + u64{depth} * stride, record_size);
    }
};

/// The last byte of each entry that the adapter writes, stored after the rest. The entry at
/// `index` belongs to the host when its phase is `phase_of(index, depth)`. No lap has the phase of
/// zeroed memory, so a fresh ring is empty wherever its indices start.
enum class Phase : u8 { unwritten = 0, even = 1, odd = 2 };

constexpr Phase phase_of(u32 index, u32 depth) {
    return (index & depth) == 0 ? Phase::even : Phase::odd;
}

inline constexpr u8 min_page_shift = 12;
inline constexpr u8 max_page_shift = 30;

/// Host memory, as pages of one size. The adapter copies the list while it runs the command.
struct Buffer {
    Le<DmaAddress> pages; ///< the page itself if there is only one, else the first PageListBlock
    le64 length;
    le32 offset; ///< of the first byte in the first page; a multiple of `record_size` for rings
    u8 page_shift;
    std::array<u8, 3> reserved;

    constexpr u64 page_count() const { return divide_up(offset + length, u64{1} << page_shift); }
};
static_assert(sizeof(Buffer) == 24);

struct PageListBlock {
    static constexpr u32 capacity = 511;

    std::array<Le<DmaAddress>, capacity> pages;
    Le<DmaAddress> next;
};
static_assert(sizeof(PageListBlock) == 4096);

} // namespace nohca::hw
