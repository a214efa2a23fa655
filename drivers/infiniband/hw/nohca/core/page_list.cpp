// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Builds the chain of blocks that lists a buffer's pages.
#include "page_list.hpp"

#include "device.hpp"

namespace nohca::driver {

using hw::PageListBlock;

Result<> PageList::reserve(u64 length, u32 offset, u8 page_shift) {
    if (page_shift < hw::min_page_shift || page_shift > hw::max_page_shift ||
        (device_.limits().page_sizes >> page_shift & 1) == 0 || offset >> page_shift != 0 ||
        length > device_.limits().max_region_size)
        return fail(Errno::invalid);

    buffer_ = {.length = length, .offset = offset, .page_shift = page_shift};
    reserved_ = buffer_.page_count();
    if (reserved_ <= 1)
        return {};

    blocks_ = NOHCA_TRY(Array<DmaMemory>::create(divide_up(reserved_, PageListBlock::capacity)));
    Le<hw::DmaAddress>* link = &buffer_.pages;
    for (DmaMemory& block : blocks_.items()) {
        NOHCA_TRY(block.allocate(device_.host(), sizeof(PageListBlock)));
        *link = hw::DmaAddress{block.address()};
        link = &block.as<PageListBlock>()->next;
    }
    return {};
}

void PageList::add(hw::DmaAddress page) {
    if (added_ == reserved_)
        return;
    if (reserved_ == 1) {
        buffer_.pages = page;
    } else {
        auto* block = blocks_[added_ / PageListBlock::capacity].as<PageListBlock>();
        block->pages[added_ % PageListBlock::capacity] = page;
    }
    ++added_;
}

Result<> PageList::describe(const DmaMemory& memory, u64 offset, u64 length) {
    const u64* scattered = memory.scattered_pages();
    const u8 shift = scattered ? device_.page_shift() : hw::min_page_shift;
    NOHCA_TRY(reserve(length, static_cast<u32>(offset & ((1U << shift) - 1)), shift));
    for (u64 page = offset >> shift; added_ < reserved_; ++page)
        add(hw::DmaAddress{scattered ? scattered[page] : memory.address() + (page << shift)});
    return {};
}

Result<hw::Buffer> PageList::buffer(u64 length) const {
    if (added_ != reserved_ || buffer_.length != length)
        return fail(Errno::invalid);
    return buffer_;
}

} // namespace nohca::driver
