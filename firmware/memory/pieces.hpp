// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The host memory of one burst, mapped, and filling it in the order that programs rely on.
#pragma once

#include <nohca/hw/paging.hpp>

#include "dma.hpp"
#include "firmware/base/limits.hpp"

namespace nohca::firmware {

/// Fills a run that is not empty. Its last byte is stored after all others, and with its whole
/// word if that is aligned.
void fill_last(Bytes target, GatherReader& source);
void fill_last(Bytes target, const std::byte* source);

/// Its capacity bounds the work of one burst: an indirect key can make a piece of each byte. What
/// does not fit is left for the next burst.
class Pieces {
public:
    void clear() { count_ = length_ = 0; }
    bool full() const { return count_ == pieces_.size(); }
    u32 count() const { return count_; }
    u32 length() const { return length_; }
    Gather gather() const { return {pieces_.data(), count_}; }

    /// Does nothing once it is full.
    void append(Bytes piece) {
        if (full()) [[unlikely]]
            return;
        pieces_[count_++] = piece;
        length_ += static_cast<u32>(piece.size());
    }

    /// Appends as much of the extent as there is room for. False if the board cannot reach it.
    bool append(Board& board, PageMap::Extent extent, DmaDirection direction) {
        while (extent.length != 0 && !full()) {
            const Bytes piece = board.map(extent.address, extent.length, direction);
            if (piece.empty()) [[unlikely]]
                return false;
            append(piece);
            extent = {extent.address + piece.size(), extent.length - piece.size()};
        }
        return true;
    }

    /// For a burst of which only a part has fitted: drops what is not a whole packet, and returns
    /// how many packets remain. That is at least one.
    [[gnu::cold]] u32 keep_whole_packets(u32 mtu);

    /// Copies `length()` bytes. Programs poll the end of a message, so the last one is stored last.
    void fill_from(GatherReader& source) const;

    /// After Cause::page_absent. It is kept out of the error, since it names the region under a
    /// window or an indirect key, which is not for a peer to know.
    hw::PageFault missing;

private:
    std::array<Bytes, limits::packet_bytes> pieces_;
    u32 count_ = 0;
    u32 length_ = 0;
};

} // namespace nohca::firmware
