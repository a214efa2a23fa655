// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The RoCEv2 codec: known frames, round trips, and frames that must be refused.
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <libdeflate.h>

#include "firmware/wire/ecn.hpp"
#include "firmware/wire/roce.hpp"
#include "firmware/wire/roce_wire.hpp"

namespace nohca::firmware {

u32 Board::crc32(u32 crc, ConstBytes bytes) {
    return libdeflate_crc32(crc, bytes.data(), bytes.size());
}

namespace {

using Frame = std::vector<std::byte>;
using roce::Reject;

constexpr Flags<BurstFlag> whole{BurstFlag::first, BurstFlag::last};

// Offsets in an untagged IPv4 frame.
constexpr size_t ip_at = 14;
constexpr size_t udp_at = ip_at + 20;
constexpr size_t bth_at = udp_at + 8;

Route route_over(bool ipv6, u16 vlan = hw::no_vlan) {
    const auto gid = [ipv6](u8 host) {
        return ipv6 ? hw::Gid{0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, host}
                    : hw::Gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, host};
    };
    return {.source = gid(1),
            .destination = gid(2),
            .source_mac = {2, 0, 0, 0, 0, 1},
            .destination_mac = {2, 0, 0, 0, 0, 2},
            .vlan = vlan,
            .udp_source_port = 0xc123,
            .flow_label = ipv6 ? 0x54321U : 0U,
            .priority = vlan == hw::no_vlan ? u8{0} : u8{5},
            .traffic_class = 0x68,
            .hop_limit = 63};
}

/// A burst with every header field set, and a payload in three pieces.
struct Message : Pinned {
    Message(Operation operation, Flags<BurstFlag> flags, u32 length, Route way = route_over(false))
        : route(way), data(length) {
        for (u32 i = 0; i < length; ++i)
            data[i] = static_cast<std::byte>(i * 7 + i / 256);
        pieces = {Bytes(data).first(length / 3), Bytes(), Bytes(data).subspan(length / 3)};
        burst = {.route = &route,
                 .payload = pieces,
                 .length = length,
                 .packets = std::max(1U, divide_up(length, 256)),
                 .mtu = 256,
                 .service = Service::rc,
                 .operation = operation,
                 .flags = flags,
                 .syndrome = 0x1f,
                 .pkey = hw::default_pkey,
                 .destination_qp = hw::QpNum{0x123456},
                 .psn = hw::Psn{0xabcdef},
                 .key = hw::Key{0x99aabbcc},
                 .address = 0x1122334455667788,
                 .total_length = length,
                 .immediate = {1, 2, 3, 4},
                 .operand = 0x0102030405060708,
                 .compare = 0x1112131415161718,
                 .msn = 7,
                 .qkey = 0x80010000,
                 .source_qp = hw::QpNum{0x654321}};
    }

    std::vector<Frame> frames() const {
        std::vector<Frame> all;
        for (roce::PacketWriter writer(burst); !writer.done();)
            writer.write(all.emplace_back(writer.next_size(), std::byte{0xee}));
        return all;
    }

    Frame frame() const { return frames().at(0); }

    Route route;
    Frame data;
    std::array<Bytes, 3> pieces;
    Burst burst;
};

Frame from_hex(const std::string& text) {
    Frame frame;
    for (size_t at = 0; at < text.size(); at += 2)
        frame.push_back(static_cast<std::byte>(std::stoi(text.substr(at, 2), nullptr, 16)));
    return frame;
}

std::optional<Reject> verdict(const Frame& frame) {
    roce::Packet packet;
    const auto parsed = packet.parse_frame(frame);
    return parsed ? std::nullopt : std::optional(parsed.error());
}

/// Sets one byte of an IPv4 frame and puts both checksums right again.
Frame altered(Frame frame, size_t offset, unsigned value) {
    frame[offset] = static_cast<std::byte>(value);
    auto headers = load_from<roce::Headers<roce::Ipv4Header>>(&frame[ip_at]);
    headers.ip.checksum = 0;
    headers.ip.checksum = headers.ip.residue();
    store_to(&frame[ip_at], headers.invariant());
    const ConstBytes covered = Bytes(frame).subspan(ip_at, frame.size() - ip_at - 4);
    store_to(&frame[frame.size() - 4], roce::Icrc{Board::crc32(roce::icrc_seed, covered)});
    store_to(&frame[ip_at], headers);
    return frame;
}

// The IPv4 frames come from scapy. It has no ICRC for IPv6, so that one is zlib's CRC of the
// headers, masked as rxe masks them.
TEST(Roce, WritesKnownFrames) {
    Message write(Operation::write, whole | BurstFlag::immediate | BurstFlag::solicited, 5);
    std::ranges::copy(from_hex("68656c6c6f"), write.data.begin());
    EXPECT_EQ(
        write.frame(),
        from_hex("020000000002020000000001080045680048000040003f11b739c0000201c0000202c12312b7"
                 "003400000bf0ffff0012345680abcdef112233445566778899aabbcc000000050102030468"
                 "656c6c6f000000241abb53"));
    EXPECT_EQ(
        Message(Operation::atomic_acknowledge, whole, 0, route_over(false, 100)).frame(),
        from_hex("0200000000020200000000018100a064080045680038000040003f11b749c0000201c00002"
                 "02c12312b7002400001240ffff0012345600abcdef1f00000701020304050607089875b78a"));
    EXPECT_EQ(Message(Operation::compare_swap, whole, 0, route_over(true)).frame(),
              from_hex("02000000000202000000000186dd668543210034113f20010db80000000000000000000000"
                       "0120010db8000000000000000000000002c12312b7003400001340ffff0012345680abcdef"
                       "112233445566778899aabbcc010203040506070811121314151617188dc0040e"));
}

TEST(Roce, UsesTheStandardOpcodes) {
    using enum Operation;
    using Codes = std::vector<int>;
    const auto codes = [](Service service, Operation operation, Flags<BurstFlag> flags, u32 size) {
        Message message(operation, flags, size);
        message.burst.service = service;
        Codes all;
        for (const Frame& frame : message.frames())
            all.push_back(raw(frame[bth_at]));
        return all;
    };
    EXPECT_EQ(codes(Service::rc, send, whole, 600), (Codes{0, 1, 2}));
    EXPECT_EQ(codes(Service::rc, send, whole | BurstFlag::immediate, 257), (Codes{0, 3}));
    EXPECT_EQ(codes(Service::rc, send, whole | BurstFlag::invalidate, 257), (Codes{0, 0x16}));
    EXPECT_EQ(codes(Service::rc, send, whole | BurstFlag::invalidate, 1), (Codes{0x17}));
    EXPECT_EQ(codes(Service::rc, send, {BurstFlag::immediate}, 512), (Codes{1, 1}));
    EXPECT_EQ(codes(Service::rc, write, whole, 600), (Codes{6, 7, 8}));
    EXPECT_EQ(codes(Service::rc, write, {BurstFlag::first}, 512), (Codes{6, 7}));
    EXPECT_EQ(codes(Service::rc, read_request, whole, 0), (Codes{0x0c}));
    EXPECT_EQ(codes(Service::rc, read_response, whole, 600), (Codes{0x0d, 0x0e, 0x0f}));
    EXPECT_EQ(codes(Service::rc, read_response, whole, 0), (Codes{0x10}));
    EXPECT_EQ(codes(Service::rc, acknowledge, whole, 0), (Codes{0x11}));
    EXPECT_EQ(codes(Service::rc, fetch_add, whole, 0), (Codes{0x14}));
    EXPECT_EQ(codes(Service::uc, write, whole | BurstFlag::immediate, 257), (Codes{0x26, 0x29}));
    EXPECT_EQ(codes(Service::ud, send, whole, 1), (Codes{0x64}));
    EXPECT_EQ(codes(Service::ud, send, whole | BurstFlag::immediate, 1), (Codes{0x65}));
}

TEST(Roce, WritesAgainWhatItParsed) {
    int checked = 0;
    for (const Route& route : {route_over(false), route_over(true), route_over(true, 4094)}) {
        for (const Service service : {Service::rc, Service::uc, Service::ud}) {
            for (const auto& opcode : roce::opcodes) {
                if (!opcode || !roce::offers(service, *opcode))
                    continue;
                const u32 length = !opcode->parts.has(roce::Part::payload) ? 0
                                   : opcode->flags.has(BurstFlag::last)    ? checked % 9
                                                                           : 256;
                Message message(opcode->operation, opcode->flags, length, route);
                message.burst.service = service;
                const Frame frame = message.frame();
                roce::Packet packet;
                ASSERT_TRUE(packet.parse_frame(frame));
                EXPECT_EQ(packet.burst().flags, opcode->flags);
                EXPECT_EQ(packet.burst().length, length);
                message.burst = packet.burst();
                EXPECT_EQ(message.frame(), frame);
                ++checked;
            }
        }
    }
    EXPECT_EQ(checked, 3 * (25 + 12 + 2));
}

TEST(Roce, CutsABurstAcrossThePsnWrap) {
    Message message(Operation::send, whole | BurstFlag::solicited, 40 * 256 + 3);
    message.burst.psn = hw::Psn{0xfffffe};
    Frame joined;
    std::vector<u32> asking;
    for (const Frame& frame : message.frames()) {
        roce::Packet packet;
        ASSERT_TRUE(packet.parse_frame(frame));
        const Burst& burst = packet.burst();
        EXPECT_EQ(burst.psn, message.burst.psn + joined.size() / 256);
        EXPECT_EQ(burst.flags.has(BurstFlag::solicited), burst.last());
        joined.insert(joined.end(), burst.payload[0].begin(), burst.payload[0].end());
        if ((raw(frame[bth_at + 8]) & 0x80) != 0)
            asking.push_back(raw(burst.psn));
    }
    EXPECT_EQ(joined, message.data);
    EXPECT_EQ(asking, (std::vector<u32>{0, 16, 32, 38}));
}

TEST(Roce, IgnoresEthernetPadding) {
    Frame frame = Message(Operation::send, whole, 0).frame();
    frame.resize(frame.size() + 7, std::byte{0x55});
    roce::Packet packet;
    ASSERT_TRUE(packet.parse_frame(frame));
    EXPECT_EQ(packet.burst().length, 0U);
}

TEST(Roce, IcrcCoversAllButWhatRoutersChange) {
    const Frame good = Message(Operation::write, whole, 21, route_over(true)).frame();
    std::vector<size_t> uncovered;
    for (size_t at = ip_at; at < good.size(); ++at) {
        Frame frame = good;
        frame[at] ^= std::byte{1};
        if (!verdict(frame))
            uncovered.push_back(at - ip_at);
    }
    // Traffic class and flow label, hop limit, UDP checksum, and the BTH's congestion bits.
    EXPECT_EQ(uncovered, (std::vector<size_t>{0, 1, 2, 3, 7, 46, 47, 52}));
}

TEST(Roce, RefusesEveryTruncation) {
    for (const bool ipv6 : {false, true}) {
        const Frame good = Message(Operation::write, whole, 21, route_over(ipv6, 7)).frame();
        for (auto end = good.begin(); end != good.end(); ++end)
            EXPECT_TRUE(verdict(Frame(good.begin(), end)));
    }
}

TEST(Roce, SaysWhyItRefuses) {
    const Frame good = Message(Operation::send, whole, 3).frame();
    ASSERT_EQ(verdict(altered(good, ip_at + 8, 1)), std::nullopt) << "hop limit";

    EXPECT_EQ(verdict(altered(good, 13, 0x06)), Reject::not_roce) << "ARP";
    EXPECT_EQ(verdict(altered(good, ip_at + 6, 0x20)), Reject::not_roce) << "fragment";
    EXPECT_EQ(verdict(altered(good, ip_at + 9, 6)), Reject::not_roce) << "TCP";
    EXPECT_EQ(verdict(altered(good, udp_at + 3, 53)), Reject::not_roce) << "other port";

    EXPECT_EQ(verdict(altered(good, ip_at + 3, 200)), Reject::malformed) << "IP length";
    EXPECT_EQ(verdict(altered(good, udp_at + 5, 24)), Reject::malformed) << "UDP length";
    EXPECT_EQ(verdict(altered(good, bth_at + 1, 1)), Reject::malformed) << "version";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x15)), Reject::malformed) << "reserved opcode";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x44)), Reject::malformed) << "reliable datagram";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x37)), Reject::malformed) << "UC with invalidate";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x0a)), Reject::malformed) << "no room for a RETH";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x05)), Reject::malformed) << "padding but no payload";
    EXPECT_EQ(verdict(altered(good, bth_at, 0x01)), Reject::malformed) << "padded middle";
    EXPECT_EQ(verdict(altered(Message(Operation::send, whole, 8).frame(), bth_at, 0x11)),
              Reject::malformed)
        << "acknowledgement with a payload";

    Message oversized(Operation::send, whole, 4100);
    oversized.burst.packets = 1;
    EXPECT_EQ(verdict(oversized.frame()), Reject::malformed);

    Frame frame = good;
    frame[ip_at + 8] = std::byte{1};
    EXPECT_EQ(verdict(frame), Reject::malformed) << "IP checksum";
    frame = good;
    frame[bth_at + 12] ^= std::byte{1};
    EXPECT_EQ(verdict(frame), Reject::bad_icrc);
}

TEST(Roce, GrhIsTheHeaderOnTheWire) {
    for (const bool ipv6 : {false, true}) {
        Message message(Operation::send, whole | BurstFlag::immediate, 13, route_over(ipv6));
        message.burst.service = Service::ud;
        const Frame frame = message.frame();
        Frame expected(ipv6 ? 0 : 20);
        expected.insert(expected.end(), &frame[ip_at], &frame[ip_at + (ipv6 ? 40 : 20)]);
        const auto grh = roce::grh_of(message.burst);
        EXPECT_EQ(Frame(grh.begin(), grh.end()), expected);
    }
}

TEST(Congestion, ACnpIsAsScapyMakesIt) {
    Message message(Operation::acknowledge, whole, 0);
    message.burst.service = Service::cnp;
    const Frame frame = message.frame();
    EXPECT_EQ(frame, from_hex("02000000000202000000000108004568003c000040003f11b745c0000201c0000202"
                              "c12312b7002800008100ffff401234560000000000000000000000000000000000"
                              "0000006dfc2138"));
    roce::Packet packet;
    ASSERT_TRUE(packet.parse_frame(frame));
    EXPECT_EQ(packet.burst().service, Service::cnp);
    EXPECT_TRUE(roce::is_well_formed(packet.burst()));
    EXPECT_EQ(verdict(altered(frame, bth_at, 0x91)), Reject::malformed);
}

TEST(Congestion, OnlyPacketsThatAskForItAreMarkedAndTheyStayValid) {
    for (const Route& way : {route_over(false), route_over(true), route_over(false, 7)}) {
        Message message(Operation::send, whole, 8, way);
        Frame frame = message.frame();
        EXPECT_FALSE(ecn::mark(frame));
        EXPECT_EQ(frame, message.frame());
        message.route.traffic_class |= ecn::capable;
        frame = message.frame();
        EXPECT_TRUE(ecn::mark(frame));
        message.route.traffic_class |= ecn::congested;
        EXPECT_EQ(frame, message.frame());
    }
}

} // namespace
} // namespace nohca::firmware
