// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// QP states, the sizes of queues, and the ownership and cleaning of CQ entries.
#include "rig.hpp"

using namespace nohca;
using namespace nohca::kunit;

TEST_CASE(a_qp_moves_only_along_the_state_diagram) {
    // From each state, to RESET, INIT, RTR, RTS, SQD, SQE and ERR. No verb leads to SQE.
    static constexpr std::array diagram{"xx.....", "xxx...x", "x..x..x", "x..xx.x",
                                        "x..xx.x", "",        "x.....x"};
    START_RIG();
    Cq cq(rig);
    REQUIRE(cq.core);
    for (u8 from = 0; from < 7; ++from) {
        for (u8 to = 0; to < 7 && from != raw(QpState::sqe); ++to) {
            Qp qp(rig, cq, cq);
            REQUIRE(qp.core);
            for (u8 next = 1; next <= std::min(from, raw(QpState::sqd)); ++next)
                EXPECT_EQ(qp.move(static_cast<QpState>(next - 1), QpState{next}), 0);
            if (from == raw(QpState::error))
                EXPECT_EQ(qp.move(QpState::sqd, QpState::error), 0);

            const bool allowed = diagram[from][to] == 'x';
            const u32 before = rig.commands();
            EXPECT_EQ(qp.move(QpState{from}, QpState{to}), allowed ? 0 : negative(Errno::invalid));
            EXPECT_EQ(rig.commands() - before, allowed);

            const QpState now{allowed ? to : from};
            EXPECT_EQ(qp.post_receive(1), now != QpState::reset ? 0 : negative(Errno::invalid));
            EXPECT_EQ(qp.post_send(2), now >= QpState::rts ? 0 : negative(Errno::invalid));
        }
    }
}

TEST_CASE(a_refused_move_changes_nothing) {
    START_RIG();
    Cq cq(rig);
    REQUIRE(cq.core);
    Qp qp(rig, cq, cq);
    REQUIRE(qp.bring_up() && qp.post_send(1) == 0);
    cq.ring.push(qp.sent(0));
    rig.refuse(hw::Opcode::modify_qp, hw::Status::no_resources);
    EXPECT_EQ(qp.move(QpState::rts, QpState::reset), negative(Errno::no_memory));
    EXPECT_EQ(cq.poll(), 1);
    EXPECT_EQ(qp.post_send(2), 0);
    EXPECT_EQ(qp.move(QpState::rts, QpState::sqd), 0);
}

TEST_CASE(limits_apply_after_rounding_up) {
    // 33 is within the adapter's 48, but its ring of 64 is not.
    static constexpr std::array<nohca_qp_caps, 6> too_large{{{.send_requests = 33},
                                                             {.receive_requests = 33},
                                                             {.send_requests = ~0U},
                                                             {.send_sges = 7},
                                                             {.receive_sges = 7},
                                                             {.inline_bytes = 101}}};
    START_RIG();
    Cq cq(rig, 63);
    REQUIRE(cq.capacity == 63);
    const u32 before = rig.commands();
    for (const nohca_qp_caps& caps : too_large)
        EXPECT_EQ(Qp(rig, cq, cq, caps).error, negative(Errno::invalid));
    EXPECT_EQ(Cq(rig, 64).error, negative(Errno::invalid));
    EXPECT_EQ(Srq(rig, 33).error, negative(Errno::invalid));
    EXPECT_EQ(rig.commands(), before);

    const Qp largest(rig, cq, cq, {32, 32, 6, 6, 100});
    EXPECT(largest.caps.send_sges == 6 && largest.caps.inline_bytes == 100);
}

TEST_CASE(granted_capacity_is_exact) {
    START_RIG();
    Cq cq(rig);
    REQUIRE(cq.core);
    for (const u32 wanted : std::array{0U, 1U, 5U, 32U}) {
        Qp qp(rig, cq, cq, {wanted, wanted, 1, 1, 0});
        REQUIRE(qp.bring_up());
        EXPECT(qp.caps.send_requests >= wanted && qp.caps.receive_requests >= wanted);
        for (u32 id = 0; id < qp.caps.send_requests; ++id)
            EXPECT_EQ(qp.post_send(id), 0);
        for (u32 id = 0; id < qp.caps.receive_requests; ++id)
            EXPECT_EQ(qp.post_receive(id), 0);
        const int full = negative(wanted == 0 ? Errno::invalid : Errno::no_memory);
        EXPECT(qp.post_send(99) == full && qp.post_receive(99) == full);
        if (wanted < 5)
            continue;

        // One completion frees its own slot, and those of the unsignalled sends before it.
        cq.ring.push(qp.sent(2));
        EXPECT_EQ(cq.poll(), 2);
        for (int freed = 0; freed < 3; ++freed)
            EXPECT_EQ(qp.post_send(99), 0);
        EXPECT_EQ(qp.post_send(99), full);
    }
}

TEST_CASE(a_cq_entry_is_owned_by_its_phase) {
    START_RIG();
    Cq cq(rig, 3);
    REQUIRE(cq.core);
    Qp qp(rig, cq, cq, {.send_requests = 4});
    REQUIRE(qp.bring_up());
    for (u32 index = 0; index < 14; ++index) {
        EXPECT_EQ(qp.post_send(index), 0);
        // All of the entry is there but its last byte, which is still that of the lap before.
        const hw::Completion entry = qp.sent(index);
        std::byte* end = cq.ring.memory + cq.ring.shape.offset_of(index) + cq.ring.shape.stride;
        __builtin_memcpy(end - sizeof(entry), &entry, sizeof(entry) - 1);
        EXPECT_EQ(cq.poll(), Cq::none);

        cq.ring.push(entry);
        EXPECT(cq.poll() == index && cq.polled.qp == static_cast<Listener*>(&qp));
        EXPECT_EQ(cq.ring.record<hw::CompletionRecord>().consumer.load(), index + 1);
    }
}

TEST_CASE(cleaning_keeps_other_entries_in_order) {
    START_RIG();
    Cq cq(rig);
    Cq other(rig);
    REQUIRE(cq.core && other.core);
    // The two name the CQs in opposite orders.
    Qp stays(rig, other, cq);
    Qp goes(rig, cq, other);
    REQUIRE(stays.bring_up());
    u32 received = 0;
    // Seven entries a round in a ring of eight, so the gaps meet its end at every place.
    for (u32 round = 0; round < 16; ++round) {
        REQUIRE(goes.bring_up());
        u32 sent = 0;
        for (u32 id = 0; id < 7; ++id) {
            EXPECT_EQ(id % 3 == 0 ? stays.post_receive(id) : goes.post_send(id), 0);
            cq.ring.push(id % 3 == 0 ? stays.received(received++) : goes.sent(sent++));
        }
        EXPECT_EQ(goes.ring.record<hw::WorkRecord>().producer.load(), 4);
        if (round < 15) {
            EXPECT_EQ(goes.move(QpState::rts, QpState::reset), 0);
            EXPECT_EQ(goes.ring.record<hw::WorkRecord>().producer.load(), 0);
        } else {
            goes.destroy();
        }
        EXPECT_EQ(cq.ring.record<hw::CompletionRecord>().consumer.load(), cq.ring.producer - 3);
        for (const u64 id : std::array<u64, 4>{0, 3, 6, Cq::none})
            EXPECT_EQ(cq.poll(), id);
    }
}

TEST_CASE(cleaning_returns_srq_slots) {
    START_RIG();
    Cq cq(rig);
    Srq srq(rig, 2);
    REQUIRE(cq.core && srq.core);
    Qp qp(rig, cq, cq, {}, &srq);
    REQUIRE(qp.bring_up() && srq.post(1) == 0 && srq.post(2) == 0);
    EXPECT_EQ(qp.post_receive(3), negative(Errno::invalid));

    const auto taken = load_from<hw::ReceiveHeader>(srq.ring.memory + hw::record_size);
    cq.ring.push(qp.received(taken.tag));
    EXPECT_EQ(srq.post(3), negative(Errno::no_memory));
    qp.destroy();
    EXPECT_EQ(cq.poll(), Cq::none);
    EXPECT_EQ(srq.post(3), 0);
    EXPECT_EQ(srq.post(4), negative(Errno::no_memory));
}
