// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On-demand paging: faults on each path, prefetches, and taking pages back.
#include <nohca/hw/paging.hpp>

#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

constexpr u32 size = 40 * page_size;
constexpr u32 flush = 1;

struct Paged : Verbs {
    static Send between(Op opcode, const Region& own, const Region& peers, u32 length = size,
                        u32 offset = 0) {
        return {.opcode = opcode, .sges = {own.sge(offset, length)}, .remote = peers.at(offset)};
    }

    static nohca_paging_counts counts_of(const Region& region) {
        nohca_paging_counts counts{};
        EXPECT_TRUE(nohca_core_paging_counts(region.process().core(), raw(region.key()), &counts));
        return counts;
    }

    static int advise(const Process& process, nohca_fetch advice, Sge range, u32 flags = flush) {
        return -nohca_core_advise(process.core(), process.pd(), advice, flags,
                                  reinterpret_cast<const nohca_sge*>(&range), 1);
    }

    void evict_both() {
        near_pages.evict(near.bytes());
        far_pages.evict(far.bytes());
    }

    hw::ControlBlock& control_of(const Process& process) {
        Host& host = process.host();
        const Bytes block =
            host.dma().reach(*host.adapter().device().lease_address(), sizeof(hw::ControlBlock),
                             firmware::DmaDirection::write);
        return *reinterpret_cast<hw::ControlBlock*>(block.data());
    }

    Region& near = a.create_region(size, {.offset = 8, .on_demand = true}).randomize();
    Region& far = b.create_region(size, {.offset = 2000, .on_demand = true});
    Paging& near_pages = a.host().paging;
    Paging& far_pages = b.host().paging;
    Pair pair = connect(a, b);
};
NOHCA_VARIANTS(Paged, NOHCA_USERS);

TEST_P(Paged, EachOperationFaultsOnBothSides) {
    EXPECT_EQ(near_pages.mapped_pages + far_pages.mapped_pages, 0);
    for (const Op opcode : {Op::write, Op::write_immediate, Op::send, Op::read}) {
        SCOPED_TRACE(raw(opcode));
        evict_both();
        (opcode == Op::read ? far : near).randomize();
        if (opcode == Op::write_immediate || opcode == Op::send)
            pair.server.post_receive(1, {far.sge()});
        const u64 before = a.host().counter(Counter::page_faults);
        ASSERT_TRUE(pair.client.run(between(opcode, near, far)).ok());
        EXPECT_TRUE(same_bytes(near.bytes(), far.bytes()));
        EXPECT_GT(a.host().counter(Counter::page_faults), before);
    }
    expect_completions(pair.server.receive_cq(), {{1}, {1}});
    EXPECT_GT(b.host().counter(Counter::tx_rnr_naks), 0);
    EXPECT_FALSE(has_trouble(a) || has_trouble(b));
}

TEST_P(Paged, AnAtomicIsCarriedOutOnce) {
    for (u64 round = 0; round < 5; ++round) {
        evict_both();
        Send add = between(Op::fetch_add, near, far, 8);
        add.operand = 3;
        ASSERT_TRUE(pair.client.run(add).ok());
        EXPECT_EQ(load_from<u64>(near.bytes().data()), 3 * round);
    }
    evict_both();
    EXPECT_TRUE(
        pair.client.run({.opcode = Op::atomic_write, .remote = far.at(), .operand = 77}).ok());
    EXPECT_EQ(load_from<u64>(far.bytes().data()), 77);
}

TEST_P(Paged, DatagramsWaitForTheirPagesInOrder) {
    Srq& srq = b.create_srq(32);
    Qp& from = datagram_qp(a);
    Qp& to = datagram_qp(b, {.srq = &srq});
    far_pages.holds_faults = true;
    for (u32 id = 0; id < 20; ++id) {
        srq.post(id, {far.sge(id * page_size, 1040)});
        ASSERT_TRUE(from.run({.sges = {near.sge(id * page_size, 1000)}, .to = to.address()}).ok());
    }
    expect_completions(to.receive_cq(), {});
    far_pages.holds_faults = false;
    world.run_for(10 * millisecond);
    expect_completions(to.receive_cq(), run_of(0, 20));
    for (size_t id = 0; id < 20; ++id)
        EXPECT_EQ(far.contents(id * page_size + hw::grh_size, 1000),
                  near.contents(id * page_size, 1000));
}

TEST_P(Paged, AnXrcSrqAndAWindowReachIt) {
    Process& domain = b.host().kernel_client();
    Cq& cq = b.create_cq();
    Srq& srq = b.create_srq(4, 1, {domain.pd(), &cq});
    Qp& initiator = a.create_qp({.type = QpType::xrc_send, .receive = {}});
    connect(initiator, domain.create_qp({.type = QpType::xrc_receive, .send = {}, .receive = {}}));
    srq.post(5, {far.sge()});
    ASSERT_TRUE(initiator.run({.sges = {near.sge()}, .srq = srq.number()}).ok());
    expect_one(cq, {5});
    b.destroy(srq);
    EXPECT_TRUE(same_bytes(near.bytes(), far.bytes()));

    evict_both();
    const Remote window{far.iova() + 9000, next_key(b.create_window(2).key())};
    ASSERT_TRUE(pair.server
                    .run({.opcode = Op::bind_window,
                          .remote = window,
                          .bind = {100, far.key(), hw::remote_access, 2}})
                    .ok());
    ASSERT_TRUE(
        pair.client.run({.opcode = Op::write, .sges = {near.sge(0, 100)}, .remote = window}).ok());
    EXPECT_EQ(far.contents(9000, 100), near.contents(0, 100));
    EXPECT_EQ(far_pages.mapped_pages, 1);
}

TEST_P(Paged, OnlyTheFaultingQpWaits) {
    const Pair waiting = connect(a, b, {.min_rnr_timer = 24});
    far_pages.holds_faults = true;
    waiting.client.post(between(Op::write, local, far, 8));
    EXPECT_TRUE(pair.client.run(write(1)).ok());
    world.run_for(2 * second);
    expect_completions(waiting.client.send_cq(), {});
    far_pages.holds_faults = false;
    EXPECT_TRUE(waiting.client.send_cq().wait().ok());
}

TEST_P(Paged, ASlowPageOfTheRequesterUsesUpNoRetries) {
    for (const Op opcode : {Op::write, Op::read}) {
        evict_both();
        near_pages.holds_faults = true;
        pair.client.post(between(opcode, near, far));
        world.run_for(3 * second);
        near_pages.holds_faults = false;
        EXPECT_TRUE(pair.client.send_cq().wait().ok());
        EXPECT_TRUE(same_bytes(near.bytes(), far.bytes()));
    }
}

TEST_P(Paged, AHoleGivesTheErrorOfABadKey) {
    struct Case {
        Op opcode;
        bool is_near;
        Status status;
    };
    for (const auto& [opcode, is_near, status] :
         {Case{Op::write, true, Status::local_protection},
          Case{Op::read, true, Status::local_protection},
          Case{Op::write, false, Status::remote_access},
          Case{Op::read, false, Status::remote_access},
          Case{Op::send, false, Status::remote_operation}}) {
        SCOPED_TRACE(text("opcode %u, %s", raw(opcode), is_near ? "near" : "far"));
        const Pair fresh = connect(a, b);
        const Bytes hole = (is_near ? near : far).bytes().subspan(30 * page_size, 1);
        evict_both();
        (is_near ? near_pages : far_pages).set_mapped(hole, false);
        fresh.server.post_receive(1, {far.sge()});
        EXPECT_EQ(fresh.client.run(between(opcode, near, far)).status, status);
        EXPECT_SAYS(why(is_near ? a : b), "cannot be brought in");
        (is_near ? near_pages : far_pages).set_mapped(hole, true);
    }
    EXPECT_EQ(a.host().counter(Counter::failed_page_faults), 2);
    EXPECT_TRUE(pair.client.run(between(Op::write, near, far)).ok());
}

TEST_P(Paged, AHugeOrImplicitRegionCostsOnlyWhatIsUsed) {
    for (const RegionOptions& options : {RegionOptions{.on_demand = true, .beyond = u64{64} << 30},
                                         RegionOptions{.on_demand = true, .implicit = true}}) {
        const size_t before = b.host().dma().mapped_pages();
        Region& huge = b.create_region(size, options);
        ASSERT_TRUE(pair.client.run(between(Op::write, local, huge, 5000)).ok());
        EXPECT_EQ(huge.contents(0, 5000), local.contents(0, 5000));
        EXPECT_LE(b.host().dma().mapped_pages() - before, 16);
        EXPECT_EQ(counts_of(huge).faults, 2);
        far_pages.evict(huge.bytes());
        EXPECT_EQ(counts_of(huge).invalidations, 2);
        EXPECT_TRUE(pair.client.run(between(Op::read, local, huge, 5000)).ok());
        b.destroy(huge);
        EXPECT_EQ(b.host().dma().mapped_pages(), before);
    }
}

TEST_P(Paged, AnInvalidationTakesJustItsRangeAcrossTables) {
    constexpr u32 pages = 3 * hw::PageTable::size;
    Region& large = b.create_region(pages * page_size, {.on_demand = true, .beyond = u64{1} << 40});
    for (u32 round = 0; round < 20; ++round) {
        EXPECT_EQ(advise(b, NOHCA_FETCH_WRITE, large.sge()), 0);
        ASSERT_EQ(far_pages.mapped_pages, pages);
        const u32 first = world.random().pick({0U, 511U, 512U, world.random().below(pages)});
        const u32 count =
            world.random().pick({1U, pages - first, world.random().between(1, pages - first)});
        far_pages.evict(large.bytes().subspan(first * page_size, count * page_size));
        ASSERT_EQ(far_pages.mapped_pages, pages - count);
    }
}

TEST_P(Paged, APrefetchSparesTheFaults) {
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, near.sge()), 0);
    EXPECT_EQ(advise(b, NOHCA_FETCH_WRITE, far.sge(), 0), 0);
    EXPECT_TRUE(pair.client.run(between(Op::write, near, far)).ok());
    EXPECT_EQ(a.host().counter(Counter::page_faults) + b.host().counter(Counter::page_faults), 0);
    EXPECT_EQ(counts_of(far).prefetches, 41);
    // Pages that came for reading fault again for a write.
    EXPECT_TRUE(pair.client.run(between(Op::read, near, far)).ok());
    EXPECT_GT(a.host().counter(Counter::page_faults), 0);
}

TEST_P(Paged, BadAdviceIsRefused) {
    const Region& constant = a.create_region(8, {.access = {}, .on_demand = true});
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, local.sge()), ENOENT);
    EXPECT_EQ(advise(a.host().spawn(), NOHCA_FETCH_READ, near.sge()), EPERM);
    EXPECT_EQ(advise(a, NOHCA_FETCH_WRITE, constant.sge()), EPERM);
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, near.sge(1, size)), EFAULT);
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, near.sge(), 2), EINVAL);
    near_pages.set_mapped(near.bytes().last(1), false);
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, near.sge()), EFAULT);
    EXPECT_EQ(advise(a, NOHCA_FETCH_READ, near.sge(), 0), 0);
    EXPECT_EQ(advise(a, NOHCA_FETCH_RESIDENT, near.sge()), 0);
}

TEST_P(Paged, APageThatGoesWhileItIsFetchedIsNotEntered) {
    far_pages.after_fetch = [&, once = true]() mutable {
        if (std::exchange(once, false))
            far_pages.set_mapped(far.bytes(), false);
    };
    EXPECT_EQ(pair.client.run(between(Op::write, near, far)).status, Status::remote_access);
    EXPECT_EQ(far_pages.mapped_pages, 0);
}

TEST_P(Paged, AnInvalidationWaitsForARoundInProgress) {
    ASSERT_EQ(advise(b, NOHCA_FETCH_WRITE, far.sge()), 0);
    Shared<u32>& walks = control_of(b).walks;
    const u32 between_rounds = walks.load();
    walks.store(between_rounds + 1);
    Time ended = never;
    EventSink& clock = pair.client.send_cq();
    clock.on_event = [&](EventType) {
        EXPECT_EQ(far_pages.mapped_pages, 41);
        ended = world.now();
        walks.store(between_rounds + 2);
    };
    pair.client.send_cq().arm();
    pair.client.post(write(1));
    far_pages.evict(far.bytes());
    EXPECT_LE(ended, world.now());
    EXPECT_EQ(far_pages.mapped_pages, 0);
    EXPECT_EQ(b.host().death(), "");
}

TEST_P(Paged, AnAdapterThatStopsInARoundLosesItsLease) {
    for (Process* process : {&a, &b}) {
        Region& region = process == &a ? near : far;
        ASSERT_EQ(advise(*process, NOHCA_FETCH_WRITE, region.sge()), 0);
        control_of(*process).walks.store(1);
        // One has stopped altogether. The other's heartbeat goes on.
        process->host().adapter().paused = process == &a;
        const hw::ControlBlock& control = control_of(*process);
        process->host().paging.evict(region.bytes());
        EXPECT_EQ(control.lease.load(), 0);
        settle();
    }
    EXPECT_EQ(a.host().death(), "its heartbeat stopped");
    EXPECT_EQ(b.host().death(), "it did not let go of a page");
}

TEST_P(Paged, AnIdleAdapterNeedNotAnswerAnInvalidation) {
    ASSERT_TRUE(pair.client.run(between(Op::write, near, far)).ok());
    b.host().adapter().paused = true;
    const Time before = world.now();
    far_pages.evict(far.bytes());
    EXPECT_EQ(world.now(), before);
    EXPECT_EQ(far_pages.mapped_pages, 0);
    b.host().adapter().paused = false;
}

TEST_P(Paged, TheQpOrTheRegionMayGoDuringAFault) {
    far_pages.holds_faults = near_pages.holds_faults = true;
    const Pair doomed = connect(a, b);
    doomed.client.post(between(Op::write, near, remote, 8));
    pair.client.post(between(Op::write, local, far, 8));
    settle();
    a.destroy(doomed.client);
    far.deregister();
    far_pages.holds_faults = near_pages.holds_faults = false;
    EXPECT_EQ(pair.client.send_cq().wait().status, Status::remote_access);
}

TEST_P(Paged, ReregistrationChangesBetweenPinnedAndPaged) {
    constexpr u32 only_access = 1 << 2;
    for (const u32 on_demand : {1U << 6, 0U}) {
        nohca_region changed{.access = full_access.bits() | on_demand};
        check(nohca_core_mr_modify(remote.core(), only_access, &changed));
        local.randomize();
        EXPECT_TRUE(pair.client.run(write(1, 5000)).ok());
        EXPECT_TRUE(arrived(5000));
        EXPECT_EQ(far_pages.mapped_pages, on_demand != 0 ? 2 : 0);
        EXPECT_EQ(remote.memory().pins, on_demand != 0 ? 0 : 1);
    }
}

TEST_P(Paged, AFaultCanMakeItSlow) {
    ask(b,
        hw::SetFault{
            {.odds = hw::certain, .kind = hw::FaultKind::slow_paging, .amount = 5 * millisecond}});
    const Time before = world.now();
    EXPECT_TRUE(pair.client.run(between(Op::write, local, far, 8)).ok());
    EXPECT_GE(world.now() - before, 5 * millisecond);
    EXPECT_LE(world.now() - before, 6 * millisecond);
}

TEST_P(Paged, AFailedAllocationLeaksNothingAndEndsTheRequest) {
    for (u64 count = 0;; ++count) {
        const Pair fresh = connect(a, b);
        world.fail_allocation_after(count);
        std::optional<Status> status;
        error_of([&] {
            const Region& region = b.create_region(8, {.on_demand = true, .implicit = true});
            status = fresh.client.run(between(Op::write, local, region, 8)).status;
        });
        if (!world.allocation_failed()) {
            EXPECT_EQ(status, Status::success);
            break;
        }
        EXPECT_EQ(status.value_or(Status::remote_access), Status::remote_access);
    }
}

TEST_P(Paged, TrafficIsRightWhilePagesComeAndGoOnABadWire) {
    constexpr u32 slots = 8;
    constexpr u32 slot = size / slots;
    Random& random = world.random();
    if (GetParam().path == Path::wire)
        world.network().faults = {.loss = 0.01, .duplication = 0.02, .reordering = 0.02};
    for (u32 round = 0; round < 25; ++round) {
        near.randomize();
        far.randomize();
        std::vector<std::vector<std::byte>> expected;
        for (u32 index = 0; index < slots; ++index) {
            const Op opcode = random.pick({Op::write, Op::read, Op::send});
            const u32 length = random.between(1, slot);
            expected.push_back((opcode == Op::read ? far : near).contents(index * slot, length));
            if (opcode == Op::send)
                pair.server.post_receive(index, {far.sge(index * slot, slot)});
            pair.client.post(between(opcode, near, far, length, index * slot));
        }
        for (u32 done = 0, steps = 0; done < slots; ++steps) {
            ASSERT_LT(steps, 100'000);
            world.step();
            Region& victim = random.chance(0.5) ? near : far;
            if (random.chance(0.2))
                victim.process().host().paging.evict(
                    victim.bytes().subspan(random.below(size - slot), random.between(1, slot)));
            for (const Completion& completion : pair.client.send_cq().poll_all()) {
                ASSERT_EQ(completion.status, Status::success) << why(a) << why(b);
                ++done;
            }
        }
        pair.server.receive_cq().poll_all();
        for (u32 index = 0; index < slots; ++index) {
            for (const Region* region : {&near, &far})
                ASSERT_TRUE(
                    same_bytes(region->bytes().subspan(index * slot, expected[index].size()),
                               expected[index]));
        }
    }
}

} // namespace
} // namespace nohca::sim
