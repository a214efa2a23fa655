// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Every state of a QP: what it admits, what it flushes, and what it leaves in its CQs.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(States);
NOHCA_FOR_EACH_CALLER(Moves);

/// Takes a QP from RESET to any state. SQE needs a type other than RC.
void reach(Qp& qp, QpState state, const nohca_qp_attr& attributes, const Send& failing) {
    for (const QpState next : {QpState::init, QpState::rtr, QpState::rts}) {
        if (next <= state)
            qp.move_to(next, attributes);
    }
    if (state == QpState::sqe)
        qp.run(failing);
    else if (state > QpState::rts)
        qp.move_to(state);
}

TEST_P(Moves, FollowTheStateDiagram) {
    // From each state, to RESET, INIT, RTR, RTS, SQD, SQE and ERR.
    const std::array<std::string, 7> diagram{"xx.....", "xxx...x", "x..x..x", "x..xx.x",
                                             "x..xx.x", "x..x..x", "x.....x"};
    Qp& peer = b.create_qp();
    for (const QpType type : {QpType::rc, QpType::uc, QpType::ud}) {
        Qp& qp = a.create_qp({.type = type});
        const nohca_qp_attr attributes = qp.attributes_towards(peer);
        Send failing{.sges = {{0, 1, 0}}};
        if (type == QpType::ud)
            failing.to = peer.address();
        for (u8 from = 0; from < 7; ++from) {
            for (u8 to = 0; to < 7 && !(type == QpType::rc && from == raw(QpState::sqe)); ++to) {
                SCOPED_TRACE(std::to_string(from) + " to " + std::to_string(to));
                reach(qp, QpState{from}, attributes, failing);
                const bool allowed = diagram[from][to] == 'x';
                EXPECT_REFUSED(allowed ? 0 : EINVAL, qp.move_to(QpState{to}, attributes));
                EXPECT_EQ(raw(qp.state()), allowed ? to : from);
                qp.move_to(QpState::reset);
            }
        }
    }
}

TEST_P(Moves, NeedTheirAttributesAndTakeNoOthers) {
    using enum QpField;
    Qp& qp = a.create_qp();
    nohca_qp_attr wanted = qp.attributes_towards(b.create_qp());
    const std::vector<std::vector<QpField>> required{
        {pkey_index, port, access},
        {path, path_mtu, remote_qp, receive_psn, max_reads_in, min_rnr_timer},
        {timeout, retry_count, rnr_retry, send_psn, max_reads_out}};
    for (const auto& fields : required) {
        ++wanted.state;
        Flags<QpField> all = state;
        for (const QpField field : fields)
            all.set(field);
        for (const QpField field : fields)
            EXPECT_REFUSED(EINVAL, qp.modify(wanted, all.without(field)));
        EXPECT_REFUSED(EINVAL, qp.modify(wanted, all | qkey));
        qp.modify(wanted, all);
    }
    wanted.current_state = raw(QpState::sqd);
    EXPECT_REFUSED(EINVAL, qp.modify(wanted, {state, current_state}));
}

TEST_P(Moves, RefuseValuesOutOfRangeAndChangeNothing) {
    Qp& qp = a.create_qp();
    const nohca_qp_attr good = qp.attributes_towards(b.create_qp());
    const auto refused = [&](QpState to, auto member, u32 value, Place place = Place::current()) {
        nohca_qp_attr bad = good;
        bad.*member = value;
        const nohca_qp_attr before = qp.query();
        expect_errno(EINVAL, [&] { qp.move_to(to, bad); }, place);
        const nohca_qp_attr after = qp.query();
        EXPECT_TRUE(after.state == before.state && after.remote_qp == before.remote_qp &&
                    after.timeout == before.timeout && after.access == before.access);
    };
    using Attr = nohca_qp_attr;
    refused(QpState::init, &Attr::port, 2);
    refused(QpState::init, &Attr::pkey_index, 1);
    qp.move_to(QpState::init, good);
    for (const u32 mtu : {0, 6, 257})
        refused(QpState::rtr, &Attr::path_mtu, mtu);
    refused(QpState::rtr, &Attr::remote_qp, 1 << 24);
    refused(QpState::rtr, &Attr::min_rnr_timer, 32);
    refused(QpState::rtr, &Attr::max_reads_in, a.host().caps().max_reads + 1);
    qp.move_to(QpState::rtr, good);
    refused(QpState::rts, &Attr::timeout, 32);
    refused(QpState::rts, &Attr::retry_count, 8);
    refused(QpState::rts, &Attr::rnr_retry, 8);
    refused(QpState::rts, &Attr::max_reads_out, a.host().caps().max_reads + 1);
    EXPECT_REFUSED(EINVAL, qp.modify({.state = 256}, QpField::state));
}

TEST_P(Moves, QueryReturnsWhatWasSet) {
    const auto [client, server] = connect(a, b,
                                          {.mtu = hw::Mtu::bytes_512,
                                           .psn = 0xfffffe,
                                           .timeout = 17,
                                           .retry_count = 5,
                                           .rnr_retry = 4,
                                           .min_rnr_timer = 12,
                                           .max_reads = 3,
                                           .access = Access::remote_write});
    ASSERT_TRUE(client.run(write(1, 1025)).ok());
    const nohca_qp_attr got = client.query();
    const std::vector<u32> values{got.path_mtu,      got.send_psn,      got.receive_psn,
                                  got.timeout,       got.retry_count,   got.rnr_retry,
                                  got.min_rnr_timer, got.max_reads_out, got.max_reads_in,
                                  got.access,        got.port,          got.remote_qp};
    EXPECT_EQ(values,
              (std::vector<u32>{2, 1, 0xfffffe, 17, 5, 4, 12, 3, 3, 2, 1, raw(server.number())}));
}

TEST_P(States, ReceivesNeedInitAndSendsNeedRts) {
    Qp& client = a.create_qp();
    Qp& server = b.create_qp();
    EXPECT_REFUSED(EINVAL, server.post_receive(0, {}));
    for (const QpState state : {QpState::init, QpState::rtr, QpState::rts}) {
        EXPECT_REFUSED(EINVAL, server.post({}));
        server.move_to(state, server.attributes_towards(client));
        server.post_receive(raw(state), {});
    }
    client.bring_up(client.attributes_towards(server));
    for (int i = 0; i < 3; ++i)
        client.post({});
    expect_completions(server.receive_cq(), {{1}, {2}, {3}});
    expect_completions(server.send_cq(), {});
}

TEST_P(States, SqdFinishesWhatHasBegunAndHoldsTheRest) {
    const auto [client, server] = connect(a, b);
    client.post(send(1));
    settle();
    client.modify({.state = raw(QpState::sqd), .notify_drained = true},
                  {QpField::state, QpField::notify_drained});
    client.post(write(2));
    expect_events(client, {});
    EXPECT_TRUE(client.query().draining);

    server.post_receive(1, {remote.sge(100, 8)});
    expect_one(client.send_cq(), {1});
    expect_events(client, {EventType::qp_drained});
    EXPECT_FALSE(client.query().draining);
    EXPECT_FALSE(arrived(8));

    // It still answers its peer, and its attributes may change.
    EXPECT_TRUE(
        server.run({.opcode = Op::read, .sges = {remote.sge(200, 8)}, .remote = local.at()}).ok());
    client.modify({.timeout = 12}, QpField::timeout);
    EXPECT_EQ(client.query().timeout, 12);
    client.move_to(QpState::rts);
    expect_one(client.send_cq(), {2});
    EXPECT_TRUE(arrived(8));
}

TEST_P(States, AnIdleQpDrainsAtOnceAndTellsOnlyIfAsked) {
    for (const bool asked : {true, false}) {
        Qp& qp = datagram_qp(a);
        qp.modify({.state = raw(QpState::sqd), .notify_drained = asked},
                  {QpField::state, QpField::notify_drained});
        expect_events(qp, std::vector(asked ? 1 : 0, EventType::qp_drained));
        qp.post({.id = 1, .to = qp.address()});
        expect_completions(qp.send_cq(), {});
        qp.move_to(QpState::error);
        expect_one(qp.send_cq(), {1, Status::flushed});
    }
}

TEST_P(States, SqeFlushesSendsAndGoesOnReceiving) {
    const auto [client, server] = connect(a, b, {}, {.type = QpType::uc});
    client.post_receive(5, {local.sge(100, 8)});
    client.post({.id = 1, .opcode = Op::write, .sges = {{0, 1, 0}}});
    client.post(write(2));
    expect_completions(client.send_cq(), {{1, Status::local_protection}, {2, Status::flushed}});
    EXPECT_EQ(client.state(), QpState::sqe);
    client.post(write(3));
    expect_one(client.send_cq(), {3, Status::flushed});
    EXPECT_FALSE(arrived(8));

    server.post({});
    expect_one(client.receive_cq(), {5});
    client.move_to(QpState::rts);
    client.post(write(4));
    expect_one(client.send_cq(), {4});
    EXPECT_TRUE(arrived(8));
}

TEST_P(States, LeavingSqeAtOnceRevivesNoRequest) {
    const auto [client, server] = connect(a, b, {}, {.type = QpType::uc, .send = {2048, 1}});
    client.post({.opcode = Op::write, .sges = {{0, 1, 0}}});
    for (u32 id = 1; id < 2048; ++id)
        client.post(write(id));
    ASSERT_FALSE(client.send_cq().wait().ok());
    client.modify({.state = raw(QpState::rts)}, QpField::state);
    expect_completions(client.send_cq(), run_of(1, 2047, Status::flushed));
}

TEST_P(States, ErrFlushesEverythingInOrder) {
    const auto [client, server] = connect(a, b, {}, {.send = {600, 1}, .receive = {600, 1}});
    for (u32 id = 0; id < 600; ++id) {
        client.post({.id = id, .flags = id % 3 == 0 ? SendFlag::signalled : unsignalled});
        client.post_receive(id, {});
    }
    settle();
    client.move_to(QpState::error);
    expect_completions(client.send_cq(), run_of(0, 600, Status::flushed));
    expect_completions(client.receive_cq(), run_of(0, 600, Status::flushed));
    expect_events(client, {});
}

TEST_P(States, PostsInErrComeBackFlushedWithAnEvent) {
    const auto [client, server] = connect(a, b);
    client.move_to(QpState::error);
    for (u64 id = 0; id < 3; ++id) {
        settle();
        client.receive_cq().arm(hw::ArmKind::solicited);
        client.post_receive(id, {local.sge()});
        expect_events(client.receive_cq(), {EventType::completion});
        expect_one(client.receive_cq(), {id, Status::flushed, Cause::qp_in_error});

        client.send_cq().arm();
        client.post({.id = id, .flags = unsignalled});
        expect_events(client.send_cq(), {EventType::completion});
        expect_one(client.send_cq(), {id, Status::flushed, Cause::qp_in_error});
    }
}

TEST_P(States, ResetAndDestroyRemoveOnlyTheirOwnEntries) {
    Cq& cq = a.create_cq({.entries = 15});
    const QpOptions shared{.send_cq = &cq, .receive_cq = &cq};
    const Pair stays = connect(a, shared, b, {});
    // Eleven entries a round, so the gaps come to lie all over the ring and across its end.
    for (int round = 0; round < 16; ++round) {
        const Pair goes = connect(a, shared, b, {});
        for (u64 id = 0; id < 11; ++id) {
            if (id % 3 == 0) {
                stays.client.post(write(id));
            } else if (id % 3 == 1) {
                goes.client.post(write(id));
            } else {
                goes.client.post_receive(id, {});
                goes.server.post({});
            }
            settle();
        }
        if (round % 2 == 0)
            a.destroy(goes.client);
        else
            goes.client.move_to(QpState::reset);

        // The freed slots can be used at once.
        for (u64 id = 20; id < 31; ++id)
            stays.client.post(write(id));
        std::vector<Expected> expected = run_of(20, 11);
        expected.insert(expected.begin(), {{0}, {3}, {6}, {9}});
        expect_completions(cq, expected);
        if (round % 2 == 0)
            stays.client.run(write(0));
    }
    expect_events(cq, {});
}

TEST_P(States, AQpStartsAfreshAfterReset) {
    const auto [client, server] = connect(a, b, {}, {.send = {4, 1}, .receive = {4, 1}});
    for (u32 life = 0; life < 6; ++life) {
        for (u32 id = 0; id < 4; ++id) {
            server.post_receive(id, {remote.sge()});
            client.post(send(id, 3000));
        }
        expect_completions(client.send_cq(), run_of(0, 4));
        expect_completions(server.receive_cq(), run_of(0, 4));

        // Left behind: entries, and either receives or a send that waits for one.
        server.post_receive(8, {remote.sge()});
        for (u32 i = 0; i < life % 3; ++i)
            client.post(send(9));
        settle();
        if (life % 2 == 0)
            client.move_to(QpState::error);
        client.move_to(QpState::reset);
        server.move_to(QpState::reset);
        EXPECT_REFUSED(EINVAL, client.post({}));
        EXPECT_REFUSED(EINVAL, server.post_receive(0, {}));
        expect_completions(client.send_cq(), {});
        connect(client, server);
    }
}

} // namespace
} // namespace nohca::sim
