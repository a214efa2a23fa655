// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each fault that an adapter commits on demand, by its effect.
#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

using enum hw::FaultKind;

struct Injection : Verbs {
    u32 set(const hw::Fault& fault) { return ask(a, hw::SetFault{.fault = fault}); }
    u64 hits() { return ask(a, hw::QueryFault{}).hits; }

    Time time_of(Qp& qp, const Send& request) {
        const Time start = world.now();
        EXPECT_TRUE(qp.run(request).ok());
        return world.now() - start;
    }

    /// Which of 200 datagrams arrive, in order, and as often as they do.
    std::vector<u32> datagrams(Process& sender, Process& receiver) {
        Qp& from = datagram_qp(sender);
        Qp& to = datagram_qp(receiver, {.receive = {512, 1}});
        Region& buffer = receiver.create_region(64);
        for (u32 id = 0; id < 512; ++id)
            to.post_receive(id, {buffer.sge()});
        for (u32 id = 0; id < 200; ++id)
            from.run({.opcode = Op::send_immediate, .immediate = id, .to = to.address()});
        world.run_for(10 * millisecond);
        std::vector<u32> arrived;
        for (const Completion& completion : to.receive_cq().poll_all())
            arrived.push_back(completion.immediate.value_or(0));
        return arrived;
    }
};
NOHCA_VARIANTS(Injection, NOHCA_USERS);

TEST_P(Injection, LossIsSeededAndStrikesBothWays) {
    std::vector<std::vector<u32>> runs;
    for (const u64 seed : {1, 1, 2}) {
        const u32 id = set({.odds = hw::certain / 4, .kind = loss, .seed = seed});
        runs.push_back(runs.size() == 1 ? datagrams(b, a) : datagrams(a, b));
        EXPECT_EQ(hits(), 200 - runs.back().size());
        EXPECT_NEAR(runs.back().size(), 150, 25);
        ask(a, hw::ClearFault{.id = id});
    }
    EXPECT_EQ(runs[0], runs[1]);
    EXPECT_NE(runs[0], runs[2]);
    EXPECT_EQ(datagrams(a, b).size(), 200);
    EXPECT_SAYS(why(a), "the fault \"loss\" was injected");
}

TEST_P(Injection, ReorderingDuplicationAndCorruption) {
    set({.odds = hw::certain / 4, .kind = reordering, .amount = millisecond});
    const std::vector<u32> shuffled = datagrams(a, b);
    EXPECT_EQ(shuffled.size(), 200);
    EXPECT_FALSE(std::ranges::is_sorted(shuffled));

    ask(a, hw::ClearFault{});
    set({.kind = duplication});
    EXPECT_EQ(datagrams(a, b).size(), 400);
    EXPECT_EQ(datagrams(a, a).size(), 400);

    ask(a, hw::ClearFault{});
    set({.kind = corruption});
    EXPECT_TRUE(datagrams(b, a).empty());
    EXPECT_EQ(a.host().counter(Counter::rx_bad_icrc), 200);
}

TEST_P(Injection, RcSurvivesThemAllAtOnce) {
    for (const hw::FaultKind kind : {loss, reordering, duplication, corruption})
        set({.odds = hw::certain / 20,
             .kind = kind,
             .amount = 100 * microsecond,
             .seed = raw(kind)});
    Qp& client = connect(a, b).client;
    for (u32 round = 0; round < 40; ++round) {
        (round % 2 == 0 ? local : remote).randomize();
        ASSERT_TRUE(
            client.run((round % 2 == 0 ? write(1, region_size) : read(1, region_size))).ok());
        ASSERT_TRUE(arrived(region_size));
    }
    EXPECT_GT(a.host().counter(Counter::retransmitted_packets), 0);
}

TEST_P(Injection, DelayAimedAtOneQp) {
    Qp& slow = connect(a, b).client;
    Qp& quick = connect(a, b).client;
    set({.qp = slow.number(), .kind = delay, .amount = 2 * millisecond});
    EXPECT_NEAR(time_of(slow, read(1)), 4 * millisecond, 100 * microsecond);
    EXPECT_LT(time_of(quick, read(1)), 100 * microsecond);
}

TEST_P(Injection, RateHoldsBackWithoutLoss) {
    Qp& client = connect(a, b).client;
    set({.kind = rate, .amount = 8'000'000});
    // A byte takes a microsecond, and the headers add 6%.
    for (const Send& request : {write(1, region_size), read(2, region_size)})
        EXPECT_NEAR(time_of(client, request), 1.06 * region_size * microsecond, 300 * microsecond);
    EXPECT_EQ(a.host().counter(Counter::retransmitted_packets), 0);
}

TEST_P(Injection, PartitionCutsOnePeer) {
    Process& third = world.add_host().spawn();
    set({.kind = partition, .peer = b.host().gid()});
    EXPECT_EQ(connect(a, b, {.timeout = 10}).client.run(write(1)).status, Status::retries_exceeded);
    EXPECT_SAYS(why(a), "RETRY_EXC_ERR: the fault \"partition\" was injected");
    EXPECT_TRUE(datagrams(b, a).empty());
    EXPECT_EQ(datagrams(a, third).size(), 200);
}

TEST_P(Injection, LinkDown) {
    const u32 changes = a.host().port_changes;
    set({.kind = link_down});
    EXPECT_EQ(ask(a, hw::QueryFault{}).kind, link_down);
    EXPECT_TRUE(datagrams(a, b).empty());
    EXPECT_SAYS(why(a), "the port is down");
    ask(a, hw::ClearFault{});
    EXPECT_EQ(datagrams(a, b).size(), 200);
    EXPECT_EQ(a.host().port_changes, changes + 2);
}

TEST_P(Injection, NthRequestFails) {
    Qp& spared = connect(a, b).client;
    Qp& client = connect(a, b).client;
    set({.qp = client.number(),
         .kind = fail_request,
         .status = Status::remote_access,
         .amount = 3});
    for (u32 id = 1; id <= 4; ++id) {
        EXPECT_TRUE(spared.run(write(id)).ok());
        client.post(write(id));
    }
    expect_completions(
        client.send_cq(),
        {{1}, {2}, {3, Status::remote_access, Cause::injected}, {4, Status::flushed}});
    EXPECT_SAYS(why(a), "REM_ACCESS_ERR: the fault \"fail-request\" was injected");
}

TEST_P(Injection, ForcedRnr) {
    const auto [client, server] = connect(b, a);
    server.post_receive(1, {});
    set({.kind = rnr, .amount = 2});
    EXPECT_TRUE(client.run({}).ok());
    EXPECT_EQ(b.host().counter(Counter::rx_rnr_naks), 2);
}

TEST_P(Injection, CqOverrun) {
    Qp& client = connect(a, b).client;
    set({.kind = cq_overrun, .amount = 2});
    EXPECT_TRUE(client.run(write(1)).ok());
    client.post(write(2));
    expect_events(client.send_cq(), {EventType::cq_error});
    expect_events(client, {EventType::qp_fatal});
}

TEST_P(Injection, MailboxTimeoutKillsTheDevice) {
    set({.kind = mailbox_timeout, .amount = 2});
    EXPECT_EQ(hits(), 0);
    a.create_cq();
    EXPECT_REFUSED(ENODEV, a.create_cq());
    EXPECT_SAYS(a.host().death(), "did not answer");
}

TEST_P(Injection, FatalErrorFlushesEverything) {
    Qp& client = connect(a, b).client;
    set({.kind = fatal, .amount = 2});
    EXPECT_TRUE(client.run(write(1)).ok());
    EXPECT_EQ(client.run(write(2)).status, Status::flushed);
    EXPECT_EQ(a.host().adapter().device().state(), hw::DeviceState::failed);
    settle();
    EXPECT_SAYS(a.host().death(), "fatal error");
}

TEST_P(Injection, BadFaultsAreRefused) {
    for (const hw::Fault& fault :
         std::initializer_list<hw::Fault>{{.odds = hw::certain + 1, .kind = loss},
                                          {.kind = delay},
                                          {.kind = delay, .amount = hw::longest_delay + 1},
                                          {.kind = rate, .amount = hw::lowest_rate - 1},
                                          {.kind = fail_request, .amount = 1},
                                          {.qp = hw::QpNum{5}, .kind = link_down}})
        EXPECT_REFUSED(EINVAL, set(fault));
    EXPECT_REFUSED(EOPNOTSUPP, set({.kind = hw::FaultKind{99}}));
    EXPECT_REFUSED(ENOENT, ask(a, hw::ClearFault{.id = 1}));
    for (u32 count = 0; count < hw::max_faults; ++count)
        set({.kind = rnr});
    EXPECT_REFUSED(ENOMEM, set({.kind = rnr}));
}

} // namespace
} // namespace nohca::sim
