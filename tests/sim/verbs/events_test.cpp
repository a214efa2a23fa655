// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Commands, interrupt vectors, and each asynchronous event.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(Events);
NOHCA_FOR_EACH_CALLER(Commands);

TEST_P(Commands, SurviveLostInterruptsButNotSilence) {
    Adapter& adapter = a.host().adapter();
    Cq& cq = a.create_cq();
    // The answer comes while its caller sleeps, and no interrupt tells of it.
    adapter.loses_interrupts = adapter.holds_commands = true;
    const auto [client, server] = connect(b, b, {.timeout = 10, .retry_count = 0});
    server.move_to(QpState::error);
    client.send_cq().on_event = [&](EventType) { adapter.holds_commands = false; };
    client.send_cq().arm();
    client.post({});
    cq.moderate(1, 1);
    EXPECT_EQ(a.host().death(), "");

    adapter.holds_commands = true;
    EXPECT_REFUSED(ENODEV, a.create_cq());
    EXPECT_NE(a.host().death(), "");
}

TEST_P(Commands, EachRefusalHasItsErrno) {
    u32 number = 0;
    EXPECT_REFUSED(ENOENT, check(nohca_core_create_pd(a.core(), 77, &number)));
    EXPECT_REFUSED(EINVAL, a.create_srq(4).arm(5));
    EXPECT_REFUSED(EPERM, a.host().spawn().create_dma_key());

    Process& kernel = a.host().kernel_client();
    kernel.create_qp({.type = QpType::gsi});
    EXPECT_REFUSED(EBUSY, kernel.create_qp({.type = QpType::gsi}));

    Qp& qp = datagram_qp(a);
    for (u32 i = 0; i < a.host().caps().max_groups; ++i)
        qp.attach({0xff, 0x0e, static_cast<u8>(i), static_cast<u8>(i >> 8)});
    EXPECT_REFUSED(ENOMEM, qp.attach({0xff, 0x05}));

    a.host().adapter().on_command = [](hw::Request& request) {
        request.opcode = hw::Opcode{0x7777};
    };
    EXPECT_REFUSED(EOPNOTSUPP, qp.query());
    a.host().adapter().on_command = nullptr;
}

TEST_P(Events, EachCqInterruptsOnItsOwnVector) {
    for (const u32 vectors : {1U, 2U, 5U}) {
        Process& caller = caller_on(world.add_host({.vectors = vectors}));
        Host& host = caller.host();
        const u32 count = host.caps().completion_vectors;
        EXPECT_EQ(count, std::max(vectors - 1, 1U));
        EXPECT_REFUSED(EINVAL, caller.create_cq({.vector = count}));

        for (u32 vector = 0; vector < count; ++vector) {
            Cq& cq = caller.create_cq({.vector = vector});
            const auto [client, server] = connect(caller, {.send_cq = &cq}, b, {});
            host.adapter().loses_interrupts = true;
            cq.arm();
            client.post({.opcode = Op::write});
            settle();
            for (u32 taken = 0; taken < vectors; ++taken) {
                nohca_core_interrupt(host.core(), taken);
                EXPECT_EQ(std::exchange(cq.events, {}).size(), taken == vector + vectors - count);
            }
            host.adapter().loses_interrupts = false;
        }
    }
}

TEST_P(Events, CqOverrunFailsTheCqAndItsQp) {
    Cq& cq = a.create_cq({.entries = 3});
    const auto [client, server] = connect(a, {.send_cq = &cq}, b, {});
    for (u32 id = 0; id < cq.capacity(); ++id)
        client.post(write(id));
    expect_events(cq, {});
    client.post(write(99));
    expect_events(cq, {EventType::cq_error});
    expect_events(client, {EventType::qp_fatal});
    EXPECT_EQ(client.state(), QpState::error);
    expect_completions(cq, run_of(0, cq.capacity()));
}

TEST_P(Events, ReceiveCqOverrunIsNotAcknowledged) {
    Cq& cq = b.create_cq({.entries = 1});
    const auto [client, server] = connect(a, {}, b, {.receive_cq = &cq});
    for (const u64 id : {1, 2}) {
        server.post_receive(id, {remote.sge()});
        client.post(send(id));
    }
    expect_completions(client.send_cq(), {{1}, {2, Status::remote_operation}});
    expect_events(cq, {EventType::cq_error});
    expect_events(server, {EventType::qp_fatal});
}

TEST_P(Events, ARefusedRequestTellsTheResponder) {
    const Pair invalid = connect(a, b, {.access = {}});
    invalid.client.post(write(1));
    expect_events(invalid.server, {EventType::qp_request_error});
    expect_events(invalid.client, {});

    const Pair denied = connect(a, b);
    denied.client.post({.opcode = Op::write, .sges = {local.sge()}, .remote = remote.at(1)});
    expect_events(denied.server, {EventType::qp_access_error});
}

TEST_P(Events, EstablishedComesOnceForTheFirstPacketInRtr) {
    for (const QpType type : {QpType::rc, QpType::uc}) {
        Qp& client = a.create_qp({.type = type});
        Qp& server = b.create_qp({.type = type});
        for (int life = 0; life < 2; ++life) {
            client.bring_up(client.attributes_towards(server));
            for (const QpState state : {QpState::init, QpState::rtr})
                server.move_to(state, server.attributes_towards(client));
            expect_events(server, {});
            EXPECT_TRUE(client.run(write(1)).ok());
            expect_events(server, {EventType::qp_established});
            EXPECT_TRUE(client.run(write(2)).ok());
            expect_events(server, {});
            expect_events(client, {});
            client.move_to(QpState::reset);
            server.move_to(QpState::reset);
        }
    }
}

TEST_P(Events, ThePortGoesDownAndUp) {
    for (const bool up : {false, true}) {
        a.host().port_changes = 0;
        a.host().adapter().device().set_link(up);
        settle();
        EXPECT_EQ(a.host().port_changes, 1U);
        bool reported = !up;
        nohca_link_rate rate{};
        check(nohca_core_query_port(a.core(), &reported, &rate));
        EXPECT_EQ(reported, up);

        const auto [client, server] = connect(a, b, {.timeout = 10, .retry_count = 0});
        EXPECT_EQ(client.run(write(1)).ok(), up);
    }
}

TEST_P(Events, ADeadDeviceFlushesAndStillDrains) {
    const auto [client, server] = connect(a, b);
    client.post_receive(1, {local.sge()});
    a.host().adapter().kill();
    client.post(write(2));
    client.send_cq().arm();
    ASSERT_TRUE(world.run_until([&] { return !a.host().death().empty(); }));
    if (a.is_kernel())
        expect_events(client.send_cq(), {EventType::completion});
    expect_one(client.receive_cq(), {1, Status::flushed, Cause::device_dead});
    expect_one(client.send_cq(), {2, Status::flushed, Cause::device_dead});

    client.modify({.state = raw(QpState::error)}, QpField::state);
    client.post(write(3));
    expect_one(client.send_cq(), {3, Status::flushed});
}

TEST_P(Events, NoneComesAfterDestroy) {
    Srq& srq = b.create_srq(4);
    const auto [client, server] = connect(a, {}, b, {.srq = &srq});
    Cq& cq = server.receive_cq();
    srq.post(1, {remote.sge()});
    srq.arm(1);
    cq.arm();

    // An event for each of the three waits in an EQ while they go.
    b.host().adapter().loses_interrupts = true;
    ASSERT_TRUE(client.run(send(1)).ok());
    server.move_to(QpState::error);
    settle();
    ASSERT_TRUE(server.events.empty() && srq.events.empty() && cq.events.empty());
    b.destroy(server);
    b.destroy(srq);
    b.destroy(cq);

    // A call to their owners would be a use after free. Their successors must not hear it either.
    Srq& next_srq = b.create_srq(4);
    Qp& next_qp = b.create_qp({.srq = &next_srq});
    for (u32 vector = 0; vector < HostOptions{}.vectors; ++vector)
        nohca_core_interrupt(b.core(), vector);
    expect_events(next_srq, {});
    expect_events(next_qp, {});
    expect_events(next_qp.receive_cq(), {});
}

using EventQueue = TwoHosts;

TEST_F(EventQueue, LosesNothingWhileItIsFull) {
    Qp& peer = b.create_qp();
    Cq& cq = a.create_cq();
    Srq& srq = a.create_srq(1);
    std::vector<Qp*> qps(1100);
    a.host().adapter().loses_interrupts = true;
    for (Qp*& qp : qps) {
        qp = &a.create_qp({.send = {}, .send_cq = &cq, .receive_cq = &cq, .srq = &srq});
        qp->move_to(QpState::init, qp->attributes_towards(peer));
        qp->modify({.state = raw(QpState::error)}, QpField::state);
    }
    a.host().adapter().loses_interrupts = false;
    nohca_core_interrupt(a.core(), 0);
    EXPECT_TRUE(qps.back()->events.empty()) << "the EQ was never full";
    settle();
    EXPECT_TRUE(std::ranges::all_of(qps, [](Qp* qp) { return qp->events.size() == 1; }));
}

} // namespace
} // namespace nohca::sim
