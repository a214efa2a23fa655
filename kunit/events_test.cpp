// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Event queues: who hears an event, and who no longer does.
#include "rig.hpp"

using namespace nohca;
using namespace nohca::kunit;

TEST_CASE(each_event_reaches_the_owner_of_its_object) {
    START_RIG();
    Cq cq(rig);
    Srq srq(rig, 4);
    REQUIRE(cq.core && srq.core);
    Qp qp(rig, cq, cq);
    REQUIRE(qp.core && qp.number == cq.number && srq.number == cq.number);

    for (u8 type = 0; type <= raw(EventType::srq_error); ++type) {
        rig.raise(0, EventType{type}, cq.number);
        const Listener& owner = type <= raw(EventType::cq_error)   ? static_cast<Listener&>(cq)
                                : type < raw(EventType::srq_limit) ? static_cast<Listener&>(qp)
                                                                   : srq;
        EXPECT_EQ(owner.last, type);
    }
    rig.raise(0, EventType::port_changed, 0);
    rig.raise(0, EventType{99}, cq.number);
    rig.raise(0, EventType::qp_fatal, qp.number + 1);
    EXPECT(cq.events == 2 && qp.events == 6 && srq.events == 2 && rig.port_changes == 1);
}

TEST_CASE(each_cq_has_the_eq_of_its_vector) {
    START_RIG();
    for (u32 vector = 1; vector < Rig::vectors; ++vector) {
        const Cq cq(rig, 1, vector - 1);
        REQUIRE(cq.core);
        EXPECT_EQ(rig.last<hw::CreateCq>().vector, vector);
        rig.eqs[vector].push(hw::Event{.object = cq.number});
        for (u32 taken = 0; taken <= Rig::vectors; ++taken) {
            rig.core.handle_vector(taken);
            EXPECT_EQ(cq.events, taken >= vector);
        }
    }
    EXPECT_EQ(Cq(rig, 1, Rig::vectors - 1).error, negative(Errno::invalid));
}

TEST_CASE(the_event_ring_wraps) {
    START_RIG();
    const Cq cq(rig);
    REQUIRE(cq.core);
    Ring& eq = rig.eqs[1];
    for (const u32 count : std::array<u32, 4>{5, eq.shape.depth, 0, eq.shape.depth - 1}) {
        for (u32 i = 0; i < count; ++i)
            eq.push(hw::Event{.object = cq.number});
        rig.core.handle_vector(1);
        EXPECT_EQ(cq.events, eq.producer);
        EXPECT_EQ(eq.record<hw::EventRecord>().consumer.load(), eq.producer);
    }
}

TEST_CASE(no_handler_runs_after_destroy) {
    START_RIG();
    Cq cq(rig);
    Srq srq(rig, 4);
    REQUIRE(cq.core && srq.core);
    Qp qp(rig, cq, cq);
    rig.eqs[0].push(hw::Event{.object = qp.number, .type = EventType::qp_fatal});
    rig.eqs[0].push(hw::Event{.object = srq.number, .type = EventType::srq_limit});
    rig.eqs[1].push(hw::Event{.object = cq.number});
    qp.destroy();
    srq.destroy();
    cq.destroy();
    rig.core.handle_vector(0);
    rig.core.handle_vector(1);
    EXPECT_EQ(cq.events + srq.events + qp.events, 0);
    EXPECT_EQ(rig.eqs[0].record<hw::EventRecord>().consumer.load(), 2);
}

TEST_CASE(destroy_waits_for_a_running_handler) {
    enum Stage : u32 { pending, handling, handled, returned };
    static constinit Shared<u32> stage{};
    START_RIG();
    Cq cq(rig);
    REQUIRE(cq.core);
    stage.store(pending);
    cq.handler = [](Listener&) {
        stage.store(handling);
        nohca_kunit_busy_wait_ms(100);
        stage.store(handled);
    };
    rig.eqs[1].push(hw::Event{.object = cq.number});
    const auto interrupt = [](void* core) {
        nohca_core_interrupt(static_cast<nohca_core*>(core), 1);
        stage.store(returned);
    };
    if (!nohca_kunit_interrupt_elsewhere(interrupt, &rig.core))
        return nohca_kunit_skip("it needs two CPUs");

    while (stage.load() == pending)
        nohca_kunit_might_sleep();
    cq.destroy();
    EXPECT(stage.load() >= handled);
    while (stage.load() != returned)
        nohca_kunit_might_sleep();
}

TEST_CASE(death_flushes_and_raises_armed_cqs) {
    START_RIG();
    Cq armed(rig);
    Cq unarmed(rig);
    REQUIRE(armed.core && unarmed.core);
    Qp qp(rig, armed, unarmed);
    REQUIRE(qp.bring_up() && qp.post_send(1) == 0 && qp.post_receive(2) == 0);
    EXPECT(!nohca_core_cq_arm(armed.core, false));

    for (u32 look = 1; look < 2 * driver::Device::missed_beats_limit; ++look) {
        rig.control().heartbeat.store(look / 8);
        rig.core.watch();
    }
    EXPECT_EQ(rig.deaths, 0);
    for (u32 look = 0; look < driver::Device::missed_beats_limit; ++look)
        rig.core.watch();
    EXPECT(rig.deaths == 1 && rig.deferred && armed.events == 0);

    rig.core.run_deferred();
    EXPECT(armed.events == 1 && unarmed.events == 0);
    EXPECT(armed.poll() == 1 && armed.polled.status == NOHCA_STATUS_FLUSHED);
    EXPECT_EQ(unarmed.poll(), 2);
    EXPECT_EQ(qp.move(QpState::rts, QpState::error), 0);
    EXPECT(qp.post_send(3) == 0 && armed.poll() == 3);
}
