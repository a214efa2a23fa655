// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Host memory, and the page lists that describe it.
#pragma once

#include "firmware/base/heap.hpp"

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

constexpr bool is_page_shift(u8 shift) {
    return shift >= hw::min_page_shift && shift <= hw::max_page_shift;
}

/// A range of bytes, and the pages that it lies in. Any other offset gives `unmapped_address`.
class PageMap {
public:
    struct Extent {
        hw::DmaAddress address;
        u64 length;
    };

    /// Copies the page list that a command describes.
    static CommandResult<PageMap> load(Board& board, Heap heap, const hw::Buffer& buffer);

    /// An empty map with room for `refill`.
    static CommandResult<PageMap> with_room(Heap heap, u32 pages);
    bool refill(Board& board, const hw::FastRegisterSegment& segment, u64 first_address);

    u64 length() const { return length_; }

    hw::DmaAddress address_of(u64 offset) const {
        const u64 at = start_ + offset;
        const auto* page = pages_.find(at >> shift_);
        if (!page || offset >= length_) [[unlikely]]
            return unmapped_address;
        return page->get() + (at & (page_size() - 1));
    }

    bool in_one_page(u64 offset, u64 length) const {
        return ((start_ + offset) & (page_size() - 1)) + length <= page_size() &&
               offset + length <= length_;
    }

    u64 rest_of_page(u64 offset) const {
        return page_size() - ((start_ + offset) & (page_size() - 1));
    }

    /// The contiguous start of a range. Neighbouring pages are merged.
    Extent extent(u64 offset, u64 length) const {
        const hw::DmaAddress address = address_of(offset);
        if (address == unmapped_address || length > length_ - offset) [[unlikely]]
            return {unmapped_address, length};
        u64 run = rest_of_page(offset);
        while (run < length && address_of(offset + run) == address + run)
            run += page_size();
        return {address, std::min(run, length)};
    }

    bool fetch(Board& board, u64 offset, Bytes copy) const;

private:
    u64 page_size() const { return u64{1} << shift_; }
    bool describe(const hw::Buffer& buffer);
    bool is_reachable(Board& board) const;
    CommandResult<> fetch_list(Board& board, hw::DmaAddress first_block, u64 count);
    bool fetch_pages(Board& board, hw::DmaAddress list, u64 first, u64 count);

    Array<Le<hw::DmaAddress>> pages_;
    u64 length_ = 0;
    u32 start_ = 0;
    u8 shift_ = hw::min_page_shift;
};

} // namespace nohca::firmware
