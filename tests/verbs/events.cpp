// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Completion events with their moderation and vectors, and asynchronous events.
#include <cstdio>

#include "support/traffic.hpp"

using namespace checks;

namespace {

/// A link whose receiver has a completion channel.
struct Watched {
    explicit Watched(const Rig& rig, int vector = 0)
        : channel(ibv_create_comp_channel(rig.context)),
          link(rig, {}, {}, rig.cq(256, channel, vector)) {}

    void arm(bool solicited_only = false) const {
        EXPECT_OK(ibv_req_notify_cq(link.received, solicited_only ? 1 : 0));
    }
    void expect_event(Where where = Where::current()) const {
        EXPECT(next_event(channel, where) == link.received);
    }
    bool is_quiet() const { return !is_readable(channel->fd, 20 * millisecond); }

    Owned<ibv_comp_channel> channel;
    Link link;
};

void moderate(ibv_cq* cq, uint16_t count, uint16_t microseconds) {
    ibv_modify_cq_attr attr{IBV_CQ_ATTR_MODERATE, {count, microseconds}};
    EXPECT_OK(ibv_modify_cq(cq, &attr));
}

} // namespace

CHECK(arming_gives_one_event) {
    const Watched watched(rig);
    watched.link.deliver(0);
    next(watched.link.received);
    EXPECT(watched.is_quiet());
    watched.arm();
    EXPECT(watched.is_quiet());
    watched.link.deliver(1);
    watched.expect_event();
    watched.link.deliver(2);
    EXPECT(watched.is_quiet());
}

CHECK(solicited_arming_waits_for_a_solicited_message_or_an_error) {
    const Watched watched(rig);
    watched.arm(true);
    watched.link.deliver(0);
    EXPECT(watched.is_quiet());
    watched.link.deliver(1, 8, IBV_SEND_SOLICITED);
    watched.expect_event();
    next(watched.link.received);
    next(watched.link.received);

    move_to(watched.link.to, IBV_QPS_ERR);
    watched.arm(true);
    receive(watched.link.to, {});
    watched.expect_event();
    next(watched.link.received, IBV_WC_WR_FLUSH_ERR);
}

CHECK(arming_that_races_with_a_completion_loses_nothing) {
    const Watched watched(rig);
    const Link& link = watched.link;
    for (u64 id = 0; id < 2000; ++id) {
        receive(link.to, {}, id);
        post(link.from, {});
        ibv_wc wc{};
        while (watched.arm(), ibv_poll_cq(link.received, 1, &wc) == 0)
            watched.expect_event();
        EXPECT_EQ(wc.wr_id, id);
        next(link.sent);
    }
}

CHECK(moderation_holds_an_event_for_its_period) {
    const Watched watched(rig);
    moderate(watched.link.received, 100, 60'000);
    watched.arm();
    const u64 started = now();
    watched.link.deliver(0);
    watched.expect_event();
    EXPECT_GE(now() - started, 55 * millisecond);
}

/// On a crowded host any one event may be late, so the quickest of several counts.
CHECK(moderation_releases_an_event_at_its_count) {
    const Watched watched(rig);
    moderate(watched.link.received, 4, 65'000);
    for (Waiting waiting;; waiting.pause()) {
        watched.arm();
        const u64 started = now();
        for (u32 i = 0; i < 4; ++i)
            watched.link.deliver(i);
        watched.expect_event();
        if (now() - started < 50 * millisecond)
            return;
        for (u32 i = 0; i < 4; ++i)
            next(watched.link.received);
    }
}

/// For a test that watches /proc/interrupts.
PROGRAM(events_on_vector) {
    std::printf("%d vectors\n", rig.context->num_comp_vectors);
    const Watched watched(rig, static_cast<int>(number_argument("vector", 0)));
    for (u32 i = 0; i < number_argument("events", 1); ++i) {
        watched.arm();
        watched.link.deliver(i);
        watched.expect_event();
        next(watched.link.received);
    }
}

CHECK(every_vector_gives_events) {
    for (int vector = 0; vector < rig.context->num_comp_vectors; ++vector) {
        const Watched watched(rig, vector);
        watched.arm();
        watched.link.deliver(0);
        watched.expect_event();
    }
}

CHECK(overrun_raises_cq_error_and_qp_fatal) {
    const Link link(rig, {}, rig.cq(3));
    for (int i = 0; i <= link.sent->cqe; ++i)
        post(link.from, link.work(IBV_WR_RDMA_WRITE, 8));
    rig.expect_event(IBV_EVENT_CQ_ERR, link.sent);
    rig.expect_event(IBV_EVENT_QP_FATAL, link.from);
    EXPECT_EQ(attributes_of(link.from).qp_state, IBV_QPS_ERR);
}

CHECK(first_packet_in_rtr_raises_communication_established) {
    const Link link(rig);
    move_to(link.to, IBV_QPS_RESET);
    to_init(link.to);
    to_rtr(link.to, link.from->qp_num, rig.loopback);
    rig.expect_no_event();
    link.deliver(0);
    link.deliver(1);
    rig.expect_event(IBV_EVENT_COMM_EST, link.to);
    rig.expect_no_event();
}

CHECK(sqd_drains_and_holds_sends_until_rts) {
    const Link link(rig);
    const u64 naks = rig.counter("rx_rnr_naks");
    post(link.from, link.work(IBV_WR_SEND, 8, 1));
    for (Waiting waiting; rig.counter("rx_rnr_naks") == naks;)
        waiting.pause();
    ibv_qp_attr attr{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    EXPECT_OK(ibv_modify_qp(link.from, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    post(link.from, link.work(IBV_WR_RDMA_WRITE, 8, 2));
    rig.expect_no_event();
    EXPECT_EQ(attributes_of(link.from).sq_draining, 1);

    receive(link.to, link.target.sge(0, 8));
    rig.expect_event(IBV_EVENT_SQ_DRAINED, link.from);
    EXPECT_EQ(next(link.sent).wr_id, 1);
    expect_empty(link.sent);
    move_to(link.from, IBV_QPS_RTS);
    EXPECT_EQ(next(link.sent).wr_id, 2);
}

CHECK(srq_raises_its_limit_once) {
    const Owned srq = rig.srq(16);
    const Link link(rig, {.srq = srq});
    for (u32 i = 0; i < 6; ++i)
        receive(srq, link.target.sge(0, 8));
    ibv_srq_attr attr{.srq_limit = 4};
    EXPECT_OK(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
    for (u32 left = 5; left > 1; --left) {
        trying("%u left", left);
        run(link.from, {});
        if (left == 3)
            rig.expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
        rig.expect_no_event();
        EXPECT_OK(ibv_query_srq(srq, &attr));
        EXPECT_EQ(attr.srq_limit, left > 3 ? 4 : 0);
    }
}

CHECK(qp_with_an_srq_raises_last_wqe_reached) {
    const Owned srq = rig.srq(16);
    const Link link(rig, {.srq = srq});
    EXPECT_EQ(try_receive(link.to, {}), EINVAL);
    receive(srq, link.target.sge(0, 8));
    move_to(link.to, IBV_QPS_ERR);
    rig.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, link.to);
    expect_empty(link.received);
}

CHECK(no_event_outlives_its_object) {
    const Owned srq = rig.srq(16);
    const Cq cq = rig.cq();
    for (u32 i = 0; i < 100; ++i) {
        const Qp qp = rig.qp(cq, cq, {.srq = srq});
        to_init(qp);
        move_to(qp, IBV_QPS_ERR);
    }
    rig.expect_no_event();
}
