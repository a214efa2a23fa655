// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Frames built byte by byte, with checksums by the textbook: nothing here uses the firmware's code.
#pragma once

#include <arpa/inet.h>

#include "verbs.hpp"

namespace nohca::sim {

struct FrameSpec {
    hw::Mac to;
    const char* source = "192.0.2.1";
    const char* destination = "192.0.2.2";
    u8 protocol = IPPROTO_UDP;
    u16 source_port = 1000;
    u16 destination_port = 2000;
    std::optional<u16> vlan;
    u16 id = 0xfffe;
    u32 sequence = 0xffff'ff00;
    u8 tcp_flags = 0x10;
    Frame payload = Frame(33, std::byte{0x5a});
    bool checksums = true;
};

inline void put(Frame& frame, u64 value, int bytes) {
    while (bytes-- > 0)
        frame.push_back(static_cast<std::byte>(value >> (8 * bytes)));
}

inline void put(Frame& frame, ConstBytes bytes) {
    frame.insert(frame.end(), bytes.begin(), bytes.end());
}

inline u16 checksum_of(ConstBytes bytes) {
    u32 sum = 0;
    for (size_t i = 0; i < bytes.size(); ++i) {
        sum += u32{raw(bytes[i])} << (i % 2 == 0 ? 8 : 0);
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return static_cast<u16>(~sum);
}

inline Frame build(const FrameSpec& spec) {
    const bool ipv6 = std::strchr(spec.source, ':') != nullptr;
    const bool tcp = spec.protocol == IPPROTO_TCP;
    Frame addresses(ipv6 ? 32 : 8);
    inet_pton(ipv6 ? AF_INET6 : AF_INET, spec.source, addresses.data());
    inet_pton(ipv6 ? AF_INET6 : AF_INET, spec.destination, &addresses[addresses.size() / 2]);

    Frame segment;
    put(segment, spec.source_port, 2);
    put(segment, spec.destination_port, 2);
    if (tcp) {
        put(segment, u64{spec.sequence} << 32, 8);
        put(segment, u64{0x6000U | spec.tcp_flags} << 48, 8);
        put(segment, 0x01010101, 4); // options that do nothing
    } else {
        put(segment, (8 + spec.payload.size()) << 16, 4);
    }
    put(segment, spec.payload);
    Frame covered = addresses;
    put(covered, spec.protocol, 4);
    put(covered, segment.size(), 4);
    put(covered, segment);
    if (spec.checksums)
        store_to(&segment[tcp ? 16 : 6], be16{checksum_of(covered)});

    Frame ip;
    if (ipv6) {
        put(ip, 0x6000'0000'0000'0040 | (segment.size() & 0xffff) << 16 | spec.protocol << 8, 8);
    } else {
        put(ip, 0x4500'0000 | ((20 + segment.size()) & 0xffff), 4);
        put(ip, u64{spec.id} << 48 | 0x4000'4000'0000 | spec.protocol << 16, 8);
    }
    put(ip, addresses);
    if (!ipv6 && spec.checksums)
        store_to(&ip[10], be16{checksum_of(ip)});

    Frame frame;
    put(frame, bytes_of(spec.to));
    put(frame, 0x0200'0000'0099, 6);
    if (spec.vlan)
        put(frame, 0x8100'0000 | *spec.vlan, 4);
    put(frame, ipv6 ? 0x86dd : 0x0800, 2);
    put(frame, ip);
    put(frame, segment);
    return frame;
}

} // namespace nohca::sim
