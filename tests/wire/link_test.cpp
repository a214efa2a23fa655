// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Between processes: batches through a link, and packets that become bursts again.
#include <list>
#include <numeric>

#include <gtest/gtest.h>

#include "firmware/wire/roce.hpp"
#include "process/common/link.hpp"
#include "process/hub/joiner.hpp"

namespace nohca::process {
namespace {

using firmware::BurstFlag;
using firmware::Operation;
using Octets = std::vector<std::byte>;

const firmware::Route route{.source = {1}, .destination = {2}, .vlan = hw::no_vlan};

Octets counting(size_t size) {
    Octets bytes(size);
    for (size_t index = 0; index < size; ++index)
        bytes[index] = static_cast<std::byte>(index % 251);
    return bytes;
}

Octets payload_of(const Burst& burst) {
    Octets bytes(burst.length);
    firmware::GatherReader(burst.payload).copy_to(bytes);
    return bytes;
}

TEST(Link, ABatchComesOutWriteForWriteHoweverItIsTaken) {
    constexpr u32 count = 70;
    const os::Descriptor file = Mapping<SharedRing>::make_file("link");
    Outlet outlet(file, {});
    Inlet inlet(file, {});
    Octets data = counting(8192);
    std::vector<Bytes> writes(count);
    std::vector<u64> addresses(count);
    std::iota(addresses.begin(), addresses.end(), 5000);
    for (u32 index = 0; index < count; ++index)
        writes[index] = Bytes(data).subspan(index, index % 3 == 0 ? index + 1 : 4096);
    const Burst batch{.route = &route,
                      .payload = writes,
                      .batch = addresses.data(),
                      .packets = count,
                      .mtu = 4096,
                      .operation = Operation::write,
                      .flags = {BurstFlag::first, BurstFlag::last},
                      .psn = hw::Psn{hw::psn_mask - 9}};

    for (const u32 at_once : {1, 5, 32}) {
        ASSERT_EQ(outlet.put(batch), count);
        outlet.publish();
        u32 seen = 0;
        while (const auto record = inlet.peek()) {
            const Burst* part = inlet.burst_in(*record);
            ASSERT_TRUE(part && part->batch && payload_of(*part).size() == part->length);
            const u32 taken = std::min(at_once, part->packets);
            for (u32 index = 0; index < taken; ++index, ++seen) {
                const Burst found = part->write_at(index);
                const Burst wanted = batch.write_at(seen);
                ASSERT_TRUE(found.psn == wanted.psn && found.address == wanted.address);
                ASSERT_EQ(payload_of(found), payload_of(wanted));
            }
            inlet.take_packets(taken);
        }
        inlet.publish();
        EXPECT_EQ(seen, count);
    }
}

struct Joining : testing::Test {
    /// The packets of a message of three and a half.
    std::vector<Burst> cut(Burst message) {
        message.route = &route;
        message.payload = {&whole, 1};
        message.length = whole.size();
        message.packets = 4;
        message.mtu = 256;
        std::vector<Burst> cuts;
        for (firmware::roce::PacketWriter writer(message); !writer.done();) {
            writer.write(frames.emplace_back(writer.next_size()));
            EXPECT_TRUE(packets.emplace_back().parse_frame(frames.back()));
            cuts.push_back(packets.back().burst());
        }
        return cuts;
    }

    Octets data = counting(896);
    Bytes whole = data;
    std::list<Octets> frames;
    std::list<firmware::roce::Packet> packets;
    Joiner joiner;
};

TEST_F(Joining, AMessageIsWholeAgain) {
    using enum BurstFlag;
    const hw::Key key{77};
    for (const Burst& message : {
             Burst{.operation = Operation::write,
                   .flags = {first, last, immediate, solicited},
                   .key = key,
                   .address = 9,
                   .immediate = std::bit_cast<hw::Immediate>(5)},
             Burst{.operation = Operation::send, .flags = {first, last, invalidate}, .key = key},
             Burst{.operation = Operation::read_response, .flags = {first, last}, .msn = 3},
         }) {
        const std::vector<Burst> cuts = cut(message);
        joiner.start(cuts[0]);
        for (const Burst& packet : std::span(cuts).subspan(1))
            ASSERT_TRUE(joiner.join(packet));
        const Burst& joined = joiner.burst();
        EXPECT_TRUE(firmware::roce::is_well_formed(joined) && !joined.defers_ack);
        EXPECT_EQ(payload_of(joined), data);
        EXPECT_EQ(joined.flags.bits(), message.flags.bits());
        EXPECT_TRUE(joined.key == message.key && joined.address == message.address &&
                    joined.msn == message.msn);
        EXPECT_EQ(std::bit_cast<u32>(joined.immediate), std::bit_cast<u32>(message.immediate));
    }
}

TEST_F(Joining, OnlyTheNextPacketJoins) {
    const std::vector<Burst> cuts = cut({.flags = {BurstFlag::first, BurstFlag::last}});
    EXPECT_FALSE(joiner.join(cuts[1]));
    joiner.start(cuts[0]);
    std::vector<Burst> others(5, cuts[1]);
    others[0].destination_qp = hw::QpNum{2};
    others[1].operation = Operation::write;
    others[2].length = 128;
    others[3].flags = BurstFlag::first;
    others[4] = cuts[2];
    for (const Burst& other : others)
        EXPECT_FALSE(joiner.join(other));
    EXPECT_TRUE(joiner.join(cuts[1]));
}

} // namespace
} // namespace nohca::process
