// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a post costs while the adapter is awake, and that none is missed as it falls asleep.
#include <cstdio>
#include <random>
#include <sys/prctl.h>

#include <infiniband/nohcadv.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

/// While it lives, a system call by this thread ends the process with SIGSYS.
class NoSystemCalls {
public:
    NoSystemCalls() {
        EXPECT_OK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector_));
        selector_ = SYSCALL_DISPATCH_FILTER_BLOCK;
    }
    NoSystemCalls(const NoSystemCalls&) = delete;
    ~NoSystemCalls() {
        selector_ = SYSCALL_DISPATCH_FILTER_ALLOW;
        EXPECT_OK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0));
    }

private:
    volatile char selector_ = SYSCALL_DISPATCH_FILTER_ALLOW;
};

void spin_on(ibv_cq* cq) {
    ibv_wc wc{};
    while (ibv_poll_cq(cq, 1, &wc) == 0) {
    }
    EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
}

} // namespace

PCI_CHECK(posting_polling_and_arming_make_no_system_call) {
    const auto that_never_gives_way = [&] {
        ibv_cq_init_attr_ex attr{.cqe = 16};
        const nohcadv_cq_attr dv{.backoff = NOHCADV_BACKOFF_OFF};
        return Cq(ibv_cq_ex_to_cq(nohcadv_create_cq(rig.context, &attr, &dv)));
    };
    const Link link(rig, {}, that_never_gives_way(), that_never_gives_way());
    const NoSystemCalls forbidden;
    for (u32 round = 0; round < 100; ++round) {
        receive(link.to, link.target.sge(0, 64));
        EXPECT_OK(ibv_req_notify_cq(link.received, 1));
        for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ})
            post(link.from, link.work(opcode, 64));
        for (ibv_cq* cq : {link.sent.get(), link.sent.get(), link.sent.get(), link.received.get()})
            spin_on(cq);
    }
}

/// Gigabytes of backlog keep the adapter awake, whatever else the host is doing.
PCI_CHECK(posts_to_an_awake_adapter_make_no_wakeup) {
    constexpr u32 posts = 2048;
    constexpr u32 awaited = 8; // a slow host would take minutes over the whole backlog
    constexpr u32 length = 4 * mib;
    const Link link(rig, {.cap = {posts, 1, 1, 1, 0}});
    const Region large(rig.pd, 2 * length);
    sleep_for(100 * millisecond);

    const u64 wakeups = rig.counter("wakeups");
    for (u32 i = 1; i <= posts; ++i)
        post(link.from, {.opcode = IBV_WR_RDMA_WRITE,
                         .local = large.sge(0, length),
                         .remote = large.remote(length),
                         .flags = i == awaited ? u32{IBV_SEND_SIGNALED} : 0});
    next(link.sent);
    // The first post finds it asleep. So may a few early ones, if the host takes the CPU away.
    const u64 woken = rig.counter("wakeups") - wakeups;
    move_to(link.from, IBV_QPS_RESET);
    EXPECT_GE(woken, 1);
    EXPECT_LE(woken, 8);
}

/// An adapter may leave a stream of posts for the poll that usually follows.
CHECK(the_end_of_a_stream_arrives_with_no_poll) {
    constexpr u32 posts = 100;
    const Link link(rig, {.cap = {posts, 1, 1, 1, 0}});
    for (u64 round = 1; round <= 20; ++round) {
        for (u32 i = 0; i < posts; ++i) {
            link.source.word(i) = round;
            post(link.from, {.opcode = IBV_WR_RDMA_WRITE,
                             .local = link.source.sge(i * sizeof(u64), sizeof(u64)),
                             .remote = link.target.remote(i * sizeof(u64)),
                             .flags = i + 1 == posts ? u32{IBV_SEND_SIGNALED} : 0});
        }
        const volatile u64& last = link.target.word(posts - 1);
        for (const u64 start = now(); last != round; sleep_for(100 * microsecond))
            EXPECT_LE(now() - start, patience);
        next(link.sent);
    }
}

/// One request at a time, so that nothing else would wake the adapter after a lost wake-up.
CHECK(no_wakeup_is_lost) {
    // The adapter stops watching a queue at once on a crowded host, and else after about 200 µs.
    constexpr u64 longest_delays[] = {2 * microsecond, 20 * microsecond, 400 * microsecond};
    constexpr u32 enough_wakeups = 2000;
    const Link link(rig);
    std::minstd_rand random(1);
    const u64 wakeups = rig.counter("wakeups");
    const u64 end = now() + number_argument("seconds", 4) * second;
    u64 posts = 0;
    while (now() < end || rig.counter("wakeups") - wakeups < enough_wakeups) {
        for (u32 i = 0; i < 500; ++i) {
            const u64 until = now() + random() % longest_delays[i % std::size(longest_delays)];
            while (now() < until) {
            }
            link.source.word(0) = ++posts;
            run(link.from, link.work(IBV_WR_RDMA_WRITE, 8, posts));
            EXPECT_EQ(link.target.word(0), posts);
        }
        EXPECT_LE(now(), end + patience);
    }
    std::printf("%lu posts, %lu wake-ups\n", posts, rig.counter("wakeups") - wakeups);
}
