// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// From an offset in an on-demand region to host memory.
#include "page_table.hpp"

namespace nohca::firmware {

bool Walks::begin() {
    if (count_ % 2 != 0)
        return true;
    const bool told = count();
    store_load_fence();
    return told;
}

bool Walks::count() {
    auto* word = map_object<Shared<u32>>(board_, word_, DmaDirection::write);
    if (word)
        word->store(++count_);
    return word != nullptr;
}

CommandResult<PageTable> PageTable::describe(const hw::Buffer& buffer) {
    if (!is_page_shift(buffer.page_shift) || buffer.offset >> buffer.page_shift != 0 ||
        buffer.length == 0 || buffer.length > hw::max_paged_size ||
        raw(buffer.pages.get()) % sizeof(hw::PageTable) != 0)
        return bad_argument(hw::Detail::buffer);
    PageTable table;
    table.top_ = buffer.pages;
    table.start_ = buffer.offset;
    table.shift_ = buffer.page_shift;
    table.levels_ = static_cast<u8>(hw::PageTable::levels_for(buffer.page_count()));
    return table;
}

PageWalk::Found PageWalk::descend(const PageTable& table, u64 page) {
    of_ = nullptr;
    if (!walks_.begin())
        return Found::unreachable;
    hw::DmaAddress next = table.top_;
    for (u32 level = table.levels_ - 1;; --level) {
        lowest_ = map_object<hw::PageTable>(board_, next, DmaDirection::read);
        if (!lowest_)
            return Found::unreachable;
        if (level == 0)
            break;
        const hw::PageEntry entry = lowest_->entries[hw::PageTable::index_of(page, level)].load();
        if ((raw(entry) & hw::page_present) == 0)
            return Found::absent;
        next = hw::address_in(entry);
    }
    of_ = &table;
    lowest_number_ = page / hw::PageTable::size;
    return Found::table;
}

std::optional<PageMap::Extent> PageWalk::extent(const PageTable& table, u64 offset, u64 length,
                                                DmaDirection direction) {
    const u64 page_size = u64{1} << table.shift_;
    const u64 at = table.start_ + offset;
    const u64 page = at >> table.shift_;
    if (of_ != &table || lowest_number_ != page / hw::PageTable::size) {
        const Found found = descend(table, page);
        if (found == Found::absent)
            return std::nullopt;
        if (found == Found::unreachable)
            return PageMap::Extent{unmapped_address, length};
    }

    const u64 needed =
        hw::page_present | (direction == DmaDirection::write ? hw::page_writable : 0);
    const auto usable = [&](u32 index) {
        const hw::PageEntry entry = lowest_->entries[index].load();
        return (raw(entry) & needed) == needed ? hw::address_in(entry) : unmapped_address;
    };
    u32 index = hw::PageTable::index_of(page, 0);
    const hw::DmaAddress first = usable(index);
    if (first == unmapped_address)
        return std::nullopt;
    const hw::DmaAddress address = first + (at & (page_size - 1));
    u64 run = page_size - (at & (page_size - 1));
    for (++index; run < length && index < hw::PageTable::size && usable(index) == address + run;
         ++index)
        run += page_size;
    return PageMap::Extent{address, std::min(run, length)};
}

} // namespace nohca::firmware
