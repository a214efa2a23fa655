// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// This firmware's limits, beyond those of the WQE formats. QueryDevice reports them.
#pragma once

#include <nohca/hw/registers.hpp>

namespace nohca::firmware::limits {

inline constexpr u32 contexts = hw::doorbell_bar_size >> 12;
inline constexpr u32 pds = 1U << 16;
inline constexpr u32 keys = 1U << 20;
inline constexpr u32 cqs = 1U << 17;
inline constexpr u32 qps = 1U << 16;
inline constexpr u32 srqs = 1U << 16;
inline constexpr u64 region_size = u64{1} << 40;
inline constexpr u32 reads = 128;
inline constexpr u32 fast_pages = 512;
inline constexpr u32 gids = 256; ///< all that a verbs GID index can name
inline constexpr u32 groups = 256;
inline constexpr u32 group_members = 64;
inline constexpr u32 event_depth = 1U << 20;
inline constexpr u32 interface_mtu = 9216;
inline constexpr u32 frame = interface_mtu + 18; ///< with its Ethernet header and a VLAN tag
inline constexpr u32 rules = 1024;

/// The payload of a burst. Each costs as much as copying 32 KiB, so a QP that has the port to
/// itself sends larger ones than its fair share.
inline constexpr u32 burst_bytes = 512 * 1024;
inline constexpr u32 packet_bytes = 4096;

/// The shortest QP timeout, about 4 ms: software cannot promise an answer sooner.
inline constexpr u8 ack_delay = 10;

inline constexpr u64 firmware_version = u64{0} << 32 | 1 << 16 | 0;

} // namespace nohca::firmware::limits
