// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The vfio-user messages that this server knows. They are in the host's byte order.
#pragma once

#include <array>

#include <nohca/base/types.hpp>

namespace nohca::vfio {

enum class Command : u16 {
    version = 1,
    dma_map = 2,
    dma_unmap = 3,
    device_info = 4,
    region_info = 5,
    irq_info = 7,
    set_irqs = 8,
    region_read = 9,
    region_write = 10,
    device_reset = 13,
    region_write_multi = 15,
};

struct Header {
    static constexpr u32 type_mask = 0xf;
    static constexpr u32 reply = 0x1;
    static constexpr u32 no_reply = 0x10;
    static constexpr u32 failed = 0x20;

    u16 id;
    Command command;
    u32 size; ///< with this header
    u32 flags;
    u32 error;
};

/// JSON capabilities follow, and a zero byte.
struct Version {
    u16 major;
    u16 minor;
};

// `size` is VFIO's argsz, and the values of `flags` are those of <linux/vfio.h>.

struct DmaMap {
    u32 size;
    u32 flags;
    u64 file_offset;
    u64 address;
    u64 length;
};

struct DmaUnmap {
    u32 size;
    u32 flags;
    u64 address;
    u64 length;
};

struct DeviceInfo {
    u32 size;
    u32 flags;
    u32 regions;
    u32 irqs;
};

struct RegionInfo {
    u32 size;
    u32 flags;
    u32 index;
    u32 capability_offset;
    u64 length;
    u64 file_offset;
};

struct IrqInfo {
    u32 size;
    u32 flags;
    u32 index;
    u32 count;
};

struct SetIrqs {
    u32 size;
    u32 flags;
    u32 index;
    u32 start;
    u32 count;
};

/// The data follows, in a write and in the reply to a read.
struct RegionAccess {
    u64 offset;
    u32 region;
    u32 count;
};

/// Command::region_write_multi carries a 64-bit count, and that many of these.
struct ShortWrite {
    RegionAccess access;
    std::array<std::byte, 8> data;
};

// This server's limits.
inline constexpr u32 max_transfer = 4096;
inline constexpr u32 max_message = 8192;
inline constexpr u32 max_descriptors = 16;

} // namespace nohca::vfio
