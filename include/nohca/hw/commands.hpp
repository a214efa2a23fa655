// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The mailbox commands. Each states its opcode and the type of its reply.
//
// Once a command that destroys or resets something is answered, the adapter no longer touches its
// memory. An object that others still use cannot be destroyed. Reserved fields are zero.
#pragma once

#include <nohca/hw/completion.hpp>
#include <nohca/hw/link_rate.hpp>
#include <nohca/hw/mailbox.hpp>

namespace nohca::hw {

enum class Opcode : u16 {
    query_device = 0x01,
    query_clock = 0x02,
    query_counters = 0x03,
    create_eq = 0x04,
    query_port = 0x10,
    set_port = 0x11,
    set_gid = 0x12,
    create_context = 0x20,
    destroy_context = 0x21,
    create_pd = 0x22,
    destroy_pd = 0x23,
    create_key = 0x30,
    destroy_key = 0x31,
    replace_region = 0x32,
    create_cq = 0x40,
    destroy_cq = 0x41,
    resize_cq = 0x42,
    moderate_cq = 0x43,
    create_srq = 0x50,
    destroy_srq = 0x51,
    resize_srq = 0x52,
    arm_srq = 0x53,
    query_srq = 0x54,
    create_qp = 0x60,
    destroy_qp = 0x61,
    modify_qp = 0x62,
    query_qp = 0x63,
    attach_multicast = 0x64,
    detach_multicast = 0x65,
    fail_user_qps = 0x66,

    // In steering.hpp
    create_rule = 0x70,
    destroy_rule = 0x71,
    spread_qp = 0x72,
    strip_vlan = 0x73,

    // In paging.hpp
    query_page_fault = 0x80,
    resume_qp = 0x81,

    // In diagnostics.hpp
    set_creator = 0x100,
    query_incident = 0x101,
    report_incident = 0x102,
    list_qp = 0x103,
    set_fault = 0x104,
    clear_fault = 0x105,
    query_fault = 0x106,
    set_link_rate = 0x107,
};

struct NoReply {};

template <Opcode code, class ReplyType = NoReply>
struct CommandTraits {
    static constexpr Opcode opcode = code;
    using Reply = ReplyType;
};

template <class T>
concept Command = std::is_trivially_copyable_v<T> && sizeof(T) <= mailbox_payload &&
                  sizeof(typename T::Traits::Reply) <= mailbox_payload;

template <Command T>
using ReplyTo = typename T::Traits::Reply;

template <Command T>
inline constexpr Opcode opcode_of = T::Traits::opcode;

// The device

/// What one of the boards lacks.
enum class Feature : u64 {
    heartbeat = 1 << 0,
    /// Ethernet QPs, with steering and offloads. The driver makes the netdev from some.
    ethernet = 1 << 1,
};

struct Limits {
    le64 max_region_size;
    le64 page_sizes; ///< bit n: pages of 2^n bytes
    le32 max_contexts;
    le32 max_pds;
    le32 max_keys;
    le32 max_cqs;
    le32 max_cq_depth; ///< of the ring, which holds one entry less
    le32 max_qps;
    le32 max_srqs;
    le32 max_work_depth;
    le32 max_sges;
    le32 max_inline;
    le32 max_message;
    le32 max_reads; ///< in flight on one QP, each way
    le32 max_fast_pages;
    le32 max_gids;
    le32 max_groups;
    le32 max_group_members;
    le32 max_vectors;
    le32 max_interface_mtu;
    le32 max_rules;
    le32 max_tags;
};

struct DeviceInfo {
    Le<Flags<Feature>> features;
    le64 firmware_version; ///< major << 32 | minor << 16 | patch
    Mac mac;               ///< permanent; the node GUID is its EUI-64
    u8 ack_delay;          ///< shorter QP timeouts are raised to this one
    u8 reserved;
    Limits limits;
};

struct QueryDevice {
    using Traits = CommandTraits<Opcode::query_device, DeviceInfo>;
};

struct QueryClock {
    using Traits = CommandTraits<Opcode::query_clock, le64>; ///< nanoseconds
};

struct CounterValues {
    le32 count; ///< how many values follow; fewer than fit when the counters end
    le32 reserved;
    std::array<le64, 30> values;
};

struct QueryCounters {
    using Traits = CommandTraits<Opcode::query_counters, CounterValues>;
    le32 first;
};

/// An EQ lasts until the device is reset.
struct CreateEq {
    using Traits = CommandTraits<Opcode::create_eq>;
    Buffer memory;
    RingShape shape;
    le32 vector;
    le32 reserved;
};

// The port

struct PortInfo {
    static constexpr PortInfo of(const LinkRate& rate, bool up) {
        return {rate.mbps, up, rate.lanes, rate.enforced};
    }
    constexpr LinkRate rate() const { return {speed_mbps, lanes, speed_is_enforced}; }

    le32 speed_mbps;
    u8 link_up;
    u8 lanes;
    u8 speed_is_enforced;
    u8 reserved;
};

struct QueryPort {
    using Traits = CommandTraits<Opcode::query_port, PortInfo>;
};

enum class PortFlag : u16 {
    enabled = 1 << 0, ///< without it nothing is sent or received, except within the adapter
    promiscuous = 1 << 1,
};

/// Every multicast frame is received.
struct SetPort {
    using Traits = CommandTraits<Opcode::set_port>;
    Mac mac;
    Le<Flags<PortFlag>> flags;
    le32 interface_mtu;
    Le<QpNum> ethernet_qp; ///< takes the frames that are not RoCE; may be `none`
};

/// A GID of all zeroes clears the entry.
struct SetGid {
    using Traits = CommandTraits<Opcode::set_gid>;
    Gid gid;
    Mac mac;
    le16 vlan; ///< or `no_vlan`
    le32 index;
};

// Contexts, PDs and keys

/// The kernel's context exists from the start.
struct CreateContext {
    using Traits = CommandTraits<Opcode::create_context, Le<ContextNum>>;
};

/// Moves every QP to ERR that is not the kernel's, at one instant and with no event.
struct FailUserQps {
    using Traits = CommandTraits<Opcode::fail_user_qps>;
};

struct DestroyContext {
    using Traits = CommandTraits<Opcode::destroy_context>;
    Le<ContextNum> context;
};

struct CreatePd {
    using Traits = CommandTraits<Opcode::create_pd, Le<PdNum>>;
    Le<ContextNum> context;
};

struct DestroyPd {
    using Traits = CommandTraits<Opcode::destroy_pd>;
    Le<PdNum> pd;
};

enum class KeyKind : u8 {
    region = 0,   ///< `memory`, seen at `iova`
    dma = 1,      ///< addresses are DMA addresses. Kernel only, and no remote access
    fast = 2,     ///< room for `max_pages`, filled by a work request. Kernel only
    window_1 = 3, ///< bound by a work request
    window_2 = 4,
    indirect = 5, ///< room for `max_pages` ranges of other keys, filled by a work request
};

struct CreateKey {
    using Traits = CommandTraits<Opcode::create_key, Le<Key>>;
    Buffer memory;
    le64 iova;
    Le<PdNum> pd;
    le32 max_pages;
    Le<Flags<Access>> access;
    KeyKind kind;
    u8 iova_is_virtual;  ///< its owner can store to `iova` itself, so payloads may go by CQ entry
    u8 relaxed_ordering; ///< a peer's writes may reach this region in any order
    u8 on_demand;        ///< `memory.pages` is the top of a page table: see paging.hpp
    std::array<u8, 2> reserved;
};

/// Only the key's slot counts. A region with a window bound to it is busy.
struct DestroyKey {
    using Traits = CommandTraits<Opcode::destroy_key>;
    Le<Key> key;
};

/// Changes everything about a region but its key, or nothing. It is busy as for DestroyKey.
struct ReplaceRegion {
    using Traits = CommandTraits<Opcode::replace_region>;
    CreateKey region;
    Le<Key> key;
    le32 reserved;
};

// Completion queues

enum class CqFlag : u32 {
    timestamps = 1 << 0,
    payload_in_entry = 1 << 1, ///< see CompletionFlag::payload
    ignores_overruns = 1 << 2, ///< an entry that finds the ring full is lost, and nothing fails
};

inline constexpr Flags<CqFlag> known_cq_flags{CqFlag::timestamps, CqFlag::payload_in_entry,
                                              CqFlag::ignores_overruns};

struct CreateCq {
    using Traits = CommandTraits<Opcode::create_cq, Le<CqNum>>;
    Buffer memory;
    RingShape shape;
    Le<ContextNum> context;
    le32 vector;
    Le<Flags<CqFlag>> flags;
    le32 capacity; ///< the most entries that it takes; with 0, as many as the ring holds
};

struct DestroyCq {
    using Traits = CommandTraits<Opcode::destroy_cq>;
    Le<CqNum> cq;
};

/// The host copies its words of the record to the new ring, and neither polls nor arms until the
/// answer. The adapter writes a marker at its next index in the old ring, and goes on at that same
/// index in the new one. The host then moves the entries before the marker across, each to its own
/// index. Refused if those would not fit. The stride cannot change.
struct ResizeCq {
    using Traits = CommandTraits<Opcode::resize_cq>;
    Buffer memory;
    RingShape shape;
    Le<CqNum> cq;
    le32 capacity; ///< as in CreateCq
};

/// An event waits until `count` entries have come, or `period_us` has passed since the first.
/// A period of 0 turns moderation off; a count of 0 leaves it to the period.
struct ModerateCq {
    using Traits = CommandTraits<Opcode::moderate_cq>;
    Le<CqNum> cq;
    le16 count;
    le16 period_us;
};

// Shared receive queues

/// An XRC domain is a PD of the kernel's that has no keys. An SRQ in one serves every XRC receive
/// QP of that PD: their requests reach memory through the SRQ's `pd`, and complete on its `cq`.
struct CreateSrq {
    using Traits = CommandTraits<Opcode::create_srq, Le<SrqNum>>;
    Buffer memory;
    RingShape shape;
    Le<PdNum> pd;
    Le<PdNum> xrc_domain; ///< or `none`
    Le<CqNum> cq;         ///< this and the next count only with a domain, or with tags
    le32 owner;           ///< the host's own: see Completion::owner
    le32 max_tags;        ///< see tags.hpp; 0 with a domain
    le32 reserved;
};

struct DestroySrq {
    using Traits = CommandTraits<Opcode::destroy_srq>;
    Le<SrqNum> srq;
};

/// The host copies the producer index, and each WQE that may still be waiting, to the same
/// index of the new ring, and posts nothing until the answer. Refused if those waiting would not
/// fit. The stride cannot change.
struct ResizeSrq {
    using Traits = CommandTraits<Opcode::resize_srq>;
    Buffer memory;
    RingShape shape;
    Le<SrqNum> srq;
    le32 reserved;
};

/// Asks for one event when a message leaves fewer than `limit` WQEs waiting.
struct ArmSrq {
    using Traits = CommandTraits<Opcode::arm_srq>;
    Le<SrqNum> srq;
    le32 limit;
};

struct QuerySrq {
    using Traits = CommandTraits<Opcode::query_srq, le32>; ///< the limit; 0 once it has fired
    Le<SrqNum> srq;
};

// Queue pairs

/// `memory` holds the send ring, and then the receive ring at `send.bytes()`; its length is 0 if
/// there is neither. A QP with an SRQ has no receive ring. A side that is missing needs no CQ. An
/// XRC receive QP has neither side, and its `pd` is its domain.
struct CreateQp {
    using Traits = CommandTraits<Opcode::create_qp, Le<QpNum>>;
    Buffer memory;
    RingShape send;
    RingShape receive;
    Le<PdNum> pd;
    Le<CqNum> send_cq;
    Le<CqNum> receive_cq;
    Le<SrqNum> srq;
    le32 send_owner; ///< the host's own: see Completion::owner
    le32 receive_owner;
    QpType type;
    u8 blocks_own_multicast; ///< 1: it gets no copy of what it sends to its own groups
    std::array<u8, 6> reserved;
};

/// A process's sends that have not begun still get their first attempt. An SRQ WQE that the QP was
/// filling comes back flushed first, as in a move to RESET.
struct DestroyQp {
    using Traits = CommandTraits<Opcode::destroy_qp>;
    Le<QpNum> qp;
};

/// Changes everything or nothing. After a move to RESET both rings start again at index 0: the
/// host zeroes each `producer` before the next move, and leaves `attention` alone.
struct ModifyQp {
    using Traits = CommandTraits<Opcode::modify_qp>;
    Le<QpNum> qp;
    Le<Flags<QpField>> fields;
    QpAttributes attributes;
};

struct QueryQp {
    using Traits = CommandTraits<Opcode::query_qp, QpAttributes>;
    Le<QpNum> qp;
};

/// Attaching twice is the same as once.
struct AttachMulticast {
    using Traits = CommandTraits<Opcode::attach_multicast>;
    Gid group;
    Le<QpNum> qp;
};

struct DetachMulticast {
    using Traits = CommandTraits<Opcode::detach_multicast>;
    Gid group;
    Le<QpNum> qp;
};

} // namespace nohca::hw
