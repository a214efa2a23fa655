// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Many adapters or many QPs, with staging rings much smaller than their load.
#include "fixture.hpp"

namespace nohca::sim {
namespace {

struct Crowd : testing::Test {
    static constexpr size_t size = 64;
    static constexpr size_t ring = 16 * 1024;
    static constexpr Time patience = 2 * millisecond;

    struct Node {
        Process& process;
        Cq& cq;
    };

    struct Transfer {
        Qp& qp;
        Region& source;
        Region& target;
        bool stalled;
    };

    Crowd() {
        world.network().path = Path::wire;
        world.network().rings = {.ring = ring, .reserve = 1024, .patience = patience};
        for (size_t i = 0; i < size; ++i) {
            Process& process = world.add_host({.watch_time = 0}).spawn();
            nodes.push_back({process, process.create_cq()});
        }
    }

    /// Connects two nodes, and plans a write one way or both.
    void join(size_t one, size_t other, u32 length, bool both_ways) {
        const auto end = [&](size_t node) -> Qp& {
            Cq* cq = &nodes[node].cq;
            return nodes[node].process.create_qp(
                {.send = {1, 1}, .receive = {}, .send_cq = cq, .receive_cq = cq});
        };
        const auto plan = [&](Qp& from, Qp& to) {
            transfers.push_back({from, from.process().create_region(length).randomize(),
                                 to.process().create_region(length),
                                 one == sleeper || other == sleeper});
        };
        const Pair pair{end(one), end(other)};
        connect(pair.client, pair.server, {.mtu = hw::Mtu::bytes_4096});
        plan(pair.client, pair.server);
        if (both_ways)
            plan(pair.server, pair.client);
    }

    /// Everything else finishes while the sleeper's cable stands still, and the rest after that.
    void run() {
        Network::Attachment& cable = nodes[sleeper].process.host().adapter().cable();
        cable.stalled = true;
        for (size_t id = 0; id < transfers.size(); ++id) {
            const Transfer& transfer = transfers[id];
            transfer.qp.post({id, Op::write, {transfer.source.sge()}, transfer.target.at()});
        }
        const size_t held_up = std::ranges::count(transfers, true, &Transfer::stalled);
        ASSERT_TRUE(finish(transfers.size() - held_up, 60 * millisecond)) << finished;
        EXPECT_EQ(finished, transfers.size() - held_up);
        const auto oldest = cable.uplink().outgoing().oldest();
        EXPECT_GT(oldest.value().age(world.now()), 100 * microsecond);

        cable.stalled = false;
        ASSERT_TRUE(finish(transfers.size(), second)) << finished;
    }

    bool finish(size_t count, Time limit) {
        return world.run_until(
            [&] {
                for (const Node& node : nodes) {
                    while (const auto completion = node.cq.poll())
                        check(*completion);
                }
                return finished >= count;
            },
            limit);
    }

    void check(const Completion& completion) {
        const Transfer& transfer = transfers[completion.id];
        EXPECT_EQ(completion.status, Status::success);
        EXPECT_TRUE(same_bytes(transfer.source.bytes(), transfer.target.bytes()));
        ++finished;
    }

    u64 total(Counter which) const {
        u64 sum = 0;
        for (const Node& node : nodes)
            sum += node.process.host().counter(which);
        return sum;
    }

    static constexpr size_t sleeper = 17;

    World world;
    std::vector<Node> nodes;
    std::vector<Transfer> transfers;
    size_t finished = 0;
};

TEST_F(Crowd, AllToAllFinishesWhileOnePeerStalls) {
    for (size_t one = 0; one < size; ++one) {
        for (size_t other = 0; other < one; ++other)
            join(one, other, 10'000, true);
    }
    run();
    EXPECT_GT(total(Counter::wire_stalls), size);
}

TEST_F(Crowd, ManyToOneFinishesWhileOnePeerStalls) {
    for (size_t sender = 1; sender < size; ++sender)
        join(sender, 0, 32 * ring, false);
    run();
    EXPECT_GT(nodes[0].process.host().adapter().cable().downlink().counters().stalls_turn, size);
    // Back-pressure loses nothing: only the cable that stood still has dropped frames.
    EXPECT_EQ(total(Counter::retransmitted_packets),
              nodes[sleeper].process.host().counter(Counter::retransmitted_packets));
}

TEST_F(Crowd, QpsThatAlsoAcknowledgeKeepTheirPlaceInLineForTheWire) {
    constexpr u32 qps = 48;
    constexpr u32 messages = 8;
    // The first QP's peer sends it a stream, so that it always has something to acknowledge.
    for (u32 index = 0; index < qps; ++index)
        join(0, 1 + index, ring, index == 0);
    std::vector<u32> done(transfers.size());
    const auto post = [&](size_t id) {
        const Transfer& transfer = transfers[id];
        const u32 length = id == 1 ? 1 : ring;
        transfer.qp.post({id, Op::write, {transfer.source.sge(0, length)}, transfer.target.at()});
    };
    for (size_t id = 0; id < transfers.size(); ++id)
        post(id);
    ASSERT_TRUE(world.run_until(
        [&] {
            for (const Node& node : std::span(nodes).first(2)) {
                while (const auto completion = node.cq.poll()) {
                    ++done[completion->id];
                    post(completion->id);
                }
            }
            return done.back() == messages;
        },
        second));
    EXPECT_GE(done[0], messages * 3 / 4);
}

using CrowdOfQps = TwoHosts;

TEST_F(CrowdOfQps, SixteenThousandAllCarryTraffic) {
    constexpr u32 count = 16384;
    constexpr u32 length = 256;
    network.path = Path::wire;
    Cq& cq = a.create_cq({.entries = count});
    Cq& unused = b.create_cq({.entries = 1});
    Region& source = b.create_region(count * length).randomize();
    Region& target = a.create_region(count * length);
    std::vector<Qp*> clients;
    for (u32 i = 0; i < count; ++i) {
        clients.push_back(
            &a.create_qp({.send = {1, 1}, .receive = {}, .send_cq = &cq, .receive_cq = &cq}));
        connect(*clients.back(),
                b.create_qp({.send = {}, .receive = {}, .send_cq = &unused, .receive_cq = &unused}),
                {.max_reads = 1});
    }
    for (u32 i = 0; i < count; ++i)
        clients[i]->post({i, Op::read, {target.sge(i * length, length)}, source.at(i * length)});
    for (u32 i = 0; i < count; ++i)
        ASSERT_TRUE(cq.wait().ok());
    EXPECT_TRUE(same_bytes(source.bytes(), target.bytes()));
    EXPECT_EQ(a.host().counter(Counter::retransmitted_packets), 0U);
}

} // namespace
} // namespace nohca::sim
