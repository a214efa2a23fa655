// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The burst: what the transport sends and receives, whichever way it travels.
#pragma once

#include "firmware/base/board.hpp"

namespace nohca::firmware {

/// The Ethernet, IP and UDP headers of a burst.
struct Route {
    hw::Gid source;
    hw::Gid destination;
    hw::Mac source_mac;
    hw::Mac destination_mac;
    u16 vlan; ///< or hw::no_vlan
    u16 udp_source_port;
    u32 flow_label;
    u8 source_index; ///< in the sender's GID table, where one GID can stand twice
    u8 priority;
    u8 traffic_class;
    u8 hop_limit;
    bool loopback;    ///< the destination is one of the sender's own GIDs
    hw::QpNum sender; ///< to be told if it is dropped; `none` once it has been on a wire
};

/// The upper three bits of a BTH opcode. `none` is for a QP that takes no RoCE packets. The
/// one operation of `cnp`, a congestion notification packet, counts as `acknowledge`.
enum class Service : u8 { rc = 0, uc = 1, ud = 3, cnp = 4, xrc = 5, none = 8 };

enum class Operation : u8 {
    send,
    write,
    read_request,
    compare_swap,
    fetch_add,
    flush,
    atomic_write,
    read_response,
    acknowledge,
    atomic_acknowledge,
};

constexpr bool is_response(Operation operation) {
    return operation >= Operation::read_response;
}

enum class BurstFlag : u8 {
    first = 1 << 0, ///< it starts its message
    last = 1 << 1,  ///< it ends its message. The next three count only then
    immediate = 1 << 2,
    invalidate = 1 << 3,
    solicited = 1 << 4,
};

/// Consecutive packets of one message, or a batch of small writes. A packet from a wire is a burst
/// of one.
struct Burst {
    const Route* route;
    Gather payload; ///< at least `length` bytes
    /// Makes it a batch: packet i is a whole RC write of payload[i], which is not empty, to
    /// batch[i]. All have `key`; `address` and `total_length` are those of the first.
    const u64* batch;
    u32 length;  ///< of the payload
    u32 packets; ///< each but the last carries `mtu` bytes
    u32 mtu;

    Service service;
    Operation operation;
    Flags<BurstFlag> flags;
    bool defers_ack; ///< it neither ends its message nor asks for an acknowledgement
    u8 syndrome;     ///< AETH
    u16 pkey;
    hw::QpNum destination_qp;
    hw::Psn psn; ///< of the first packet

    hw::Key key;      ///< RETH, AtomicETH or IETH
    u64 address;      ///< RETH or AtomicETH
    u32 total_length; ///< RETH
    hw::Immediate immediate;
    u64 operand; ///< what to swap in or add; in an atomic acknowledgement, the original value
    u64 compare;
    u8 placement; ///< FETH
    u8 selectivity;
    u32 msn;  ///< AETH
    u32 qkey; ///< DETH
    hw::QpNum source_qp;
    hw::SrqNum srq; ///< XRCETH

    bool first() const { return flags.has(BurstFlag::first); }
    bool last() const { return flags.has(BurstFlag::last); }

    /// The payload of the first `count` packets.
    u32 bytes_in(u32 count) const {
        if (count == packets)
            return length;
        if (!batch)
            return count * mtu;
        size_t bytes = 0;
        for (const Bytes piece : payload.first(count))
            bytes += piece.size();
        return static_cast<u32>(bytes);
    }

    /// One write of a batch, as a burst of its own.
    Burst write_at(u32 index) const {
        Burst single = *this;
        single.batch = nullptr;
        single.payload = payload.subspan(index, 1);
        single.length = single.total_length = static_cast<u32>(payload[index].size());
        single.packets = 1;
        single.psn = psn + index;
        single.address = batch[index];
        return single;
    }
};

/// An incident about a packet, as its receiver sees it.
inline hw::Incident incident_about(const Burst& packet, hw::IncidentKind kind,
                                   const hw::Finding& finding) {
    using Op = hw::SendOpcode;
    constexpr std::array requests{Op::send,      Op::write, Op::read,        Op::compare_swap,
                                  Op::fetch_add, Op::flush, Op::atomic_write};
    const Route& route = *packet.route;
    const bool whole = packet.first() && packet.total_length != 0;
    return {
        .creator = hw::nobody,
        .qp = packet.destination_qp,
        .peer_qp = route.sender != hw::QpNum::none ? route.sender : packet.source_qp,
        .own_gid = route.destination,
        .peer_gid = route.source,
        .address = packet.address,
        .length = whole ? packet.total_length : packet.length,
        .psn = packet.psn,
        .kind = kind,
        .action = is_response(packet.operation) ? hw::Action::answer
                                                : hw::action_of(requests[raw(packet.operation)]),
        .unreliable = packet.service == Service::uc ||
                      (packet.service == Service::ud && packet.destination_qp != hw::QpNum::gsi),
        .finding = finding};
}

} // namespace nohca::firmware
