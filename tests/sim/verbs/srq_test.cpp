// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Shared receive queues: their slots, limit, size and events.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(SharedReceives);

void fill(Srq& srq, u64 first, u32 count, const Region& region) {
    for (u64 id = first; id < first + count; ++id)
        srq.post(id, {region.sge(id % 64 * 64, 64)});
}

TEST_P(SharedReceives, ServeQpsOfEveryTypeInTheOrderPosted) {
    Srq& srq = b.create_srq(3, 2);
    Cq& cq = b.create_cq();
    const Pair rc = connect(a, {}, b, {.receive_cq = &cq, .srq = &srq});
    const Pair uc =
        connect(a, {.type = QpType::uc}, b, {.type = QpType::uc, .receive_cq = &cq, .srq = &srq});
    const Pair ud{datagram_qp(a), datagram_qp(b, {.receive_cq = &cq, .srq = &srq})};
    EXPECT_REFUSED(EINVAL, rc.server.post_receive(0, {}));
    EXPECT_REFUSED(EINVAL, srq.post(0, std::vector(3, remote.sge())));

    fill(srq, 0, 3, remote);
    rc.client.post(send(0));
    EXPECT_EQ(expect_one(cq, {0}).qp, &rc.server);
    uc.client.post(send(0));
    EXPECT_EQ(expect_one(cq, {1}).qp, &uc.server);
    ud.client.post({.sges = {local.sge(0, 8)}, .to = ud.server.address()});
    EXPECT_EQ(expect_one(cq, {2}).qp, &ud.server);
    for (const u32 offset : {0, 64, 128 + 40})
        EXPECT_TRUE(remote.contents(offset, 8) == local.contents(0, 8));

    // An empty SRQ makes the sender wait.
    rc.client.post(send(1));
    expect_completions(cq, {});
    fill(srq, 3, 1, remote);
    expect_one(cq, {3});
}

TEST_P(SharedReceives, SlotsComeBackInAnyOrder) {
    Srq& srq = b.create_srq(4);
    const Pair slow = connect(a, {}, b, {.srq = &srq});
    const Pair fast = connect(a, {}, b, {.srq = &srq});
    fill(srq, 0, 4, remote);
    slow.client.run(send(0));
    // The oldest request stays unpolled while the ring goes round several times.
    for (u64 id = 1; id < 14; ++id) {
        EXPECT_REFUSED(ENOMEM, srq.post(99, {}));
        fast.client.run(send(0));
        expect_one(fast.server.receive_cq(), {id});
        fill(srq, id + 3, 1, remote);
    }
    expect_one(slow.server.receive_cq(), {0});
    fill(srq, 17, 1, remote);
    EXPECT_REFUSED(ENOMEM, srq.post(99, {}));
}

TEST_P(SharedReceives, ResetAndDestroyReturnTheSlotsOfTheirQp) {
    for (const bool destroy : {false, true}) {
        Srq& srq = b.create_srq(4);
        const auto [client, server] = connect(a, {}, b, {.srq = &srq});
        for (u64 id = 0; id < 4; ++id)
            srq.post(id, {remote.sge()});
        client.run(send(0));
        client.run(send(0));
        // The third is in the middle of its message.
        intercept([](Burst& packet) { return packet.first() || !packet.last(); });
        client.post(send(0, 3000));
        settle();
        if (destroy)
            b.destroy(server);
        else
            server.move_to(QpState::reset);
        fill(srq, 4, 3, remote);
        EXPECT_REFUSED(ENOMEM, srq.post(99, {}));
        a.destroy(client);
        world.network().path = GetParam().path;
    }
}

TEST_P(SharedReceives, TheLimitFiresOnceWhenFewerAreLeft) {
    Srq& srq = b.create_srq(8);
    const auto [client, server] = connect(a, {}, b, {.srq = &srq});
    fill(srq, 0, 8, remote);
    for (const u32 limit : {6, 2}) {
        srq.arm(limit);
        client.run(send(0));
        client.run(send(0));
        expect_events(srq, {});
        EXPECT_EQ(srq.limit(), limit);
        client.run(send(0));
        expect_events(srq, {EventType::srq_limit});
        EXPECT_EQ(srq.limit(), 0U);
        client.run(send(0));
        expect_events(srq, {});
    }
}

TEST_P(SharedReceives, LastWqeFollowsTheLastCompletionAndFlushesNoOthers) {
    Srq& srq = b.create_srq(4);
    const auto [client, server] = connect(a, {}, b, {.srq = &srq});
    const Pair other = connect(a, {}, b, {.srq = &srq});
    srq.post(1, {remote.sge()});
    srq.post(2, {remote.sge()});
    intercept([](Burst& packet) { return packet.first() || !packet.last(); });
    client.post(send(0, 3000));
    settle();

    std::vector<Completion> before_event;
    server.on_event = [&, &cq = server.receive_cq()](EventType) { before_event = cq.poll_all(); };
    server.move_to(QpState::error);
    expect_events(server, {EventType::qp_last_wqe});
    ASSERT_EQ(before_event.size(), 1U);
    EXPECT_TRUE(before_event[0].id == 1 && before_event[0].status == Status::flushed);
    server.move_to(QpState::error);
    expect_events(server, {});

    other.client.run(send(0));
    expect_one(other.server.receive_cq(), {2});
    // Also when the QP fails by itself.
    other.server.post({.sges = {{0, 1, 0}}});
    expect_events(other.server, {EventType::qp_last_wqe});
}

TEST_P(SharedReceives, ResizeKeepsWhatIsPosted) {
    Srq& srq = b.create_srq(4);
    const auto [client, server] = connect(a, {}, b, {.receive_cq = &b.create_cq(), .srq = &srq});
    u64 next = 0;
    for (const u32 size : {16, 4, 64, 8, 4}) {
        // One is complete but unpolled, one is on its way, and one waits.
        fill(srq, next, 3, remote);
        client.run(send(0));
        client.post({.flags = unsignalled});
        EXPECT_REFUSED(EINVAL, srq.resize(2));
        srq.resize(size);
        ASSERT_EQ(srq.capacity(), size);
        fill(srq, next + 3, size - 3, remote);
        EXPECT_REFUSED(ENOMEM, srq.post(99, {}));
        for (u32 i = 2; i < size; ++i)
            client.run(send(0));
        expect_completions(server.receive_cq(), run_of(next, size));
        next += size;
    }
}

TEST_P(SharedReceives, BuffersBelongToThePdOfTheSrq) {
    Process& owner = b.host().kernel_client();
    Srq& srq = owner.create_srq(4);
    Process& user = b.host().kernel_client();
    const auto [client, server] = connect(a, {}, user, {.srq = &srq});
    srq.post(1, {owner.create_region(8).sge()});
    srq.post(2, {user.create_region(8).sge()});
    client.post(send(1));
    client.post(send(2));
    expect_completions(server.receive_cq(), {{1}, {2, Status::local_protection, Cause::wrong_pd}});
}

} // namespace
} // namespace nohca::sim
