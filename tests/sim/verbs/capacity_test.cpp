// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What create grants can all be used, and not one request more.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(Capacity);
NOHCA_FOR_EACH_CALLER(Limits);

/// `count` SGEs of one byte each, in a row.
std::vector<Sge> single_bytes(const Region& region, u32 count) {
    std::vector<Sge> sges(count);
    for (u32 i = 0; i < count; ++i)
        sges[i] = region.sge(i, 1);
    return sges;
}

TEST_P(Capacity, AllOfItIsUsableLapAfterLap) {
    using queues::WorkCapacity;
    for (const WorkCapacity wanted :
         {WorkCapacity{1, 1, 0}, {3, 2, 33}, {5, 7, 0}, {8, 1, 512}, {9, 32, 100}}) {
        const auto [client, server] =
            connect(a, b, {}, {.send = wanted, .receive = {wanted.requests, wanted.sges}});
        const nohca_qp_caps caps = client.caps();
        ASSERT_TRUE(caps.send_requests >= wanted.requests && caps.send_sges >= wanted.sges &&
                    caps.inline_bytes >= wanted.inline_bytes &&
                    caps.receive_requests >= wanted.requests && caps.receive_sges >= wanted.sges);
        std::vector scatter = single_bytes(remote, caps.receive_sges);
        scatter.back().length = 512;
        const auto gathered = single_bytes(local, caps.send_sges);

        for (int lap = 0; lap < 4; ++lap) {
            Send request = lap % 2 == 0
                               ? Send{.sges = gathered}
                               : Send{.sges = {local.sge(0, caps.inline_bytes)}, .flags = inlined};
            local.randomize();
            for (u32 id = 0; id < caps.receive_requests; ++id)
                server.post_receive(id, scatter);
            EXPECT_REFUSED(ENOMEM, server.post_receive(99, scatter));
            for (; request.id < caps.send_requests; ++request.id)
                client.post(request);
            // A slot is free once its completion has been polled, and no sooner.
            settle();
            EXPECT_REFUSED(ENOMEM, client.post(request));
            expect_completions(client.send_cq(), run_of(0, caps.send_requests));
            expect_completions(server.receive_cq(), run_of(0, caps.send_requests));
            EXPECT_TRUE(arrived(lap % 2 == 0 ? caps.send_sges : caps.inline_bytes));

            // The next lap starts one slot further on.
            server.post_receive(0, {});
            client.run({});
            server.receive_cq().wait();
        }
        EXPECT_REFUSED(EINVAL, client.post({.sges = single_bytes(local, caps.send_sges + 1)}));
        EXPECT_REFUSED(
            EINVAL, client.post({.sges = {local.sge(0, caps.inline_bytes + 1)}, .flags = inlined}));
        EXPECT_REFUSED(EINVAL, server.post_receive(0, single_bytes(remote, caps.receive_sges + 1)));
        expect_completions(client.send_cq(), {});
    }
}

TEST_P(Capacity, ADatagramHasRoomForItsAddressToo) {
    Qp& receiver = datagram_qp(b);
    for (const u32 sges : {0U, 1U, 4U, 32U}) {
        Qp& sender = datagram_qp(a, {.send = {2, sges, sges * 16}});
        const nohca_qp_caps caps = sender.caps();
        const Destination to = receiver.address();
        sender.post({.id = 0, .sges = single_bytes(local, caps.send_sges), .to = to});
        sender.post(
            {.id = 1, .sges = {local.sge(0, caps.inline_bytes)}, .flags = inlined, .to = to});
        receiver.post_receive(0, {remote.sge(0, 1024)});
        receiver.post_receive(1, {remote.sge(1024, 1024)});
        expect_completions(receiver.receive_cq(), {{0}, {1}});
        EXPECT_TRUE(remote.contents(40, caps.send_sges) == local.contents(0, caps.send_sges));
        EXPECT_TRUE(remote.contents(1064, caps.inline_bytes) ==
                    local.contents(0, caps.inline_bytes));
    }
}

TEST_P(Capacity, UnsignalledSendsFreeTheirSlotsAtTheNextSignalledOne) {
    const auto [client, server] = connect(a, b, {}, {.send = {4, 1}});
    const Send quiet{.id = 9, .opcode = Op::write, .flags = unsignalled};
    for (int lap = 0; lap < 3; ++lap) {
        client.post(quiet);
        client.post(quiet);
        client.post(write(1));
        if (lap == 0)
            client.post(quiet);
        settle();
        EXPECT_REFUSED(ENOMEM, client.post(quiet));
        expect_one(client.send_cq(), {1});
        client.post(write(2));
        expect_one(client.send_cq(), {2});
        client.post(quiet);
    }
}

TEST_P(Capacity, SignalAllCompletesEveryRequest) {
    const auto [client, server] = connect(a, b, {}, {.signal_all = true});
    client.post({.id = 1, .opcode = Op::write, .flags = unsignalled});
    expect_one(client.send_cq(), {1});
}

TEST_P(Capacity, OneSidedQpsShareAnIdleCqOfOneEntry) {
    Cq& idle_a = a.create_cq({.entries = 1});
    Cq& idle_b = b.create_cq({.entries = 1});
    idle_a.arm();
    idle_b.arm();
    for (int i = 0; i < 4; ++i) {
        const auto [client, server] =
            connect(a, {.receive = {}, .receive_cq = &idle_a}, b, {.send = {}, .send_cq = &idle_b});
        EXPECT_EQ(client.caps().receive_requests + server.caps().send_requests, 0U);
        EXPECT_REFUSED(EINVAL, client.post_receive(1, {}));
        EXPECT_REFUSED(EINVAL, server.post({}));
        server.post_receive(2, {remote.sge()});
        client.post(send(3));
        expect_one(client.send_cq(), {3});
        expect_one(server.receive_cq(), {2});

        client.move_to(QpState::error);
        server.move_to(QpState::error);
        EXPECT_REFUSED(EINVAL, client.post_receive(1, {}));
        EXPECT_REFUSED(EINVAL, server.post({}));
    }
    for (Cq* idle : {&idle_a, &idle_b}) {
        expect_completions(*idle, {});
        expect_events(*idle, {});
    }
}

TEST_P(Capacity, AQpWithNeitherSideServesItsPeer) {
    const auto [client, server] = connect(a, {}, b, {.send = {}, .receive = {}}, {.rnr_retry = 0});
    client.post(write(1));
    client.post(read(2));
    client.post(send(3));
    expect_completions(client.send_cq(), {{1}, {2}, {3, Status::rnr_retries_exceeded}});
    server.move_to(QpState::reset);
}

TEST_P(Limits, AreThoseOfALargeAdapter) {
    const nohca_caps& caps = a.host().caps();
    EXPECT_TRUE(caps.max_qps >= 65536 && caps.max_cqs >= 65536 && caps.max_keys >= 1U << 20);
    EXPECT_TRUE(caps.max_work_depth >= 32768 && caps.max_cqes >= 1U << 20);
    EXPECT_TRUE(caps.max_sges >= 32 && caps.max_inline >= 512 && caps.max_message >= 1U << 31);
    EXPECT_TRUE(caps.max_reads >= 128 && caps.max_fast_pages >= 512);
    EXPECT_EQ(caps.page_sizes, (u64{2} << 30) - 4096);
}

TEST_P(Limits, CreateFailsCleanlyAboveThem) {
    const nohca_caps& caps = a.host().caps();
    Cq& cq = a.create_cq();
    const auto create = [&](queues::WorkCapacity send, queues::WorkCapacity receive) {
        a.destroy(
            a.create_qp({.send = send, .receive = receive, .send_cq = &cq, .receive_cq = &cq}));
    };
    create({caps.max_work_depth, 1}, {caps.max_work_depth, 1});
    create({1, caps.max_sges, caps.max_inline}, {1, caps.max_sges});
    for (const u32 depth : {caps.max_work_depth + 1, 0x80000001U, ~0U}) {
        EXPECT_REFUSED(EINVAL, create({depth, 1}, {1, 1}));
        EXPECT_REFUSED(EINVAL, create({1, 1}, {depth, 1}));
        EXPECT_REFUSED(EINVAL, a.create_srq(depth));
    }
    for (const u32 sges : {caps.max_sges + 1, 1U << 28}) {
        EXPECT_REFUSED(EINVAL, create({1, sges}, {1, 1}));
        EXPECT_REFUSED(EINVAL, create({1, 1}, {1, sges}));
        EXPECT_REFUSED(EINVAL, a.create_srq(1, sges));
    }
    for (const u32 bytes : {caps.max_inline + 1, ~0U})
        EXPECT_REFUSED(EINVAL, create({1, 1, bytes}, {1, 1}));
    // A CQ's ring has one slot more than it has entries.
    for (const u32 entries : {0U, caps.max_cqes + 1, ~0U})
        EXPECT_REFUSED(EINVAL, a.create_cq({.entries = entries}));
    EXPECT_REFUSED(EINVAL, a.create_srq(0));
    EXPECT_EQ(a.host().counter(Counter::qps) + a.host().counter(Counter::srqs), 0U);
}

TEST_P(Limits, QpNumbersAreNotReusedSoon) {
    Cq& cq = a.create_cq();
    std::set<hw::QpNum> seen{hw::QpNum::none, hw::QpNum::gsi, hw::QpNum::multicast};
    for (int i = 0; i < 300; ++i) {
        Qp& qp = a.create_qp({.send = {}, .receive = {}, .send_cq = &cq, .receive_cq = &cq});
        ASSERT_TRUE(seen.insert(qp.number()).second);
        a.destroy(qp);
    }
}

using DeepQueues = TwoHosts;

// A completion names its request by 16 bits of the index.
TEST_F(DeepQueues, StayExactBeyondTheIndexInACompletion) {
    const u32 depth = a.host().caps().max_work_depth;
    const auto [client, server] = connect(a, {.send = {depth, 1}, .receive = {}}, b, {});
    Send request{.opcode = Op::write};
    for (int lap = 0; lap < 3; ++lap) {
        for (u32 i = 1; i <= depth; ++i) {
            request.flags.set(SendFlag::signalled, i == depth);
            ++request.id;
            client.post(request);
        }
        EXPECT_REFUSED(ENOMEM, client.post(request));
        EXPECT_EQ(client.send_cq().wait().id, request.id);
    }
}

TEST_P(Limits, AnIdleConnectedQpCostsTheFirmwareLittleBeyondItsDepths) {
    Qp& first = connect(a, b).client;
    const auto bytes_each = [&](u32 depth, u8 reads) {
        constexpr size_t count = 256;
        const size_t before = a.host().adapter().allocated_bytes();
        for (size_t made = 0; made < count; ++made) {
            Qp& qp = a.create_qp({.send = {depth, 1},
                                  .receive = {depth, 1},
                                  .send_cq = &first.send_cq(),
                                  .receive_cq = &first.send_cq()});
            qp.bring_up(qp.attributes_towards(first, {.psn = 0, .max_reads = reads}));
        }
        const size_t each = (a.host().adapter().allocated_bytes() - before) / count;
        RecordProperty("bytes at depth " + std::to_string(depth), static_cast<int>(each));
        return each;
    };
    EXPECT_LT(bytes_each(16, 1), 2048U);
    EXPECT_LT(bytes_each(128, 16), 4352U);
}

} // namespace
} // namespace nohca::sim
