// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A range of a process's memory that is paged on demand: the adapter's table follows the process's.
#pragma once

#include "page_tree.hpp"
#include "sync.hpp"

/// C's name for a PagedMemory.
struct nohca_core_paged {};

namespace nohca::driver {

class PagedMemory : public nohca_core_paged, Pinned {
public:
    /// All count pages.
    struct Statistics {
        u64 faults;
        u64 invalidations;
        u64 prefetches;
    };

    /// How far `bring_in` has come.
    struct Outcome {
        bool has_first_page;
        Result<> rest;
    };

    explicit PagedMemory(Device& device) : device_(device), tree_(device) {}
    ~PagedMemory();

    /// Once only. `address` is the calling process's.
    Result<> create(u64 address, u64 length, bool writable);
    hw::Buffer buffer() const;

    bool covers(u64 offset, u64 length) const {
        return length != 0 && offset < length_ && length <= length_ - offset;
    }
    bool allows(nohca_fetch fetch) const { return writable_ || fetch != NOHCA_FETCH_WRITE; }

    /// For bytes that it covers. It stops at the first page that cannot be had, and gives up with
    /// `again` if the address space keeps changing under it.
    Outcome bring_in(u64 offset, u64 length, nohca_fetch fetch, u64 Statistics::* counter);
    /// From `start` up to `end`, which are the process's addresses.
    void invalidate(u64 start, u64 end);

    Statistics statistics();

private:
    Result<> stock_up();
    Result<> fetch_once(u64 first, std::span<unsigned long> pages, nohca_fetch fetch,
                        u64 Statistics::* counter);
    u64 page_of(u64 address) const { return (address >> shift_) - (address_ >> shift_); }

    Device& device_;
    u64 address_ = 0;
    u64 length_ = 0;
    u8 shift_ = 0;
    bool writable_ = false;
    nohca_mirror* mirror_ = nullptr;

    Mutex lock_{NOHCA_LOCK_PAGES}; ///< guards the rest
    PageTree tree_;
    Statistics statistics_{};
};

} // namespace nohca::driver
