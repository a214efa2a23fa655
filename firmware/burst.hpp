// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The burst: what the transport sends and receives, whichever way it travels.
#pragma once

#include <nohca/hw/work.hpp>

namespace nohca::firmware {

/// Bytes that lie in several places, in order. Borrowed for one call.
using Gather = std::span<const Bytes>;

/// A QP's share of a turn, so that it cannot keep the others waiting for long.
inline constexpr u32 fair_burst_bytes = 128 * 1024;
/// For a QP that has had the port to itself: each burst costs as much as copying 32 KiB.
inline constexpr u32 max_burst_bytes = 512 * 1024;

class Qp;

/// The Ethernet, IP and UDP headers of a burst.
struct Route {
    hw::Gid source;
    hw::Gid destination;
    hw::Mac source_mac;
    hw::Mac destination_mac;
    u16 vlan; ///< or hw::no_vlan
    u16 udp_source_port;
    u32 flow_label;
    u8 priority;
    u8 traffic_class;
    u8 hop_limit;
    bool loopback;    ///< the destination is one of the sender's own GIDs
    const Qp* sender; ///< to be told what becomes of it; null once it has been on a wire
};

/// The upper three bits of a BTH opcode.
enum class Service : u8 { rc = 0, uc = 1, ud = 3, xrc = 5 };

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

/// Consecutive packets of one message, or a train. A packet from a wire is a burst of one.
struct Burst {
    const Route* route;
    Gather payload;
    /// Makes it a train: packet i is a whole RC write of payload[i], which is not empty, to
    /// train[i]. All have `key`; `address` and `total_length` are those of the first.
    const u64* train;
    u32 length;  ///< of the payload
    u32 packets; ///< each but the last carries `mtu` bytes
    u32 mtu;

    Service service;
    Operation operation;
    Flags<BurstFlag> flags;
    bool patient; ///< it neither ends its message nor asks for an acknowledgement
    u8 syndrome;  ///< AETH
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
        if (!train)
            return count * mtu;
        size_t bytes = 0;
        for (const Bytes piece : payload.first(count))
            bytes += piece.size();
        return static_cast<u32>(bytes);
    }

    /// One write of a train, as a burst of its own.
    Burst car(u32 index) const {
        Burst single = *this;
        single.train = nullptr;
        single.payload = payload.subspan(index, 1);
        single.length = single.total_length = static_cast<u32>(payload[index].size());
        single.packets = 1;
        single.psn = psn + index;
        single.address = train[index];
        return single;
    }
};

/// Reads a gather list from front to back. The caller stays within its length.
class GatherReader {
public:
    explicit GatherReader(Gather pieces) : next_(pieces.data()) {}

    /// The next run of contiguous bytes: at least one, and at most `limit`.
    Bytes take(size_t limit) {
        while (current_.empty())
            current_ = *next_++;
        const Bytes run = current_.first(std::min(limit, current_.size()));
        current_ = current_.subspan(run.size());
        return run;
    }

    /// Undoes the latest `take`.
    void put_back(Bytes run) { current_ = {run.data(), run.size() + current_.size()}; }

    /// Source and target may overlap.
    void copy_to(Bytes target) {
        while (!target.empty()) {
            const Bytes run = take(target.size());
            __builtin_memmove(target.data(), run.data(), run.size());
            target = target.subspan(run.size());
        }
    }

private:
    const Bytes* next_;
    Bytes current_;
};

} // namespace nohca::firmware
