// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// ECN marks, CNPs and DCQCN, behind a slow port; and the link's stated rate.
#include <numeric>

#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

/// Keeps sixteen requests under way.
struct Stream {
    static constexpr u32 length = 16 * 1024;

    Stream(Process& from, Process& to, Op op)
        : qp(connect(op == Op::read ? to : from, op == Op::read ? from : to,
                     {.mtu = hw::Mtu::bytes_4096})
                 .client),
          request{0,
                  op,
                  {qp.process().create_region(length).sge()},
                  (op == Op::read ? from : to).create_region(length).at()} {}

    void go_on() {
        for (; posted < 16; ++posted)
            qp.post(request);
        while (const auto completion = qp.send_cq().poll()) {
            ASSERT_EQ(completion->status, Status::success);
            ++done;
            qp.post(request);
        }
    }

    Qp& qp;
    Send request;
    u32 posted = 0;
    u64 done = 0;
};

struct Congestion : Verbs {
    /// The payload of each stream, in bits a second.
    std::vector<double> measure(Time duration) {
        for (Stream& stream : streams)
            stream.done = 0;
        for (const Time end = world.now() + duration; world.now() < end && !HasFatalFailure();) {
            for (Stream& stream : streams)
                stream.go_on();
            world.step(end);
        }
        std::vector<double> rates;
        for (const Stream& stream : streams)
            rates.push_back(static_cast<double>(stream.done) * Stream::length * 8e9 /
                            static_cast<double>(duration));
        return rates;
    }

    void crowd_in(u64 rate, Op op, Time span) {
        ask(b, hw::SetFault{{.kind = hw::FaultKind::rate, .amount = rate, .way = hw::Way::in}});
        for (u32 count = 0; count < 16; ++count)
            streams.emplace_back(world.add_host({.watch_time = 0}).spawn(), b, op);
        measure(span);
        const u64 dropped_at_first = b.host().counter(Counter::rx_dropped);
        const std::vector<double> rates = measure(span);
        const double total = std::reduce(rates.begin(), rates.end());
        const auto [least, most] = std::ranges::minmax(rates);
        RecordProperty("use", std::to_string(total / static_cast<double>(rate)));
        RecordProperty("least", std::to_string(least * 16 / total));
        RecordProperty("most", std::to_string(most * 16 / total));
        EXPECT_GT(total, 0.85 * static_cast<double>(rate));
        EXPECT_GT(least, 0.5 * total / 16);
        EXPECT_LT(most, 2 * total / 16);
        EXPECT_LT(b.host().counter(Counter::rx_dropped) - dropped_at_first, 50);
        EXPECT_GE(b.host().counter(Counter::np_ecn_marked_roce_packets),
                  b.host().counter(Counter::np_cnp_sent));
        EXPECT_GT(b.host().counter(Counter::np_cnp_sent), 16);
    }

    std::list<Stream> streams;
};
NOHCA_VARIANTS(Congestion, NOHCA_USERS);

TEST_P(Congestion, SixteenWritersShareASlowPort) {
    crowd_in(100'000'000, Op::write, 3 * second / 2);
}

TEST_P(Congestion, ReadDataFromSixteenPeersSharesAPort) {
    crowd_in(300'000'000, Op::read, second);
}

TEST_P(Congestion, NobodyStarvesAtAPortThatIsTooSlowForAll) {
    ask(b, hw::SetFault{{.kind = hw::FaultKind::rate, .amount = 15'000'000, .way = hw::Way::in}});
    for (u32 count = 0; count < 16; ++count)
        streams.emplace_back(world.add_host({.watch_time = 0}).spawn(), b, Op::write);
    EXPECT_GT(std::ranges::min(measure(2 * second)), 0);
}

TEST_P(Congestion, ASenderRecovers) {
    streams.emplace_back(a, b, Op::write);
    ask(b, hw::SetFault{{.kind = hw::FaultKind::rate, .amount = 50'000'000, .way = hw::Way::in}});
    measure(second);
    EXPECT_NEAR(measure(second)[0], 45e6, 5e6);
    const u64 heard = a.host().counter(Counter::rp_cnp_handled);
    EXPECT_GT(heard, 0);
    ask(b, hw::ClearFault{});
    ask(a, hw::SetFault{{.kind = hw::FaultKind::rate, .amount = 500'000'000, .way = hw::Way::out}});
    measure(second / 4);
    EXPECT_GT(measure(second / 20)[0], 450e6);
    EXPECT_EQ(a.host().counter(Counter::rp_cnp_handled), b.host().counter(Counter::np_cnp_sent));
}

TEST_P(Congestion, AStatedRateIsShownAndCanBeEnforced) {
    streams.emplace_back(a, b, Op::write);
    ask(a, hw::SetLinkRate{{.mbps = 2500, .lanes = 1}});
    EXPECT_EQ(ask(a, hw::QueryPort{}).speed_mbps, 2500);
    EXPECT_GT(measure(millisecond)[0], 5e9);
    ask(a, hw::SetLinkRate{{.mbps = 2500, .lanes = 1, .enforced = 1}});
    // It is no fault, and leaves room for all of those.
    for (u32 count = 0; count < hw::max_faults; ++count)
        ask(a, hw::SetFault{{.kind = hw::FaultKind::rnr}});
    EXPECT_REFUSED(ENOMEM, ask(a, hw::SetFault{{.kind = hw::FaultKind::rnr}}));
    ask(a, hw::ClearFault{});
    EXPECT_EQ(ask(a, hw::QueryFault{}).kind, hw::FaultKind::none);
    EXPECT_NEAR(measure(50 * millisecond)[0], 2.45e9, 0.1e9);
    EXPECT_EQ(a.host().port_changes, 2);

    EXPECT_REFUSED(EINVAL, ask(a, hw::SetLinkRate{{.mbps = 1000, .lanes = 1}}));
    EXPECT_REFUSED(EINVAL, ask(a, hw::SetLinkRate{{.mbps = 7500, .lanes = 3}}));
    EXPECT_REFUSED(EPERM, ask(a, hw::SetLinkRate{hw::default_link_rate}, 1000));
}

TEST_P(Congestion, AFaultCanAimAtOneWayAndOnePeer) {
    Process& c = world.add_host().spawn();
    const auto arrives = [&](Process& from, Process& to) {
        Qp& receiver = datagram_qp(to);
        receiver.post_receive(1, {to.create_region(64).sge()});
        datagram_qp(from).post({.to = receiver.address()});
        settle();
        return receiver.receive_cq().poll().has_value();
    };
    ask(a, hw::SetFault{{.kind = hw::FaultKind::loss,
                         .peer = b.host().gid(GidIndex::ipv4),
                         .way = hw::Way::out}});
    EXPECT_FALSE(arrives(a, b));
    EXPECT_TRUE(arrives(b, a));
    EXPECT_TRUE(arrives(a, c));
    ask(a, hw::ClearFault{});
    ask(a, hw::SetFault{{.kind = hw::FaultKind::partition, .way = hw::Way::in}});
    EXPECT_TRUE(arrives(a, b));
    EXPECT_FALSE(arrives(c, a));
}

} // namespace
} // namespace nohca::sim
