// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Walking the host's page table of an on-demand region. hw/paging.hpp has the protocol.
#pragma once

#include <nohca/hw/paging.hpp>

#include "dma.hpp"

namespace nohca::firmware {

/// Tells the host while the adapter may hold translations: ControlBlock::walks.
class Walks : Pinned {
public:
    /// Around each call into the firmware. One that it makes into itself is part of the same round.
    class Round : Pinned {
    public:
        explicit Round(Walks& walks) : walks_(walks) { ++walks_.depth_; }
        ~Round() {
            if (--walks_.depth_ == 0 && walks_.count_ % 2 != 0) [[unlikely]]
                walks_.count();
        }

    private:
        Walks& walks_;
    };

    Walks(Board& board, hw::DmaAddress word) : board_(board), word_(word) {}

    /// False if the host cannot be told.
    bool begin();

private:
    [[gnu::noinline]] bool count();

    Board& board_;
    hw::DmaAddress word_;
    u32 count_ = 0;
    u32 depth_ = 0;
};

/// Where a region's table is. A pinned region has none.
class PageTable {
public:
    static CommandResult<PageTable> describe(const hw::Buffer& buffer);

    explicit operator bool() const { return levels_ != 0; }

private:
    friend class PageWalk;

    hw::DmaAddress top_{};
    u32 start_ = 0; ///< of the first byte in its page
    u8 shift_ = 0;
    u8 levels_ = 0;
};

/// Translations within one round. It remembers the lowest table that it has used.
class PageWalk {
public:
    PageWalk(Board& board, Walks& walks) : board_(board), walks_(walks) {}

    /// The contiguous start of a range within the region, or nothing if its first page is absent or
    /// lacks the right. A table that is out of reach gives `unmapped_address`.
    std::optional<PageMap::Extent> extent(const PageTable& table, u64 offset, u64 length,
                                          DmaDirection direction);

private:
    enum class Found : u8 { table, absent, unreachable };

    Found descend(const PageTable& table, u64 page);

    Board& board_;
    Walks& walks_;
    const PageTable* of_ = nullptr;
    const hw::PageTable* lowest_ = nullptr;
    u64 lowest_number_ = 0;
};

} // namespace nohca::firmware
