// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Completion queues: their record, arming, and their entries.
#pragma once

#include <nohca/hw/status.hpp>
#include <nohca/hw/work.hpp>

namespace nohca::hw {

enum class ArmKind : u8 { none = 0, solicited = 1, next = 2 };

/// A request for one completion event.
///
/// It stands while its sequence is the record's `events` plus one, and it fires for an entry of
/// the right kind at or after `consumer`. The host stores it, fences, and then polls; the adapter
/// stores entries, fences, and then reads it. So either the poll sees an entry or the event comes.
///
/// UCX does not poll again: mlx5 raises the event for an entry that came just before the arming. So
/// a host that finds one which no event has reported wakes the CQ, and the adapter looks again.
class Arm {
public:
    static constexpr u32 index_mask = 0xffffff;

    Arm() = default;
    constexpr Arm(ArmKind kind, u32 events, u32 consumer)
        : bits_(u32{raw(kind)} << 30 | sequence_after(events) << 24 | (consumer & index_mask)) {}

    /// What is still asked for, once the adapter has raised `events` events.
    constexpr ArmKind standing(u32 events) const {
        return (bits_ >> 24 & 0x3f) == sequence_after(events) ? static_cast<ArmKind>(bits_ >> 30)
                                                              : ArmKind::none;
    }

    /// Whether the host had yet to see the entry at `index` when it armed.
    constexpr bool precedes(u32 index) const {
        return ((index - bits_) & index_mask) <= index_mask / 2;
    }

private:
    static constexpr u32 sequence_after(u32 events) { return (events + 1) & 0x3f; }

    u32 bits_;
};

/// What an adapter that is made of software tells a host that polls. It is only advice.
enum class Crowding : u32 {
    none,
    crowded, ///< more threads want to run than the machine has cores
    bulk,    ///< and long messages are queued for this CQ: the adapter needs its core to copy them
};

/// Each word has a cache line of its own, since the adapter reads `arm` often and `consumer` only
/// when the ring looks full.
struct CompletionRecord {
    alignas(cache_line) Shared<u32> consumer; ///< host: entries taken so far
    alignas(cache_line) Shared<Arm> arm;      ///< host
    alignas(128) Shared<u32> events;          ///< adapter: stored before each event is raised
    Shared<u32> reported;      ///< adapter: the entries that it had written at the latest event
    Shared<Crowding> crowding; ///< adapter
};
static_assert(sizeof(CompletionRecord) == record_size);

/// A CQ's stride is 64 or 128. It holds one entry less than its depth: the spare slot takes the
/// marker that ends the ring in a resize.
inline constexpr u32 small_entry = 64;
inline constexpr u32 large_entry = 128;
inline constexpr u32 max_completion_depth = 1U << 21;

/// A send request completes with its SendOpcode; the rest follow. An error keeps its side.
enum class CompletionOpcode : u8 {
    receive = 0x80,
    receive_write_immediate = 0x81,
    // On an SRQ with tags, sends that take a receive WQE.
    no_tag = 0x82,
    unexpected_tag = 0x83,
    // Those that match. Both ways start the entry with a TagInfo.
    tag_matched_with_data = 0x84,
    tag_matched = 0x85, ///< `tag_data` follows, and only that ends the request
    tag_data = 0x86,
    tag_deleted = 0x87, ///< gives the host its handle back; programs do not see it
    resize_marker = 0xff,
};

constexpr CompletionOpcode completion_of(SendOpcode opcode) {
    return CompletionOpcode{raw(opcode)};
}

constexpr bool is_receive(CompletionOpcode opcode) {
    return opcode >= CompletionOpcode::receive && opcode <= CompletionOpcode::tag_deleted;
}

constexpr bool is_match(CompletionOpcode opcode) {
    return opcode == CompletionOpcode::tag_matched_with_data ||
           opcode == CompletionOpcode::tag_matched;
}

enum class CompletionFlag : u8 {
    datagram = 1 << 0,    ///< the buffer starts with a GRH, and the entry with a DatagramSource
    immediate = 1 << 1,   ///< `immediate` holds the sender's four bytes
    invalidated = 1 << 2, ///< `immediate` holds the invalidated key, little-endian
    /// The entry starts with the request's `byte_count` bytes, which the host copies to the first
    /// SGE. The adapter has checked that they fit there, and that its address is a virtual one.
    payload = 1 << 3,
    of_srq = 1 << 4,      ///< `owner` is the SRQ's, and `source_qp` the QP that took the message
    frame = 1 << 5,       ///< the entry starts with a FrameInfo
    checksum_ok = 1 << 6, ///< the frame is TCP or UDP, and that checksum and IPv4's are right
    sync_wanted = 1 << 7, ///< new tags match nothing yet: see TagSegment
};

/// The last 32 bytes of an entry.
struct Completion {
    le64 timestamp; ///< the adapter's clock in nanoseconds, if the CQ asked for it
    le32 byte_count;
    Immediate immediate;
    le32 owner; ///< what CreateQp gave for this side of the QP
    Le<QpNum> source_qp;
    le16 index; ///< the request's ring index, or its SRQ tag. It retires earlier unsignalled sends
    CompletionOpcode opcode;
    CompletionStatus status;
    Cause cause; ///< the verbs interface's vendor_err
    Flags<CompletionFlag> flags;
    u8 service_level;
    Phase phase;
};
static_assert(sizeof(Completion) == 32);

constexpr u32 payload_capacity(u32 entry_size) {
    return entry_size / 2;
}

struct DatagramSource {
    Mac mac;
    le16 vlan; ///< or `no_vlan`
    u8 ip_version;
    std::array<u8, 7> reserved;
};
static_assert(sizeof(DatagramSource) == 16);

struct FrameInfo {
    le32 tag;  ///< of the rule that steered it, or 0
    le32 hash; ///< if it was spread
    le16 vlan; ///< the whole tag, if it was stripped; else 0
    std::array<u8, 6> reserved;
};
static_assert(sizeof(FrameInfo) == 16);

} // namespace nohca::hw
