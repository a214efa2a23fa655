// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The mailbox: tags, timeouts and errnos.
#include "rig.hpp"

using namespace nohca;
using namespace nohca::kunit;

namespace {

/// A command whose reply is a number: that number, or the negative errno.
int ask(Rig& rig) {
    u32 number = 0;
    const int error = nohca_core_create_pd(&rig.core, 0, &number);
    return error != 0 ? error : static_cast<int>(number);
}

void reply(Rig& rig, u32 tag, le32 number) {
    rig.answer(tag, bytes_of(number));
}

constexpr u32 timeout_ms = driver::DeviceOptions{}.command_timeout_ms;

} // namespace

TEST_CASE(answers_out_of_order_find_their_callers) {
    START_RIG();
    rig.silent = true;
    const u32 first = rig.commands();
    // Each caller that sleeps lets the next one in, until three are waiting.
    auto next_caller = [&] {
        const u32 waiting = rig.commands() - first;
        if (waiting < 3) {
            EXPECT_EQ(ask(rig), 100 + waiting);
            return;
        }
        for (const u32 which : std::array{1U, 2U, 0U})
            reply(rig, rig.request(first + which).tag, 100 + which);
        rig.core.handle_vector(0);
    };
    rig.while_asleep(next_caller);
    EXPECT_EQ(ask(rig), 100);
    EXPECT_EQ(rig.commands() - first, 3);
    // The interrupt woke all three: nobody slept for as long as a nap.
    EXPECT(rig.now_ns < 1'000'000);
}

TEST_CASE(a_timeout_polls_once_more) {
    START_RIG();
    rig.silent = true;
    u32 naps = 0;
    // The answer comes during the very last nap, and its interrupt is lost.
    auto answer_late = [&] {
        if (++naps == timeout_ms / 250)
            reply(rig, rig.request(rig.commands() - 1).tag, 7);
    };
    rig.while_asleep(answer_late);
    EXPECT_EQ(ask(rig), 7);
    EXPECT_EQ(rig.now_ns / 1'000'000, timeout_ms);
    EXPECT_EQ(rig.deaths, 0);
}

TEST_CASE(a_late_answer_touches_nobody) {
    // A mailbox on its own, since a device does not outlive a timeout.
    const Owned<Script> script;
    REQUIRE(script);
    driver::DmaMemory control;
    const Owned<driver::Mailbox> mailbox(&*script, 500);
    REQUIRE(mailbox && control.allocate(&*script, sizeof(hw::ControlBlock)));
    script->write_register(hw::Register::control_block_low, static_cast<u32>(control.address()));
    script->write_register(hw::Register::control_block_high, control.address() >> 32);
    script->silent = true;
    mailbox->open(script->control());

    le32 abandoned = 0;
    EXPECT_EQ(
        driver::to_c(mailbox->run(hw::Opcode::create_pd, bytes_of(abandoned), bytes_of(abandoned))),
        negative(Errno::timed_out));

    // The next caller has the same slot.
    auto answer_both = [&] {
        for (const u32 which : std::array{0U, 1U}) {
            const le32 number = 50 + which;
            script->answer(script->request(which).tag, bytes_of(number));
            mailbox->poll();
        }
    };
    script->while_asleep(answer_both);
    le32 wanted = 0;
    EXPECT(mailbox->run(hw::Opcode::create_pd, bytes_of(wanted), bytes_of(wanted)));
    EXPECT_EQ(wanted, 51);
    EXPECT_EQ(abandoned, 0);
}

TEST_CASE(silence_kills_the_device) {
    START_RIG();
    rig.silent = true;
    const u32 lease = rig.control().lease.load();
    EXPECT_EQ(ask(rig), negative(Errno::no_device));
    EXPECT_EQ(rig.deaths, 1);
    EXPECT(rig.control().lease.load() != lease);

    // Later callers neither wait nor post.
    const u64 died = rig.now_ns;
    const u32 commands = rig.commands();
    EXPECT_EQ(ask(rig), negative(Errno::no_device));
    EXPECT(rig.now_ns == died && rig.commands() == commands);
}

TEST_CASE(status_and_detail_give_the_errno) {
    using hw::Detail;
    using hw::Status;
    struct Row {
        Status status;
        Detail detail;
        Errno error;
    };
    static constexpr std::array<Row, 8> rows{{
        {Status::bad_argument, Detail::size, Errno::invalid},
        {Status::bad_argument, Detail::no_such_object, Errno::not_found},
        {Status::no_resources, Detail::object_limit, Errno::no_memory},
        {Status::busy, Detail::in_use, Errno::busy},
        {Status::not_permitted, Detail::kernel_only, Errno::not_permitted},
        {Status::unsupported, Detail::opcode, Errno::unsupported},
        {Status::bad_address, Detail::buffer, Errno::fault},
        {Status{200}, Detail{200}, Errno::io},
    }};
    START_RIG();
    for (const Row& row : rows) {
        rig.refuse(hw::Opcode::create_pd, row.status, row.detail);
        EXPECT_EQ(ask(rig), negative(row.error));
    }
    EXPECT_EQ(ask(rig), 1);
}

TEST_CASE(the_mailbox_rings_wrap) {
    START_RIG();
    u32 tag = 0;
    for (int number = 1; number < 5 * int{hw::mailbox_depth}; ++number) {
        EXPECT_EQ(ask(rig), number);
        const u32 previous = std::exchange(tag, rig.request(rig.commands() - 1).tag);
        EXPECT(tag != previous);
    }
    // What the last lap has left in the ring is no answer.
    rig.silent = true;
    EXPECT_EQ(ask(rig), negative(Errno::no_device));
}
