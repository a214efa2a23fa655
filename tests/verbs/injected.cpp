// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each fault of `nohca fault`, by what a program sees of it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "support/traffic.hpp"

using namespace checks;

/// One that leaves the device alive. tests/guest/test_faults.py finds these by reading this file.
#define FAULT_CHECK(name) PROGRAM(name)

namespace {

constexpr u32 datagram_count = 100;

void nohca_fault(const std::string& arguments) {
    trying("nohca fault %s", arguments.c_str());
    EXPECT_OK(std::system(("exec nohca fault " + arguments).c_str()));
}

class Fault {
public:
    explicit Fault(const std::string& text) { nohca_fault("set " + text); }
    Fault(const std::string& text, const ibv_qp* qp)
        : Fault(text + " --qp " + std::to_string(qp->qp_num)) {}
    Fault(const Fault&) = delete;
    ~Fault() { nohca_fault("clear"); }
};

/// The numbers of the datagrams that get through a fault, once `at_least` have.
std::vector<u32> datagrams_through(Rig& rig, const std::string& text, size_t at_least = 0) {
    const Link link(rig, {.type = IBV_QPT_UD, .cap = {4, 256, 1, 1, 0}});
    const auto send = [&](u32 number) {
        Work work = link.work(IBV_WR_SEND_WITH_IMM, 8);
        work.immediate = number;
        run(link.from, work);
    };
    for (u32 count = 0; count <= 2 * datagram_count; ++count)
        receive(link.to, link.target.sge(0, 64));
    {
        const Fault fault(text, link.to);
        for (u32 number = 0; number < datagram_count; ++number)
            send(number);
    }
    send(datagram_count);

    std::vector<u32> arrived;
    for (bool ended = false; !ended || arrived.size() < at_least;) {
        const u32 number = next(link.received).imm_data;
        ended |= number == datagram_count;
        if (number != datagram_count)
            arrived.push_back(number);
    }
    return arrived;
}

u64 time_of(const Link& link, const Work& work, u32 times) {
    const u64 start = now();
    for (u32 count = 0; count < times; ++count)
        run(link.from, work);
    return now() - start;
}

/// Passes over other events.
void await_event(const Rig& rig, ibv_event_type type) {
    ibv_async_event event{};
    do {
        if (!is_readable(rig.context->async_fd, patience))
            fail(ibv_event_type_str(type));
        EXPECT_OK(ibv_get_async_event(rig.context, &event));
        ibv_ack_async_event(&event);
    } while (event.event_type != type);
}

ibv_port_state port_state(const Rig& rig) {
    ibv_port_attr port{};
    EXPECT_OK(ibv_query_port(rig.context, 1, &port));
    return port.state;
}

/// A dead device has no counters in which to look for leaks, so the check ends here.
[[noreturn]] void expect_death(Rig& rig, void (*cause)(Rig&, const Link&)) {
    {
        const Link link(rig);
        receive(link.to, link.target.sge(0, 64), 7);
        cause(rig, link);
        await_event(rig, IBV_EVENT_DEVICE_FATAL);
        EXPECT_EQ(next(link.received, IBV_WC_WR_FLUSH_ERR).wr_id, 7);
    }
    std::puts("the device died, and its work was flushed");
    std::exit(0);
}

} // namespace

FAULT_CHECK(loss_follows_its_seed) {
    const std::vector<u32> arrived = datagrams_through(rig, "loss 25% --seed 7");
    EXPECT_GE(arrived.size(), 60);
    EXPECT_LE(arrived.size(), 90);
    EXPECT(datagrams_through(rig, "loss 0.25 --seed 7") == arrived);
    EXPECT(datagrams_through(rig, "loss 25% --seed 8") != arrived);
}

FAULT_CHECK(reorder_shuffles_and_loses_nothing) {
    std::vector<u32> arrived = datagrams_through(rig, "reorder 25% --hold 200ms", datagram_count);
    EXPECT(!std::ranges::is_sorted(arrived));
    std::ranges::sort(arrived);
    std::vector<u32> all(datagram_count);
    std::iota(all.begin(), all.end(), 0);
    EXPECT(arrived == all);
}

FAULT_CHECK(duplicate_delivers_twice) {
    const std::vector<u32> arrived = datagrams_through(rig, "duplicate 100%");
    for (u32 number = 0; number < datagram_count; ++number)
        EXPECT_EQ(std::ranges::count(arrived, number), 2);
}

FAULT_CHECK(corrupt_packets_fail_their_icrc) {
    const u64 before = rig.counter("rx_bad_icrc");
    const size_t arrived = datagrams_through(rig, "corrupt 50%").size();
    EXPECT_LE(arrived, 70);
    EXPECT_EQ(rig.counter("rx_bad_icrc") - before, datagram_count - arrived);
}

FAULT_CHECK(delay_holds_request_and_answer) {
    const Link link(rig);
    const Fault fault("delay 100ms");
    EXPECT_GE(time_of(link, link.work(IBV_WR_RDMA_READ, 8), 1), 190 * millisecond);
}

FAULT_CHECK(rate_limits_throughput) {
    const Link link(rig);
    const Fault fault("rate 8Mbit");
    EXPECT_GE(time_of(link, link.work(IBV_WR_RDMA_WRITE, 20'000), 10), 190 * millisecond);
}

FAULT_CHECK(link_down_takes_the_port_down) {
    {
        const Fault fault("link-down");
        await_event(rig, IBV_EVENT_PORT_ERR);
        EXPECT_EQ(port_state(rig), IBV_PORT_DOWN);
    }
    await_event(rig, IBV_EVENT_PORT_ACTIVE);
    EXPECT_EQ(port_state(rig), IBV_PORT_ACTIVE);
}

FAULT_CHECK(fail_request_strikes_the_nth_of_one_qp) {
    const Link link(rig);
    const Link spared(rig);
    const Fault fault("fail-request 3 --status rem_op_err", link.from);
    for (const ibv_wc_status status :
         {IBV_WC_SUCCESS, IBV_WC_SUCCESS, IBV_WC_REM_OP_ERR, IBV_WC_WR_FLUSH_ERR}) {
        run(spared.from, spared.work(IBV_WR_RDMA_WRITE, 8));
        run(link.from, link.work(IBV_WR_RDMA_WRITE, 8), status);
    }
}

FAULT_CHECK(rnr_hides_a_posted_receive) {
    const Link link(rig);
    const u64 before = rig.counter("rx_rnr_naks");
    const Fault fault("rnr 3", link.to);
    link.deliver(1);
    EXPECT_EQ(rig.counter("rx_rnr_naks") - before, 3);
}

FAULT_CHECK(cq_overrun_breaks_the_cq_and_its_qp) {
    const Link link(rig);
    const Fault fault("cq-overrun 2", link.from);
    run(link.from, link.work(IBV_WR_RDMA_WRITE, 8));
    post(link.from, link.work(IBV_WR_RDMA_WRITE, 8));
    rig.expect_event(IBV_EVENT_CQ_ERR, link.sent);
    rig.expect_event(IBV_EVENT_QP_FATAL, link.from);
}

PROGRAM(fatal_kills_the_device) {
    expect_death(rig, [](Rig&, const Link& link) {
        nohca_fault("set fatal 2");
        run(link.from, link.work(IBV_WR_RDMA_WRITE, 8));
        run(link.from, link.work(IBV_WR_RDMA_WRITE, 8), IBV_WC_WR_FLUSH_ERR);
    });
}

PROGRAM(mailbox_timeout_kills_the_device) {
    expect_death(rig, [](Rig& rig, const Link&) {
        nohca_fault("set mailbox-timeout 2");
        const Cq first = rig.cq();
        EXPECT_REFUSED(ibv_alloc_pd(rig.context), ENODEV);
    });
}

FAULT_CHECK(slow_paging_holds_a_page_back) {
    const Link link(rig);
    const Region paged(rig.pd, 4 * kib, all_rights | IBV_ACCESS_ON_DEMAND);
    const Fault fault("slow-paging 80ms", link.to);
    EXPECT_GE(time_of(link, {IBV_WR_RDMA_WRITE, link.source.sge(0, 8), paged.remote()}, 1),
              80 * millisecond);
}
