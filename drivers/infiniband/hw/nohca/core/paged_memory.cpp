// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Brings pages in without a lock, and enters them only if no invalidation has come between.
#include "paged_memory.hpp"

#include "device.hpp"

namespace nohca::driver {

PagedMemory::~PagedMemory() {
    if (!mirror_)
        return;
    // First, while the mirror still keeps the pages from being freed.
    invalidate(address_, address_ + length_);
    nohca_mirror_destroy(mirror_);
}

Result<> PagedMemory::create(u64 address, u64 length, bool writable) {
    shift_ = device_.page_shift();
    const u64 page_size = u64{1} << shift_;
    const u64 start = address & -page_size;
    if (length == 0 || length > hw::max_paged_size - (address - start) ||
        address > -page_size - length)
        return fail(Errno::invalid);
    address_ = address;
    length_ = length;
    writable_ = writable;
    const u64 pages = page_of(address + length - 1) + 1;
    NOHCA_TRY(tree_.create(pages));
    return checked(nohca_mirror_create(device_.host(), start, pages << shift_, this, &mirror_));
}

hw::Buffer PagedMemory::buffer() const {
    return {.pages = tree_.address(),
            .length = length_,
            .offset = static_cast<u32>(address_ & ((u64{1} << shift_) - 1)),
            .page_shift = shift_};
}

Result<> PagedMemory::stock_up() {
    for (PageTree::Node* made = nullptr;;) {
        PageTree::Node* surplus = nullptr;
        {
            const Guard guard(lock_);
            if (made)
                tree_.add_spare(*made);
            surplus = tree_.take_surplus();
            if (!surplus && !tree_.lacks_spares())
                return {};
        }
        made = surplus ? nullptr : NOHCA_TRY(tree_.make_node());
        unmake(surplus);
    }
}

Result<> PagedMemory::fetch_once(u64 first, std::span<unsigned long> pages, nohca_fetch fetch,
                                 u64 Statistics::* counter) {
    NOHCA_TRY(stock_up());
    unsigned long stamp = 0;
    NOHCA_TRY(
        checked(nohca_mirror_fetch(mirror_, ((address_ >> shift_) + first) << shift_,
                                   static_cast<u32>(pages.size()), fetch, pages.data(), &stamp)));
    for (unsigned long& page : pages)
        page &= writable_ ? ~0UL : ~NOHCA_PAGE_WRITABLE;

    const Guard guard(lock_);
    if (nohca_mirror_is_stale(mirror_, stamp) || tree_.lacks_spares())
        return fail(Errno::again);
    statistics_.*counter += NOHCA_TRY(tree_.enter(first, pages));
    return {};
}

PagedMemory::Outcome PagedMemory::bring_in(u64 offset, u64 length, nohca_fetch fetch,
                                           u64 Statistics::* counter) {
    constexpr u32 table_size = hw::PageTable::size;
    constexpr u32 most_tries = 1024;
    const u64 first = page_of(address_ + offset);
    const u64 end = page_of(address_ + offset + length - 1) + 1;
    auto pages = Array<unsigned long>::create(std::min<u64>(end - first, table_size));
    if (!pages)
        return {false, fail(pages.error())};

    size_t most = table_size;
    u32 tries = 0;
    for (u64 next = first; next != end;) {
        const auto count = static_cast<size_t>(
            std::min<u64>({most, end - next, table_size - hw::PageTable::index_of(next, 0)}));
        const Result<> fetched = fetch_once(next, pages->items().first(count), fetch, counter);
        if (fetched) {
            next += count;
            tries = 0;
        } else if (fetched.error() == Errno::fault && count > 1) {
            most = count / 2;
        } else if (fetched.error() != Errno::again || ++tries == most_tries) {
            return {next != first, fetched};
        }
    }
    return {true, {}};
}

void PagedMemory::invalidate(u64 start, u64 end) {
    // What the mirror follows is rounded out to whole pages.
    const u64 first = std::max(start >> shift_, address_ >> shift_);
    const u64 last = std::min((end - 1) >> shift_, (address_ + length_ - 1) >> shift_);
    const Guard guard(lock_);
    if (start < end && first <= last)
        statistics_.invalidations +=
            tree_.take_back(page_of(first << shift_), page_of(last << shift_));
}

PagedMemory::Statistics PagedMemory::statistics() {
    const Guard guard(lock_);
    return statistics_;
}

} // namespace nohca::driver
