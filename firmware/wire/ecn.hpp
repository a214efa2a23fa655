// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Explicit congestion notification: the two low bits of a traffic class, and when a queue sets
// them.
#pragma once

#include <nohca/base/random.hpp>

#include "firmware/base/board.hpp"
#include "inet.hpp"

namespace nohca::firmware::ecn {

inline constexpr u8 mask = 3;
inline constexpr u8 capable = 2;
inline constexpr u8 congested = 3;

constexpr bool is_marked(u8 traffic_class) {
    return (traffic_class & mask) == congested;
}

/// A queue counts as full if a packet waits this long in it.
inline constexpr Time full_delay = 50 * millisecond;

/// Random early marking. From a tenth of the queue to eight tenths, the odds rise from none to one
/// in eight. Beyond that, each packet is marked.
constexpr bool should_mark(u64 used, u64 size, SplitMix& random) {
    const u64 least = size / 10;
    const u64 most = 8 * least;
    return used > most || (used > least && random.next() % (8 * (most - least)) < used - least);
}

/// Marks an IP packet in its Ethernet frame. False if its sender has not asked for marks. The ICRC
/// does not cover what changes.
inline bool mark(Bytes frame) {
    using namespace inet;
    if (frame.size() < sizeof(EthernetHeader) + sizeof(VlanTag) + sizeof(Ipv6Header))
        return false;
    u16 type = load_from<EthernetHeader>(frame.data()).type;
    std::byte* packet = &frame[sizeof(EthernetHeader)];
    if (type == ethertype_vlan) {
        type = load_from<VlanTag>(packet).type;
        packet += sizeof(VlanTag);
    }
    if (auto ip = load_from<Ipv4Header>(packet);
        type == ethertype_ipv4 && ip.version_and_length == Ipv4Header::without_options &&
        (ip.traffic_class & mask) != 0 && ip.residue() == 0) {
        ip.traffic_class |= congested;
        ip.checksum = 0;
        ip.checksum = ip.residue();
        store_to(packet, ip);
        return true;
    }
    const u32 word = load_from<be32>(packet);
    if (type != ethertype_ipv6 || (word >> Ipv6Header::class_shift & mask) == 0)
        return false;
    store_to(packet, be32{word | u32{congested} << Ipv6Header::class_shift});
    return true;
}

} // namespace nohca::firmware::ecn
