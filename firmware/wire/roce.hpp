// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The RoCEv2 codec: bursts to Ethernet frames, and back.
#pragma once

#include <expected>

#include "burst.hpp"

namespace nohca::firmware::roce {

inline constexpr u16 udp_port = 4791;

/// Ethernet with a VLAN tag, IPv6, UDP, BTH, the longest extension, padding and ICRC.
inline constexpr u32 max_overhead = 18 + 40 + 8 + 12 + 32 + 3 + 4;

/// Cuts a burst into frames, front to back.
class PacketWriter {
public:
    explicit PacketWriter(const Burst& burst) : burst_(burst), payload_(burst.payload) {}

    u32 written() const { return written_; }
    bool done() const { return written_ == burst_.packets; }

    /// The size of the next frame, from its Ethernet header to its ICRC.
    u32 next_size() const;

    /// Writes the next frame, which takes exactly `next_size()` bytes. The ICRC covers the IPv4
    /// id, which a host that cuts a long datagram into packets counts up.
    void write(Bytes frame, u16 ipv4_id = 0);

private:
    const Burst& burst_;
    GatherReader payload_;
    u32 written_ = 0;
};

/// Bytes before the IP header in the frames of this route.
u32 link_header_size(const Route& route);

/// The size of a burst's first packet from its IP header on, which is what an MTU limits.
u32 first_packet_size(const Burst& burst);

enum class Reject : u8 { not_roce, malformed, bad_icrc };

/// A received packet, as a burst that points into itself and into the frame.
class Packet : Pinned {
public:
    std::expected<void, Reject> parse_frame(ConstBytes frame);

    /// For a board whose link layer is somebody else's: `packet` starts at its IP header.
    std::expected<void, Reject> parse_ip(ConstBytes packet, const hw::Mac& source_mac,
                                         const hw::Mac& destination_mac, u16 vlan, u8 priority);

    /// For one that has only an ordinary socket: `datagram` starts at its BTH. The ICRC stays
    /// unchecked, since it covers an IP id that such a socket does not show.
    std::expected<void, Reject> parse_udp(ConstBytes datagram, const Route& route);

    const Burst& burst() const { return burst_; }

private:
    std::expected<void, Reject> parse_transport(ConstBytes transport);

    Burst burst_{};
    Route route_{};
    Bytes payload_;
};

/// Whether a burst that is no batch stands for packets that the parser would take. A board asks
/// that of a burst from a sender that it does not trust.
bool is_well_formed(const Burst& burst);

/// What a datagram's receiver finds in the first 40 bytes of its buffer.
std::array<std::byte, hw::grh_size> grh_of(const Burst& datagram);

} // namespace nohca::firmware::roce
