// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Work queues: their doorbell record, and the WQEs of send and receive requests.
#pragma once

#include <algorithm>

#include <nohca/hw/qp.hpp>
#include <nohca/hw/ring.hpp>

namespace nohca::hw {

/// Written by the adapter: whether a post needs a wake-up.
///
///     host                             adapter, going to sleep
///     store producer                   store attention = a new even value
///     store_load_fence()               store_load_fence()
///     load attention, wake if needed   load producer, stay awake if it moved
///
/// One of the two loads sees the other side's store, so no post is overlooked.
enum class Attention : u32 {
    unannounced = 0, ///< a new ring: wake on every post
    awake = 1,
    // An even value other than 0: asleep, wake once for this value.
    /// The adapter shares a CPU with the host, and will look within milliseconds. A host that has
    /// more to post may put off its wake-up, and one wake-up then serves all such queues.
    lazy = 3,
};

constexpr bool needs_wake(Attention now, Attention last_woken) {
    return now == Attention::unannounced || (raw(now) % 2 == 0 && now != last_woken);
}

/// The record of a send queue, a receive queue or an SRQ. An SRQ never needs a wake-up.
struct WorkRecord {
    alignas(128) Shared<u32> producer;        ///< host: requests posted so far
    alignas(128) Shared<Attention> attention; ///< adapter
};
static_assert(sizeof(WorkRecord) == record_size);

// The most that these formats can carry. An adapter's own limits may be lower.
inline constexpr u32 max_work_depth = 32768;
inline constexpr u32 max_sges = 32;
inline constexpr u32 max_inline = 512;
inline constexpr u32 max_message = 1U << 31;

/// Laid out like the verbs interface's own. A length of 0 means no bytes, and the key is ignored.
struct Sge {
    le64 address;
    le32 length;
    Le<Key> key;
};
static_assert(sizeof(Sge) == 16);

/// Up to `send_invalidate`, the values are those of libibverbs.
enum class SendOpcode : u8 {
    write = 0,
    write_immediate = 1,
    send = 2,
    send_immediate = 3,
    read = 4,
    compare_swap = 5,
    fetch_add = 6,
    local_invalidate = 7,
    bind_window = 8,
    send_invalidate = 9,
    fast_register = 10,
    flush = 11,
    atomic_write = 12,
    make_key = 13,
    segment = 14, ///< a TCP frame that the adapter cuts into several
    tag_add = 15,
    tag_delete = 16,
    tag_sync = 17,
};

/// The values are those of the verbs interface.
enum class SendFlag : u8 {
    fence = 1 << 0,
    signalled = 1 << 1, ///< the host sets it on every request of a QP that signals all
    solicited = 1 << 2,
    inline_data = 1 << 3,
    checksum = 1 << 4, ///< a frame's IPv4, TCP and UDP checksums are filled in
};

/// Immediate data travels as four bytes that nobody reorders.
using Immediate = std::array<u8, 4>;

/// A send WQE is this header, then the segment that `segment_size` names, then either
/// `sge_count` SGEs or `inline_length` bytes.
struct SendHeader {
    SendOpcode opcode;
    Flags<SendFlag> flags;
    u8 sge_count;
    u8 reserved0;
    le32 inline_length;
    Immediate immediate;
    Le<Key> key;  ///< the R_Key to use or invalidate; the new key of a bind or a registration
    le64 address; ///< remote address; first address of a bind or a registration
    Le<QpNum> remote_qp; ///< datagrams; on an XRC send QP, the number of the peer's SRQ
    le32 qkey;           ///< datagrams; with the top bit set, the QP's own is used
};
static_assert(sizeof(SendHeader) == 32);

/// An atomic write has its eight bytes in `swap_or_add`, and no SGE.
struct AtomicSegment {
    le64 swap_or_add;
    le64 compare;
};

/// Completes once the peer's earlier writes to a range are visible to all its CPUs. It has no SGE.
struct FlushSegment {
    static constexpr u8 global = 1; ///< the only placement that is served; 2 would be persistent

    le32 length;
    u8 placement;
    u8 whole_region; ///< 1: the range is all of the key's region
    std::array<u8, 10> reserved;
};

/// The header's key names the window by its slot. Length 0 unbinds a window of type 1.
struct BindSegment {
    le64 length;
    Le<Key> region;
    Le<Flags<Access>> access;
    u8 window_type; ///< 1 or 2: what the poster takes the window for
    u8 reserved;
};

/// The first byte lies in the first page at the header's address modulo the page size.
struct FastRegisterSegment {
    le64 length;
    Le<DmaAddress> pages; ///< `page_count` page addresses in a row, read when the request runs
    le32 page_count;
    Le<Flags<Access>> access;
    u8 page_shift;
    u8 reserved;
};

/// Makes the header's key, from address 0 on, stand for the SGEs that follow, one after the other
/// and `repeats` times over. If that is more than once, an le32 for each SGE follows those: the
/// bytes that it skips from one time to the next. The keys under it are looked up at every use.
struct MakeKeySegment {
    le32 repeats;
    Le<Flags<Access>> access;
    std::array<u8, 10> reserved;
};

constexpr u32 ranges_size(u32 count, u32 repeats) {
    return count * (sizeof(Sge) + (repeats > 1 ? sizeof(le32) : 0));
}

// An indirect key counts as a level, and all the ranges under it count together.
inline constexpr u32 max_key_levels = 3;
inline constexpr u32 max_key_ranges = 256;

/// The header's `inline_length` bytes follow, padded to the size of an SGE, and then the SGEs.
/// Together they are one frame of TCP over IP, whose lengths and checksums need not be set.
struct SegmentationSegment {
    le32 max_payload; ///< TCP's MSS
    std::array<u8, 12> reserved;
};

inline constexpr u32 max_segmented = 65536; ///< bytes in the SGEs
inline constexpr u32 max_segment_header = 144;

/// For a QP of type `tag_list`. An addition has up to one SGE.
///
/// A message that found no tag may be on its way to the host while the host adds one that it would
/// have matched. So a new tag matches nothing until the host has counted all unexpected messages.
struct TagSegment {
    le64 tag; ///< matches a message whose tag, under `mask`, is this
    le64 mask;
    le32 unexpected; ///< with `syncs`: how many such messages the host has dealt with
    le16 handle;     ///< the host's name for the entry; it comes back as the completion's `index`
    u8 syncs;
    std::array<u8, 9> reserved;
};

/// Bytes between the header and the data. On a datagram QP they hold an AddressVector.
constexpr u32 segment_size(QpType type, SendOpcode opcode) {
    if (is_datagram(type))
        return sizeof(AddressVector);
    switch (opcode) {
    case SendOpcode::compare_swap:
    case SendOpcode::fetch_add:
    case SendOpcode::atomic_write:
        return sizeof(AtomicSegment);
    case SendOpcode::flush:
        return sizeof(FlushSegment);
    case SendOpcode::bind_window:
        return sizeof(BindSegment);
    case SendOpcode::fast_register:
        return sizeof(FastRegisterSegment);
    case SendOpcode::make_key:
        return sizeof(MakeKeySegment);
    case SendOpcode::segment:
        return sizeof(SegmentationSegment);
    case SendOpcode::tag_add:
    case SendOpcode::tag_delete:
    case SendOpcode::tag_sync:
        return sizeof(TagSegment);
    default:
        return 0;
    }
}

constexpr bool is_atomic(SendOpcode opcode) {
    return opcode == SendOpcode::compare_swap || opcode == SendOpcode::fetch_add;
}

/// Whether the request is answered like a read of no bytes.
constexpr bool is_placement(SendOpcode opcode) {
    return opcode == SendOpcode::flush || opcode == SendOpcode::atomic_write;
}

/// Whether the request has a response of its own, whose data goes to its SGEs. It counts as a read.
constexpr bool fetches(SendOpcode opcode) {
    return opcode == SendOpcode::read || is_atomic(opcode) || is_placement(opcode);
}

constexpr bool changes_tags(SendOpcode opcode) {
    return opcode >= SendOpcode::tag_add && opcode <= SendOpcode::tag_sync;
}

/// Whether the request changes a key or a tag of this adapter, and sends nothing.
constexpr bool is_local(SendOpcode opcode) {
    return opcode == SendOpcode::local_invalidate || opcode == SendOpcode::bind_window ||
           opcode == SendOpcode::fast_register || opcode == SendOpcode::make_key ||
           changes_tags(opcode);
}

constexpr bool allowed_on(QpType type, SendOpcode opcode) {
    switch (type) {
    case QpType::rc:
    case QpType::xrc_send:
        return opcode <= SendOpcode::make_key;
    case QpType::uc:
        return opcode <= SendOpcode::send_immediate || (is_local(opcode) && !changes_tags(opcode));
    case QpType::ud:
    case QpType::gsi:
        return opcode == SendOpcode::send || opcode == SendOpcode::send_immediate;
    case QpType::ethernet:
        return opcode == SendOpcode::send || opcode == SendOpcode::segment;
    case QpType::tag_list:
        return changes_tags(opcode);
    case QpType::xrc_receive:
        break;
    }
    return false;
}

/// Send strides are multiples of this. One unit holds any atomic, bind or registration.
inline constexpr u32 send_stride_unit = 64;

constexpr u32 send_stride(QpType type, u32 sges, u32 inline_bytes) {
    const u32 data = std::max<u32>(sges * sizeof(Sge), inline_bytes);
    return align_up<u32>(sizeof(SendHeader) + segment_size(type, SendOpcode::send) + data,
                         send_stride_unit);
}

inline constexpr u32 max_send_stride = send_stride(QpType::ud, max_sges, max_inline);

/// A receive WQE is this header and `sge_count` SGEs. The adapter takes WQEs in ring
/// order and copies each as it does, so an SRQ's ring needs no free list: only its tags do.
struct ReceiveHeader {
    le16 tag; ///< SRQs: comes back as the completion's `index`
    u8 sge_count;
    std::array<u8, 13> reserved;
};
static_assert(sizeof(ReceiveHeader) == sizeof(Sge));

constexpr u32 receive_stride(u32 sges) {
    return sizeof(ReceiveHeader) + sges * sizeof(Sge);
}

/// A datagram's receive buffer starts with its IPv6 header, or 20 zeroes and its IPv4 header.
inline constexpr u32 grh_size = 40;

} // namespace nohca::hw
