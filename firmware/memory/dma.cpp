// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading page lists, and copying from host memory.
#include "dma.hpp"

#include "firmware/base/limits.hpp"

namespace nohca::firmware {

bool fetch(Board& board, hw::DmaAddress address, Bytes copy) {
    while (!copy.empty()) {
        const Bytes piece = board.map(address, copy.size(), DmaDirection::read);
        if (piece.empty())
            return false;
        __builtin_memcpy(copy.data(), piece.data(), piece.size());
        address = address + piece.size();
        copy = copy.subspan(piece.size());
    }
    commit_to_copy();
    return true;
}

bool PageMap::describe(const hw::Buffer& buffer) {
    if (!is_page_shift(buffer.page_shift) || buffer.offset >> buffer.page_shift != 0 ||
        buffer.length > limits::region_size)
        return false;
    shift_ = buffer.page_shift;
    start_ = buffer.offset;
    length_ = buffer.length;
    return true;
}

bool PageMap::fetch_pages(Board& board, hw::DmaAddress list, u64 first, u64 count) {
    const auto pages = pages_.items().subspan(first, count);
    return firmware::fetch(board, list, std::as_writable_bytes(pages)) &&
           std::ranges::all_of(pages, [](hw::DmaAddress page) {
               return raw(page) % (1U << hw::min_page_shift) == 0;
           });
}

CommandResult<PageMap> PageMap::load(Board& board, Heap heap, const hw::Buffer& buffer) {
    PageMap map;
    if (buffer.length == 0)
        return map;
    if (!map.describe(buffer) || raw(buffer.pages.get()) % sizeof(hw::PageListBlock) != 0)
        return bad_argument(hw::Detail::buffer);

    const u64 count = buffer.page_count();
    map.pages_ = NOHCA_TRY(Array<Le<hw::DmaAddress>>::create(count, heap));
    if (count == 1)
        map.pages_[0] = buffer.pages;
    else
        NOHCA_TRY(map.fetch_list(board, buffer.pages, count));
    if (!map.is_reachable(board))
        return refuse(hw::Status::no_resources, hw::Detail::unreachable);
    return map;
}

/// The host may have mapped more than the board can hold. Only now can it be told.
bool PageMap::is_reachable(Board& board) const {
    for (u64 offset = 0; offset != length_;) {
        Extent run = extent(offset, length_ - offset);
        offset += run.length;
        while (run.length != 0) {
            const size_t mapped = board.map(run.address, run.length, DmaDirection::read).size();
            if (mapped == 0)
                return false;
            run = {run.address + mapped, run.length - mapped};
        }
    }
    return true;
}

CommandResult<> PageMap::fetch_list(Board& board, hw::DmaAddress first_block, u64 count) {
    Le<hw::DmaAddress> block = first_block;
    for (u64 done = 0; done < count; done += hw::PageListBlock::capacity) {
        const hw::DmaAddress at = block;
        const u64 here = std::min<u64>(count - done, hw::PageListBlock::capacity);
        const bool more = done + here < count;
        if (!fetch_pages(board, at, done, here) ||
            (more &&
             !firmware::fetch(board, at + offsetof(hw::PageListBlock, next), bytes_of(block))))
            return refuse(hw::Status::no_resources, hw::Detail::unreachable);
    }
    return {};
}

CommandResult<PageMap> PageMap::with_room(Heap heap, u32 pages) {
    PageMap map;
    map.pages_ = NOHCA_TRY(Array<Le<hw::DmaAddress>>::create(pages, heap));
    return map;
}

bool PageMap::refill(Board& board, const hw::FastRegisterSegment& segment, u64 first_address) {
    if (!is_page_shift(segment.page_shift) || segment.page_count > pages_.size())
        return false;
    const hw::Buffer buffer{
        .length = segment.length,
        .offset = static_cast<u32>(first_address & ((u64{1} << segment.page_shift) - 1)),
        .page_shift = segment.page_shift,
    };
    return describe(buffer) && (length_ == 0 || buffer.page_count() <= segment.page_count) &&
           fetch_pages(board, segment.pages, 0, segment.page_count);
}

bool PageMap::fetch(Board& board, u64 offset, Bytes copy) const {
    while (!copy.empty()) {
        const Extent run = extent(offset, copy.size());
        if (!firmware::fetch(board, run.address, copy.first(run.length)))
            return false;
        offset += run.length;
        copy = copy.subspan(run.length);
    }
    return true;
}

} // namespace nohca::firmware
