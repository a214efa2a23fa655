// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The switch and its staged ports, under a clock of our own.
#include <map>

#include <gtest/gtest.h>

#include "adapter/fabric/switch.hpp"
#include "firmware/wire/ecn.hpp"
#include "firmware/wire/roce.hpp"
#include "frames.hpp"

namespace nohca::test {
namespace {

using fabric::StagedPort;
using firmware::Burst;
using firmware::Operation;

struct Station final : fabric::Station {
    u32 receive(const Burst& burst, fabric::Budget& /*budget*/) override {
        payloads.push_back(burst.payload[0].data());
        return burst.packets;
    }
    void hear_from_peer(hw::QpNum /*sender*/, const hw::Incident& /*incident*/) override {}
    void receive_frame(ConstBytes bytes, fabric::Budget& /*budget*/) override {
        frames.emplace_back(bytes.begin(), bytes.end());
    }
    void resume() override { resumed = true; }

    std::vector<const std::byte*> payloads;
    std::vector<Frame> frames;
    bool resumed = false;
};

struct Counter final : fabric::Observer {
    void observe(ConstBytes /*frame*/) override { ++frames; }
    size_t frames = 0;
};

class Fabric : public testing::Test {
protected:
    static constexpr StagedPort::Shape shape{.ring = 32 * 1024, .reserve = 2048};
    static constexpr u32 far = 100;     ///< behind `wire`
    static constexpr u32 farther = 101; ///< behind `other_wire`

    Fabric() {
        for (u32 i = 0; i < stations.size(); ++i)
            fabric.attach(stations[i], mac(i));
        wire.receive(frame(mac(far), mac(far)));
        other_wire.receive(frame(mac(farther), mac(farther)));
    }

    u32 send(u32 from, const hw::Mac& to, u32 packets, Operation operation = Operation::write) {
        const firmware::Route route{.source_mac = mac(from),
                                    .destination_mac = to,
                                    .vlan = hw::no_vlan,
                                    .traffic_class = firmware::ecn::capable};
        const u32 length = operation == Operation::write ? packets * 1024 : 0;
        const Bytes piece = Bytes(payload).first(length);
        fabric::Budget budget;
        return fabric
            .transmit(stations[from],
                      {.route = &route,
                       .payload = {&piece, 1},
                       .length = length,
                       .packets = packets,
                       .mtu = 1024,
                       .operation = operation,
                       .flags = {firmware::BurstFlag::first, firmware::BurstFlag::last},
                       .total_length = length},
                      budget)
            .packets;
    }

    void fill_wire(u32 from) {
        while (send(from, mac(far), 8) != 0) {
        }
    }

    std::vector<Frame> drain(StagedPort& port, size_t limit = 1000) {
        std::vector<ConstBytes> room(limit);
        std::vector<Frame> frames;
        for (const ConstBytes bytes : port.peek(room))
            frames.emplace_back(bytes.begin(), bytes.end());
        port.sent(frames.size());
        while (fabric.run()) {
        }
        return frames;
    }

    firmware::Time now = 1;
    fabric::Switch fabric{now};
    std::array<Station, 40> stations;
    StagedPort wire{fabric, shape};
    StagedPort other_wire{fabric, shape};
    std::vector<std::byte> payload = std::vector<std::byte>(firmware::fair_share);
};

TEST_F(Fabric, PacketsAreMarkedOnceTheyWaitLong) {
    send(0, mac(far), 4);
    now += 4 * firmware::millisecond;
    send(0, mac(far), 4);
    now += 40 * firmware::millisecond;
    send(0, mac(far), 4);
    EXPECT_EQ(wire.counters().ecn_marked, 4U);
    std::vector<ConstBytes> room(12);
    size_t index = 0;
    for (const ConstBytes bytes : wire.peek(room)) {
        firmware::roce::Packet packet;
        ASSERT_TRUE(packet.parse_frame(bytes));
        EXPECT_EQ(firmware::ecn::is_marked(packet.burst().route->traffic_class), index++ >= 8);
    }
    EXPECT_EQ(index, 12U);
}

TEST_F(Fabric, LocalBurstsAreNotCopied) {
    EXPECT_EQ(send(0, mac(1), 128), 128U);
    EXPECT_EQ(send(0, mac(0), 128), 128U);
    EXPECT_EQ(stations[0].payloads, std::vector<const std::byte*>{payload.data()});
    EXPECT_EQ(stations[1].payloads, stations[0].payloads);
    EXPECT_TRUE(stations[2].payloads.empty());
    EXPECT_FALSE(wire.has_outgoing());
}

TEST_F(Fabric, AnObserverMakesRealPackets) {
    Counter counter;
    fabric.set_observer(&counter);
    EXPECT_EQ(send(0, mac(1), 3), 3U);
    EXPECT_EQ(send(0, mac(far), 2), 2U);
    EXPECT_EQ(send(0, broadcast, 1), 1U);
    EXPECT_EQ(counter.frames, 6U);
    EXPECT_TRUE(stations[1].payloads.empty());
    ASSERT_EQ(stations[1].frames.size(), 4U);
    firmware::roce::Packet packet;
    ASSERT_TRUE(packet.parse_frame(stations[1].frames[2]));
    EXPECT_EQ(packet.burst().psn, hw::Psn{2});
}

TEST_F(Fabric, UnknownAndMulticastGoToAllButTheSender) {
    wire.receive(frame(mac(far), broadcast)); // no port can claim a group's address
    send(0, mac(999), 1);
    send(0, broadcast, 1);
    EXPECT_TRUE(stations[0].frames.empty());
    EXPECT_EQ(stations[1].frames.size(), 2U);
    EXPECT_EQ(drain(wire).size(), 2U);
    EXPECT_EQ(drain(other_wire).size(), 2U);
}

TEST_F(Fabric, AnAddressMovesWithItsOwner) {
    other_wire.receive(frame(mac(0), mac(far)));
    send(0, mac(far), 1);
    EXPECT_FALSE(wire.has_outgoing());
    EXPECT_TRUE(other_wire.has_outgoing());
}

TEST_F(Fabric, TheTableIsBoundedAndKeepsThoseWhoSpeak) {
    fabric::MacTable table;
    for (u32 i = 1; i < 100'000; ++i) {
        table.learn(mac(0), stations[0]);
        table.learn(mac(i), wire);
        ASSERT_EQ(table.find(mac(0)), &stations[0]);
    }
    size_t known = 0;
    for (u32 i = 0; i < 100'000; ++i)
        known += table.find(mac(i)) ? 1 : 0;
    EXPECT_EQ(known, fabric::MacTable::capacity);
}

TEST_F(Fabric, AFullRingPushesBackButTakesAcknowledgements) {
    EXPECT_LE(send(0, mac(far), 128), 4U);
    fill_wire(0);
    const u64 queued = wire.counters().stalls_turn;
    EXPECT_EQ(send(1, mac(far), 1), 0U);
    EXPECT_EQ(send(2, mac(far), 1, Operation::acknowledge), 1U);
    EXPECT_EQ(send(0, mac(farther), 1), 1U);
    EXPECT_GT(wire.counters().stalls_full, 0U);
    EXPECT_EQ(wire.counters().stalls_turn, queued + 1);
    EXPECT_EQ(wire.outgoing().oldest()->owner, stations[0].number());

    fabric.run();
    EXPECT_FALSE(stations[0].resumed);
    drain(wire);
    EXPECT_TRUE(stations[0].resumed && stations[1].resumed);
    EXPECT_EQ(send(1, mac(far), 1), 1U);
}

TEST_F(Fabric, GreedySendersShareAWireEvenly) {
    std::map<hw::Mac, size_t> carried;
    for (Station& station : stations)
        station.resumed = true;
    for (int round = 0; round < 2000; ++round) {
        for (u32 i = 0; i < stations.size(); ++i)
            if (std::exchange(stations[i].resumed, false))
                fill_wire(i);
        for (const Frame& bytes : drain(wire, 5))
            ++carried[source_of(bytes)];
    }
    for (u32 i = 0; i < stations.size(); ++i)
        EXPECT_NEAR(carried[mac(i)], 2000.0 * 5 / 40, 35) << i;
}

TEST_F(Fabric, AStuckWireDropsRatherThanHoldsItsSenders) {
    fill_wire(0);
    EXPECT_EQ(send(1, broadcast, 1), 1U);
    EXPECT_EQ(wire.counters().dropped_flood, 1U);
    EXPECT_EQ(drain(other_wire).size(), 1U);

    ASSERT_EQ(fabric.next_deadline(), now + shape.patience);
    now = fabric.next_deadline();
    fabric.run();
    EXPECT_TRUE(stations[0].resumed);
    EXPECT_NE(send(0, mac(far), 8), 0U);
    EXPECT_GT(wire.counters().dropped_stuck, 0U);
    EXPECT_EQ(fabric.next_deadline(), firmware::never);

    drain(wire, 1);
    fill_wire(0); // returns only if it pushes back again
}

TEST_F(Fabric, HeldFramesKeepTheirOrderAndLetOthersPass) {
    const auto nth = [](u32 i) { return frame(mac(far), mac(farther), i, 100 + i * 131 % 1400); };
    u32 offered = 0;
    u32 arrived = 0;
    for (int round = 0; round < 500; ++round) {
        while (other_wire.receive(nth(offered)))
            ++offered;
        EXPECT_TRUE(other_wire.receive(frame(mac(3), mac(farther))));
        for (const Frame& bytes : drain(wire, 7))
            ASSERT_EQ(bytes, nth(arrived++));
    }
    while (wire.has_outgoing())
        arrived += drain(wire).size();
    EXPECT_EQ(arrived, offered);
    EXPECT_EQ(stations[3].frames.size(), 500U);
    EXPECT_TRUE(other_wire.incoming().empty());
}

TEST_F(Fabric, ANewFrameDoesNotTakeTheTurnOfHeldOnes) {
    const auto nth = [](u32 i) { return frame(mac(farther), mac(far), i, 1000); };
    u32 offered = 0;
    while (wire.incoming().empty())
        wire.receive(nth(offered++));
    other_wire.sent(offered - 1);
    fabric.run(); // grants the turn, which `wire` takes in the next run
    wire.receive(nth(offered));
    fabric.run();
    EXPECT_EQ(drain(other_wire), (std::vector{nth(offered - 1), nth(offered)}));
}

TEST_F(Fabric, AWireThatGoesFreesAllWhoWaitedForIt) {
    auto doomed = std::make_unique<StagedPort>(fabric, shape);
    doomed->receive(frame(mac(far), mac(far)));
    fill_wire(0);
    while (other_wire.receive(frame(mac(far), mac(farther), 0, 1000))) {
    }
    doomed.reset();
    EXPECT_TRUE(stations[0].resumed);
    EXPECT_TRUE(other_wire.incoming().empty());
    EXPECT_EQ(send(0, mac(far), 1), 1U);
    EXPECT_EQ(drain(wire).size(), 1U);
}

} // namespace
} // namespace nohca::test
