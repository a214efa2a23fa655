// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Queues that several threads use at once, and queues that change size under traffic.
#include <atomic>
#include <thread>

#include "support/traffic.hpp"

using namespace checks;

namespace {

/// Sends the numbers from 0 on, with up to `window` not yet received, while `meddle` runs beside
/// it.
template <class Meddle>
void stream_while(const Link& link, u32 window, Meddle meddle) {
    std::atomic<bool> done = false;
    std::atomic<u64> arrived = 0;
    std::thread meddler([&] {
        for (u32 round = 0; round < 100; ++round) {
            const u64 before = arrived;
            meddle(round);
            for (Waiting waiting; arrived == before;)
                waiting.pause();
        }
        done = true;
    });

    u64 posted = 0;
    u64 completed = 0;
    for (Waiting waiting; !done || arrived != posted || completed != posted; waiting.pause()) {
        for (; !done && posted - std::min<u64>(arrived, completed) < window; ++posted) {
            const ibv_sge slot = link.target.sge(8 * (posted % window), 8);
            EXPECT_OK(link.to->srq ? try_receive(link.to->srq, slot, posted)
                                   : try_receive(link.to, slot, posted));
            link.source.word(0) = posted;
            Work send = link.work(IBV_WR_SEND, 8, posted);
            send.flags |= IBV_SEND_INLINE;
            post(link.from, send);
        }
        // One at a time, so that entries are waiting whenever a ring changes.
        ibv_wc wc{};
        if (ibv_poll_cq(link.sent, 1, &wc) == 1)
            EXPECT(wc.status == IBV_WC_SUCCESS && wc.wr_id == completed++);
        if (ibv_poll_cq(link.received, 1, &wc) == 1) {
            EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
            EXPECT_EQ(wc.wr_id, arrived);
            EXPECT_EQ(link.target.word(wc.wr_id % window), wc.wr_id);
            ++arrived;
            waiting.progress();
        }
    }
    meddler.join();
}

constexpr u32 changing_sizes[] = {1000, 31, 200, 5000, 60};

} // namespace

CHECK(cq_resize_under_traffic_loses_and_reorders_nothing) {
    const Link link(rig);
    stream_while(link, 31, [&](u32 round) {
        const u32 size = changing_sizes[round % std::size(changing_sizes)];
        for (ibv_cq* cq : {link.sent.get(), link.received.get()}) {
            EXPECT_OK(ibv_resize_cq(cq, size));
            EXPECT_GE(cq->cqe, size);
            EXPECT_LE(cq->cqe, 2 * size);
        }
    });
    rig.expect_no_event();
}

CHECK(cq_resize_refuses_less_than_is_queued) {
    const Link link(rig);
    for (u64 id = 0; id < 20; ++id)
        link.deliver(id);
    EXPECT_EQ(ibv_resize_cq(link.received, 19), EINVAL);
    EXPECT_OK(ibv_resize_cq(link.received, 20));
    for (u64 id = 0; id < 20; ++id)
        EXPECT_EQ(next(link.received).wr_id, id);
}

CHECK(srq_resize_under_traffic_loses_and_reorders_nothing) {
    const Owned srq = rig.srq(32);
    const Link link(rig, {.srq = srq});
    stream_while(link, 31, [&](u32 round) {
        const u32 size = changing_sizes[round % std::size(changing_sizes)];
        ibv_srq_attr attr{.max_wr = size};
        EXPECT_OK(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR));
        EXPECT_OK(ibv_query_srq(srq, &attr));
        EXPECT_GE(attr.max_wr, size);
        EXPECT_LE(attr.max_wr, 2 * size);
    });
}

CHECK(srq_resize_refuses_less_than_is_posted) {
    const Owned srq = rig.srq(32);
    const Link link(rig, {.srq = srq});
    for (u64 id = 0; id < 32; ++id)
        receive(srq, link.target.sge(0, 8), id);
    EXPECT_EQ(try_receive(srq, link.target.sge(0, 8)), ENOMEM);
    ibv_srq_attr attr{.max_wr = 16};
    EXPECT_EQ(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
    attr.max_wr = 33;
    EXPECT_OK(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR));
    receive(srq, link.target.sge(0, 8), 32);
    for (u64 id = 0; id <= 32; ++id) {
        run(link.from, link.work(IBV_WR_SEND, 8));
        EXPECT_EQ(next(link.received).wr_id, id);
    }
}

/// Every thread posts to every QP, polls both CQs, half of them lazily, and refills the SRQ.
CHECK(eight_threads_share_qps_an_srq_and_cqs) {
    constexpr u32 threads = 8;
    constexpr u32 each = 10'000;
    constexpr u32 total = threads * each;
    constexpr u32 slots = 256;
    const Region inbox(rig.pd, 8 * slots);
    const Cq sent = rig.cq(1024);
    const Cq received = rig.cq(1024);
    const Owned srq = rig.srq(slots);
    std::vector<Qp> qps;
    qps.reserve(4);
    for (u32 i = 0; i < 4; ++i)
        qps.push_back(rig.qp(sent, received, {.cap = {32, 0, 1, 0, 8}, .srq = srq}));
    join(qps[0], qps[1], rig.loopback);
    join(qps[2], qps[3], rig.loopback);
    for (u32 slot = 0; slot < slots; ++slot)
        receive(srq, inbox.sge(8 * slot, 8), slot);

    std::vector<std::atomic<bool>> was_sent(total);
    std::vector<std::atomic<bool>> was_received(total);
    std::atomic<u32> completions = 0;
    const auto take = [&](ibv_cq* cq, bool lazily, u64& id) {
        ibv_wc wc{};
        ibv_poll_cq_attr attr{};
        if (lazily ? ibv_start_poll(extended(cq), &attr) != 0 : ibv_poll_cq(cq, 1, &wc) != 1)
            return false;
        if (lazily) {
            wc = {.wr_id = extended(cq)->wr_id, .status = extended(cq)->status};
            ibv_end_poll(extended(cq));
        }
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
        id = wc.wr_id;
        ++completions;
        return true;
    };
    const auto work = [&](u32 thread) {
        u64 number = thread * each;
        u32 seen = 0;
        for (Waiting waiting; completions != 2 * total; waiting.pause()) {
            if (number < (thread + 1) * each) {
                const int error = try_post(qps[number % qps.size()],
                                           {.local = {reinterpret_cast<u64>(&number), 8, 0},
                                            .id = number,
                                            .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE});
                EXPECT(error == 0 || error == ENOMEM);
                number += error == 0 ? 1 : 0;
            }
            u64 id = 0;
            if (take(sent, thread % 2 == 0, id))
                EXPECT(!was_sent.at(id).exchange(true));
            if (take(received, thread % 2 == 0, id)) {
                EXPECT(!was_received.at(inbox.word(id)).exchange(true));
                receive(srq, inbox.sge(8 * id, 8), id);
            }
            if (std::exchange(seen, completions) != seen)
                waiting.progress();
        }
    };
    {
        std::vector<std::jthread> running;
        running.reserve(threads);
        for (u32 thread = 0; thread < threads; ++thread)
            running.emplace_back(work, thread);
    }
    for (u32 number = 0; number < total; ++number)
        EXPECT(was_sent[number] && was_received[number]);
    expect_empty(sent);
    expect_empty(received);
}
