// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Describes host memory to the adapter, for the length of one command.
#pragma once

#include <nohca/hw/ring.hpp>

#include "memory.hpp"

namespace nohca::driver {

class Device;

class PageList : Pinned {
public:
    explicit PageList(Device& device) : device_(device) {}

    /// Makes room for `length` bytes that start `offset` bytes into their first page.
    Result<> reserve(u64 length, u32 offset, u8 page_shift);

    /// Appends the next page. Pages beyond those reserved are ignored.
    void add(hw::DmaAddress page);

    /// Reserves and adds all of `memory`.
    Result<> describe(const DmaMemory& memory);

    /// Fails unless every reserved page has been added.
    Result<hw::Buffer> buffer() const;

private:
    Device& device_;
    Array<DmaMemory> blocks_;
    hw::Buffer buffer_{};
    u64 reserved_ = 0;
    u64 added_ = 0;
};

} // namespace nohca::driver
