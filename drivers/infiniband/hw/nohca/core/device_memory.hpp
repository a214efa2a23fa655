// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Device memory: a buffer that belongs to no process, and that processes copy to and from.
//
// It is the host's RAM: with a BAR that a guest can map, QEMU would no longer post doorbell writes.
#pragma once

#include "device.hpp"

namespace nohca::driver {

class DeviceMemory : Pinned {
public:
    /// For all of a device's buffers together, each of which takes whole pages.
    static constexpr u32 capacity = 4 << 20;

    explicit DeviceMemory(Device& device) : device_(device) {}
    ~DeviceMemory() { device_.memory_quota().give_back(charged_); }

    Result<> create(u64 length, u32 log_alignment) {
        if (length == 0 || log_alignment > hw::min_page_shift)
            return fail(Errno::invalid);
        if (length > capacity)
            return fail(Errno::no_memory);
        const u32 size = align_up(static_cast<u32>(length), 1U << device_.page_shift());
        NOHCA_TRY(device_.memory_quota().take(size, capacity));
        charged_ = size;
        length_ = length;
        return memory_.allocate(device_.host(), size);
    }

    bool covers(u64 offset, u64 length) const {
        return offset <= length_ && length <= length_ - offset;
    }

    /// For a copy. Like a card's, it takes whole 32-bit words only.
    Result<std::byte*> bytes_at(u64 offset, u64 length) const {
        if (!covers(offset, length))
            return fail(Errno::fault);
        if ((offset | length) % sizeof(u32) != 0)
            return fail(Errno::invalid);
        return memory_.as() + offset;
    }

    const DmaMemory& memory() const { return memory_; }

private:
    Device& device_;
    DmaMemory memory_;
    u64 length_ = 0;
    u32 charged_ = 0;
};

} // namespace nohca::driver
