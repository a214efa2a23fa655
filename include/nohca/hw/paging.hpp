// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On-demand paging: the page table of a region, page faults, and taking a page back.
//
// The host keeps the table, and the adapter walks it at each access. Where a page is absent, the QP
// waits and raises EventType::page_fault. The host reads the fault, fills the entries, and answers.
//
// Taking a page back needs no command, so it works under memory reclaim and with a stopped adapter:
//
//     host                                 adapter, before its first walk of a round
//     clear the entry's `present`          store ControlBlock::walks + 1, which is odd
//     store_load_fence()                   store_load_fence()
//     load walks; if odd, await a change   walk and copy; at the round's end, store walks + 1
//
// Either the walk sees the cleared entry, or the host sees the round and waits for its end. The
// adapter keeps no translation from one round to the next.
#pragma once

#include <nohca/hw/commands.hpp>

namespace nohca::hw {

/// All that five levels reach with the smallest pages. An implicit region is this long.
inline constexpr u64 max_paged_size = u64{1} << 57;

/// The DMA address of a page, or of a table one level down, with two flags in its low bits.
enum class PageEntry : u64 { none = 0 };

inline constexpr u64 page_present = 1;
inline constexpr u64 page_writable = 2; ///< it counts only at the lowest level

constexpr DmaAddress address_in(PageEntry entry) {
    return DmaAddress{raw(entry) >> min_page_shift << min_page_shift};
}

/// One node of a radix tree over the region's pages, of which the first is number 0.
struct PageTable {
    static constexpr u32 bits = 9;
    static constexpr u32 size = 1U << bits;

    /// The fewest that reach so many pages.
    static constexpr u32 levels_for(u64 pages) {
        return pages <= size ? 1 : divide_up<u32>(std::bit_width(pages - 1), bits);
    }

    /// Level 0 holds the pages.
    static constexpr u32 index_of(u64 page, u32 level) { return page >> level * bits & (size - 1); }

    std::array<Shared<PageEntry>, size> entries;
};
static_assert(sizeof(PageTable) == 4096);

/// Bytes of an on-demand region that a QP waits for. The first lies in an absent page.
struct PageFault {
    le64 offset; ///< from the region's first byte
    le32 length; ///< 0 if the QP waits for nothing
    le32 ahead;  ///< the message goes on for so many bytes, which the host may as well bring in
    Le<Key> key;
    u8 writes;
    std::array<u8, 3> reserved;
};

// A fault may outlive its QP, so neither command is refused for the lack of one.

struct QueryPageFault {
    using Traits = CommandTraits<Opcode::query_page_fault, PageFault>;
    Le<QpNum> qp;
};

/// Lets the QP try again. With `failed`, the request that meets this page once more ends in error.
struct ResumeQp {
    using Traits = CommandTraits<Opcode::resume_qp>;
    PageFault fault;
    Le<QpNum> qp;
    le32 failed;
};

} // namespace nohca::hw
