// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Describes host memory to the adapter, for the length of one command.
#pragma once

#include <nohca/hw/ring.hpp>

#include "memory.hpp"

/// C's name for a PageList.
struct nohca_core_pages {};

namespace nohca::driver {

class Device;

class PageList : public nohca_core_pages, Pinned {
public:
    explicit PageList(const Device& device) : device_(device) {}

    /// Makes room for `length` bytes that start `offset` bytes into their first page.
    Result<> reserve(u64 length, u32 offset, u8 page_shift);

    /// Appends the next page. Pages beyond those reserved are ignored.
    void add(hw::DmaAddress page);

    /// Reserves and adds all of `memory`, or a part.
    Result<> describe(const DmaMemory& memory) { return describe(memory, 0, memory.size()); }
    Result<> describe(const DmaMemory& memory, u64 offset, u64 length);

    /// Fails unless every reserved page has been added, and they hold `length` bytes.
    Result<hw::Buffer> buffer(u64 length) const;

private:
    const Device& device_;
    Array<DmaMemory> blocks_;
    hw::Buffer buffer_{};
    u64 reserved_ = 0;
    u64 added_ = 0;
};

} // namespace nohca::driver
