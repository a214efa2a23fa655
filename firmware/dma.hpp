// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Host memory: page lists, and the pieces that a range of it comes in.
#pragma once

#include "memory.hpp"

namespace nohca::firmware {

/// A naturally aligned object in host memory, or nullptr if it is out of reach.
template <class T>
T* map_object(Board& board, hw::DmaAddress address, DmaDirection direction) {
    const Bytes bytes = board.map(address, sizeof(T), direction);
    return bytes.size() == sizeof(T) ? reinterpret_cast<T*>(bytes.data()) : nullptr;
}

/// Copies from host memory. The host may change the original at any time, so only the copy is ever
/// checked or used.
bool fetch(Board& board, hw::DmaAddress address, Bytes copy);

/// Keeps the compiler from reading host memory again in place of a copy just made.
inline void commit_to_copy() {
    asm volatile("" ::: "memory");
}

/// A range of bytes, and the pages that it lies in.
class PageMap {
public:
    struct Extent {
        hw::DmaAddress address;
        u64 length;
    };

    /// Copies the page list that a command describes.
    static Outcome<PageMap> load(Board& board, const hw::Buffer& buffer);

    /// An empty map with room for `refill`.
    static Outcome<PageMap> with_room(Board& board, u32 pages);
    bool refill(Board& board, const hw::FastRegisterSegment& segment, u64 first_address);

    u64 length() const { return length_; }

    hw::DmaAddress address_of(u64 offset) const {
        const u64 at = start_ + offset;
        return pages_[at >> shift_].get() + (at & (page_size() - 1));
    }

    bool in_one_page(u64 offset, u64 length) const {
        return ((start_ + offset) & (page_size() - 1)) + length <= page_size();
    }

    /// The contiguous start of a range that lies within the map. Neighbouring pages are merged.
    Extent extent(u64 offset, u64 length) const {
        const hw::DmaAddress address = address_of(offset);
        u64 run = page_size() - ((start_ + offset) & (page_size() - 1));
        while (run < length && address_of(offset + run) == address + run)
            run += page_size();
        return {address, std::min(run, length)};
    }

    bool fetch(Board& board, u64 offset, Bytes copy) const;

private:
    u64 page_size() const { return u64{1} << shift_; }
    bool describe(const hw::Buffer& buffer);
    bool fetch_pages(Board& board, hw::DmaAddress list, u64 first, u64 count);

    Array<Le<hw::DmaAddress>> pages_;
    u64 length_ = 0;
    u32 start_ = 0;
    u8 shift_ = hw::min_page_shift;
};

/// Fills a run that is not empty. Its last byte is stored after all others, and with its whole
/// word if that is aligned.
void fill_last(Bytes target, GatherReader& source);
void fill_last(Bytes target, const std::byte* source);

/// One burst's worth of host memory, mapped.
class Pieces {
public:
    /// A part of an indirect key that is mapped only as it is written. An empty piece stands for
    /// it.
    struct Deferred {
        u64 offset;
        u32 length;
        u32 key_number;
    };

    void clear() { count_ = deferred_count_ = copied_ = 0; }
    u32 count() const { return count_; }
    void truncate(u32 count) { count_ = count; }
    std::span<const Deferred> deferred() const { return {deferred_.data(), deferred_count_}; }
    Gather gather() const { return {pieces_.data(), count_}; }

    bool append(Board& board, PageMap::Extent extent, DmaDirection direction) {
        while (extent.length != 0) {
            const Bytes piece = board.map(extent.address, extent.length, direction);
            if (piece.empty() || !add(piece)) [[unlikely]]
                return false;
            extent = {extent.address + piece.size(), extent.length - piece.size()};
        }
        return true;
    }

    /// For an indirect key, whose pieces can be any number: fails before others could run short.
    bool append_spare(Bytes piece) { return count_ < spare && add(piece); }

    /// Appends the next `length` bytes of `buffer`, for the caller to fill.
    std::byte* append_copy(Bytes buffer, u32 length) {
        if (length > buffer.size() - copied_ || !add(buffer.subspan(copied_, length)))
            return nullptr;
        return &buffer[std::exchange(copied_, copied_ + length)];
    }

    bool defer(const Deferred& part) {
        if (deferred_count_ == deferred_.size() || !add({}))
            return false;
        deferred_[deferred_count_++] = part;
        return true;
    }

    /// Copies as many bytes as the pieces hold. None may be deferred.
    void fill_from(GatherReader& source) const;

private:
    static constexpr u32 spare = 64;

    bool add(Bytes piece) {
        if (count_ == pieces_.size())
            return false;
        pieces_[count_++] = piece;
        return true;
    }

    // Each SGE can start and end with a part of a page.
    std::array<Bytes, (max_burst_bytes >> hw::min_page_shift) + 2 * hw::max_sges + spare> pieces_;
    std::array<Deferred, hw::max_sges> deferred_;
    u32 count_ = 0;
    u32 deferred_count_ = 0;
    u32 copied_ = 0;
};

} // namespace nohca::firmware
