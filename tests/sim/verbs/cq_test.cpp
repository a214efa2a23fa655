// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Completion queues: arming, moderation, payloads in entries, resizing and timestamps.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(Arming);
NOHCA_FOR_USERS(UserCqs);

using hw::ArmKind;
const std::vector one_event{EventType::completion};

TEST_P(Arming, GivesOneEventForTheNextEntry) {
    const auto [client, server] = connect(a, b);
    Cq& cq = client.send_cq();
    // More rounds than the arm sequence has values.
    for (int round = 0; round < 70; ++round) {
        EXPECT_FALSE(cq.arm());
        cq.arm();
        expect_events(cq, {});
        client.post(write(1));
        expect_events(cq, one_event);
        client.post(write(2));
        expect_events(cq, {});
        expect_completions(cq, {{1}, {2}});
    }
    for (int round = 0; round < 70; ++round)
        client.run(write(3));
    expect_events(cq, {});
    client.post(write(4));
    settle();
    EXPECT_TRUE(cq.arm()) << "an entry that came before must be reported as missed";
}

TEST_P(Arming, ForSolicitedIgnoresOtherEntries) {
    for (const QpType type : {QpType::rc, QpType::uc}) {
        const auto [client, server] = connect(a, b, {}, {.type = type});
        Cq& cq = server.receive_cq();
        for (const Op opcode : {Op::send, Op::send_immediate, Op::write_immediate}) {
            Send request = write(0, 2500);
            request.opcode = opcode;
            cq.arm(ArmKind::solicited);
            for (const bool asks : {false, true}) {
                server.post_receive(1, {remote.sge()});
                client.post(request);
                expect_events(cq, asks ? one_event : std::vector<EventType>{});
                request.flags = solicited;
            }
        }
        // Asking for less does not take back a request for more.
        for (const ArmKind kind : {ArmKind::solicited, ArmKind::next, ArmKind::solicited})
            cq.arm(kind);
        server.post_receive(1, {});
        client.post({});
        expect_events(cq, one_event);
    }
    Qp& receiver = datagram_qp(b);
    receiver.post_receive(1, {remote.sge()});
    receiver.receive_cq().arm(ArmKind::solicited);
    datagram_qp(a).post({.flags = solicited, .to = receiver.address()});
    expect_events(receiver.receive_cq(), one_event);
}

// A program that sleeps whenever arming finds nothing, at every distance from the entry's arrival.
TEST_P(Arming, LosesNoEventWhateverRacesWithIt) {
    const auto [client, server] = connect(a, b);
    Cq& cq = server.receive_cq();
    Random& random = world.random();
    for (u32 round = 0; round < 400; ++round) {
        if (round % 100 == 50)
            cq.moderate(random.between(0, 3), random.between(0, 5));
        const u32 count = random.between(1, 3);
        for (u32 i = 0; i < count; ++i) {
            server.post_receive(i, {});
            client.post({.flags = i + 1 == count ? solicited : unsignalled});
        }
        for (size_t got = 0; got < count; got += cq.poll_all().size()) {
            for (u32 steps = random.below(8); steps != 0; --steps)
                world.step(world.now());
            cq.events.clear();
            if (!cq.arm(random.pick({ArmKind::next, ArmKind::solicited}))) {
                ASSERT_TRUE(world.run_until([&] { return !cq.events.empty(); }, millisecond));
            }
        }
        client.send_cq().wait();
    }
}

TEST_P(Arming, ModerationWaitsForItsCountOrItsPeriod) {
    const auto [client, server] = connect(a, b);
    Cq& cq = client.send_cq();
    cq.moderate(3, 20'000);
    for (int round = 0; round < 2; ++round) {
        cq.arm();
        for (u64 id = 0; id < 3; ++id) {
            expect_events(cq, {});
            client.post(write(id));
        }
        expect_events(cq, one_event);
        expect_completions(cq, run_of(0, 3));
    }

    cq.arm();
    client.run(write(1));
    const Time entry = world.now();
    ASSERT_TRUE(world.run_until([&] { return !cq.events.empty(); }));
    EXPECT_NEAR(world.now() - entry, 20 * millisecond, 50 * microsecond);
    expect_events(cq, one_event);

    cq.moderate(0, 0);
    cq.arm();
    client.post(write(2));
    expect_events(cq, one_event);
}

TEST_P(UserCqs, SmallPayloadsArriveInTheEntry) {
    for (const u32 entry_size : {64, 128}) {
        const CqOptions options{.entry_size = entry_size, .flags = hw::CqFlag::payload_in_entry};
        Cq& sends = a.create_cq(options);
        Cq& receives = b.create_cq(options);
        Srq& srq = b.create_srq(4);
        const Pair own = connect(a, {.send_cq = &sends}, b, {.receive_cq = &receives});
        const Pair shared = connect(a, {}, b, {.receive_cq = &receives, .srq = &srq});
        const u32 most = entry_size / 2;
        for (const u32 length : {1U, most, most + 1}) {
            const auto check_next = [&](Cq& cq, Place place = Place::current()) {
                const Completion got = expect_one(cq, {1}, place);
                EXPECT_EQ(got.payload_in_entry, length <= most) << "line " << place.line();
                EXPECT_TRUE(got.length == length && arrived(length) && !arrived(length + 8));
                local.randomize();
            };
            own.server.post_receive(1, {remote.sge()});
            own.client.run(send(1, length));
            check_next(receives);
            srq.post(1, {remote.sge()});
            shared.client.post(send(1, length));
            check_next(receives);
            own.client.post(read(1, length));
            check_next(sends);
        }
        const u64 before = load_from<u64>(remote.bytes().data());
        own.client.post(fetch_add(1));
        EXPECT_TRUE(expect_one(sends, {1}).payload_in_entry);
        EXPECT_EQ(load_from<u64>(local.bytes().data()), before);
    }
    EXPECT_REFUSED(EINVAL, a.create_cq({.entry_size = 32}));
}

TEST_P(UserCqs, APayloadInTheEntryPassesTheSameChecks) {
    Cq& cq = b.create_cq({.flags = hw::CqFlag::payload_in_entry});
    const auto [client, server] = connect(a, {}, b, {.receive_cq = &cq});
    // Neither a split buffer nor one with an iova of its own can be reached by a plain copy.
    Region& moved = b.create_region(64, {.iova = 0x7000});
    server.post_receive(1, {remote.sge(0, 5), remote.sge(5, 50)});
    server.post_receive(2, {moved.sge()});
    Region& read_only = b.create_region(64, {.access = {}});
    server.post_receive(3, {read_only.sge()});
    for (int i = 0; i < 3; ++i)
        client.post(send(0, 20));
    expect_completions(cq, {{1}, {2}, {3, Status::local_protection}});
    EXPECT_TRUE(arrived(20) && moved.contents(0, 20) == local.contents(0, 20));
    EXPECT_TRUE(is_zero(read_only.bytes()));
}

TEST_P(UserCqs, ResizeUnderTrafficLosesAndReordersNothing) {
    Random& random = world.random();
    for (const u32 entry_size : {64, 128}) {
        Cq& cq = b.create_cq(
            {.entries = 15, .entry_size = entry_size, .flags = hw::CqFlag::payload_in_entry});
        const auto [client, server] = connect(a, {}, b, {.receive_cq = &cq});
        u64 posted = 0;
        u64 polled = 0;
        for (int round = 0; round < 150; ++round) {
            for (u32 n = random.below(16 - (posted - polled)); n != 0; --n, ++posted) {
                server.post_receive(posted, {remote.sge(posted % 999 * 8, 8)});
                client.post({.sges = {local.sge(posted % 999 * 8, 8)}});
            }
            for (u32 steps = random.below(12); steps != 0; --steps)
                world.step(world.now());
            const u32 entries = random.pick({15, 16, 40, 200});
            cq.resize(entries);
            ASSERT_GE(cq.capacity(), entries);
            for (u32 n = random.below(posted - polled + 1); n != 0; --n, ++polled) {
                ASSERT_EQ(cq.wait().id, polled);
                client.send_cq().wait();
            }
        }
        expect_completions(cq, run_of(polled, posted - polled));
        EXPECT_TRUE(arrived(std::min<u64>(posted, 999) * 8));
        expect_events(cq, {});
        local.randomize();
    }
}

TEST_P(UserCqs, ResizeRefusesLessThanIsQueuedAndKeepsTheArming) {
    Cq& cq = a.create_cq({.entries = 7});
    const auto [client, server] = connect(a, {.send_cq = &cq}, b, {});
    for (u64 id = 0; id < 7; ++id)
        client.post(write(id));
    settle();
    EXPECT_REFUSED(EINVAL, cq.resize(3));
    cq.resize(7);
    cq.arm();
    cq.resize(15);
    for (u64 id = 7; id < 15; ++id)
        client.post(write(id));
    expect_events(cq, one_event);
    expect_completions(cq, run_of(0, 15));

    // These arrive after the host has counted, and before the adapter has.
    for (u64 id = 0; id < 5; ++id)
        client.post(write(id));
    a.host().adapter().on_command = [](hw::Request&) { settle(); };
    EXPECT_REFUSED(EINVAL, cq.resize(3));
    a.host().adapter().on_command = nullptr;
    expect_completions(cq, run_of(0, 5));
}

TEST_P(UserCqs, ResizeDoesNotOvertakeWorkThatCompletesAtOnce) {
    Cq& cq = a.create_cq({.entries = 7});
    const auto [client, server] =
        connect(a, {.type = QpType::uc, .send_cq = &cq}, b, {.type = QpType::uc});
    a.host().adapter().runs_while_allocating = false;
    for (u64 id = 0; id < 6; ++id)
        client.post(write(id));
    EXPECT_REFUSED(EINVAL, cq.resize(1));
    expect_completions(cq, run_of(0, 6));
}

TEST_P(UserCqs, TimestampsTellTheTimeOfCompletion) {
    Cq& cq = a.create_cq({.flags = hw::CqFlag::timestamps});
    const auto [client, server] = connect(a, {.send_cq = &cq}, b, {});
    u64 before = 0;
    u64 wall_offset = 0;
    check(nohca_core_read_clock(a.core(), &before, &wall_offset));
    const Time posted = wall_clock_offset + world.now();
    client.post(write(1));
    world.run_for(50 * millisecond);
    const u64 stamp = expect_one(cq, {1}).timestamp;
    EXPECT_TRUE(stamp > before && stamp < before + 100 * microsecond);
    EXPECT_LT(stamp + wall_offset - posted + 5 * microsecond, 100 * microsecond);
}

TEST_P(UserCqs, ARingThatIsTakenOverIsNeverCleaned) {
    Cq& cq = a.create_cq({.entries = 3});
    const auto [client, server] = connect(a, {.send_cq = &cq}, b, {});
    auto ring = queues::PhaseRing<hw::Completion>::after_record(cq.ring().data(), {4, 64},
                                                                cq.queue()->take_over());
    for (u16 index = 0; index < 10; ++index) {
        client.post(write(index));
        settle();
        ASSERT_TRUE(ring.peek() && ring.peek()->index == index);
        ring.pop();
        reinterpret_cast<hw::CompletionRecord*>(cq.ring().data())->consumer.store(ring.consumer());
    }
    client.post(write(10));
    settle();
    const std::vector before(cq.ring().begin(), cq.ring().end());
    EXPECT_REFUSED(EBUSY, cq.resize(8));
    a.destroy(client);
    EXPECT_TRUE(std::ranges::equal(cq.ring(), before));
}

NOHCA_FOR_USERS(Crowds);

TEST_P(Crowds, EveryCqHearsOfThemAndOnlyOneWithLongMessagesOfBulk) {
    using enum hw::Crowding;
    firmware::Device& device = a.host().adapter().device();
    const auto advice = [](Qp& qp) { return qp.send_cq().queue()->crowding(); };
    Qp& early = connect(a, b).client;
    device.set_crowding(crowded);
    Qp& late = connect(a, b).client;
    EXPECT_TRUE(advice(early) == crowded && advice(late) == crowded);

    device.set_crowding(bulk);
    early.run(write(1, region_size));
    late.run(write(1));
    settle();
    EXPECT_TRUE(advice(early) == bulk && advice(late) == crowded);
    early.run(write(2));
    late.run(write(2, region_size));
    settle();
    EXPECT_TRUE(advice(early) == crowded && advice(late) == bulk);
    device.set_crowding(none);
    EXPECT_TRUE(advice(early) == none && advice(late) == none);
}

} // namespace
} // namespace nohca::sim
