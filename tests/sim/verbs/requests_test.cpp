// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each kind of send request, with its flags, and the fields of its completions.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_ALL(Requests);
NOHCA_FOR_USERS(Batches);

using hw::CompletionOpcode;

TEST_P(Requests, SendsAndWritesWithAndWithoutImmediateAndInline) {
    for (const QpType type : {QpType::rc, QpType::uc}) {
        const auto [client, server] =
            connect(a, b, {.mtu = hw::Mtu::bytes_256}, {.type = type, .send = {4, 2, 512}});
        for (const Op opcode : {Op::send, Op::send_immediate, Op::write, Op::write_immediate}) {
            for (const bool is_inline : {false, true}) {
                const auto sent = local.randomize().contents(0, 500);
                Send request{.id = 1,
                             .opcode = opcode,
                             .sges = {local.sge(0, 99), local.sge(99, 401)},
                             .remote = remote.at(),
                             .flags = is_inline ? inlined : SendFlag::signalled,
                             .immediate = 0xa1b2c3d4};
                if (opcode != Op::write)
                    server.post_receive(2, {remote.sge(0, 300), remote.sge(300, 300)});
                if (is_inline)
                    request.sges[0].key = request.sges[1].key = 0;
                client.post(request);
                if (is_inline)
                    local.randomize();

                const Completion done = expect_one(client.send_cq(), {1});
                EXPECT_TRUE(done.opcode == hw::completion_of(opcode) && done.qp == &client);
                EXPECT_TRUE(remote.contents(0, 500) == sent);
                if (opcode == Op::write)
                    continue;
                const Completion got = expect_one(server.receive_cq(), {2});
                EXPECT_TRUE(got.length == 500 && got.qp == &server && !got.source);
                EXPECT_EQ(got.immediate.value_or(0), opcode == Op::send ? 0 : 0xa1b2c3d4);
                EXPECT_EQ(got.opcode, opcode == Op::write_immediate
                                          ? CompletionOpcode::receive_write_immediate
                                          : CompletionOpcode::receive);
            }
        }
    }
}

TEST_P(Requests, AReadScattersAndSkipsEmptySges) {
    const auto [client, server] = connect(a, b);
    remote.randomize();
    client.post({.id = 1,
                 .opcode = Op::read,
                 .sges = {local.sge(9000, 1), {0, 0, 0}, local.sge(0, 5000)},
                 .remote = remote.at(7)});
    const Completion done = expect_one(client.send_cq(), {1});
    EXPECT_TRUE(done.length == 5001 && done.opcode == hw::completion_of(Op::read));
    EXPECT_TRUE(local.contents(9000, 1) == remote.contents(7, 1));
    EXPECT_TRUE(local.contents(0, 5000) == remote.contents(8, 5000));
}

TEST_P(Requests, AtomicsChangeOneWordAndReturnItsOldValue) {
    const auto [client, server] = connect(a, b);
    const auto run = [&, &qp = client](Op opcode, u64 operand, u64 compare) {
        Send request = fetch_add(1, operand);
        request.opcode = opcode;
        request.compare = compare;
        qp.post(request);
        const Completion done = expect_one(qp.send_cq(), {1});
        EXPECT_TRUE(done.length == 8 && done.opcode == hw::completion_of(opcode));
        return load_from<u64>(local.bytes().data());
    };
    EXPECT_EQ(run(Op::fetch_add, ~u64{0}, 0), 0U);
    EXPECT_EQ(run(Op::fetch_add, 0x100000001, 0), ~u64{0});
    EXPECT_EQ(run(Op::compare_swap, 5, 0), 0x100000000U);
    EXPECT_EQ(run(Op::compare_swap, 6, 0x100000000), 0x100000000U);
    EXPECT_EQ(load_from<u64>(remote.bytes().data()), 6U);
    EXPECT_TRUE(is_zero(remote.bytes().subspan(8)));
}

TEST_P(Requests, AFenceWaitsForEarlierReads) {
    const auto [client, server] = connect(a, b);
    remote.randomize();
    client.post(read(1, 4000));
    client.post({.id = 2,
                 .opcode = Op::write,
                 .sges = {local.sge(0, 4000)},
                 .remote = remote.at(8000),
                 .flags = fenced});
    expect_completions(client.send_cq(), {{1}, {2}});
    EXPECT_TRUE(remote.contents(8000, 4000) == remote.contents(0, 4000));
}

TEST_P(Requests, ReadsKeepToTheAgreedDepth) {
    for (const u8 depth : {1, 3, 128}) {
        const auto [client, server] = connect(a, b, {.max_reads = depth}, {.send = {200, 1}});
        for (u32 id = 0; id < 200; ++id)
            client.post(id % 2 == 0 ? read(id) : fetch_add(id));
        expect_completions(client.send_cq(), run_of(0, 200));
    }
    EXPECT_EQ(load_from<u64>(remote.bytes().data()), 300U);
}

TEST_P(Requests, ThoseThatATypeLacksAreRefusedWhenPosted) {
    const Pair uc = connect(a, b, {}, {.type = QpType::uc});
    for (const Op opcode : {Op::read, Op::fetch_add, Op::compare_swap, Op::send_invalidate, Op{99}})
        EXPECT_REFUSED(EINVAL, uc.client.post({.opcode = opcode}));
    Qp& ud = datagram_qp(a);
    for (const Op opcode : {Op::write, Op::write_immediate, Op::read, Op::local_invalidate})
        EXPECT_REFUSED(EINVAL, ud.post({.opcode = opcode, .to = ud.address()}));

    const Pair rc = connect(a, b);
    Send inline_read = read(1);
    inline_read.flags = inlined;
    EXPECT_REFUSED(EINVAL, rc.client.post(inline_read));
    expect_completions(rc.client.send_cq(), {});
}

TEST_P(Requests, AQpMayBeItsOwnPeer) {
    Qp& qp = a.create_qp();
    qp.bring_up(qp.attributes_towards(qp));
    qp.post_receive(1, {local.sge(8000, 8000)});
    qp.post(send(2, 5000));
    expect_one(qp.receive_cq(), {1});
    expect_one(qp.send_cq(), {2});
    EXPECT_TRUE(local.contents(8000, 5000) == local.contents(0, 5000));
}

TEST_P(Batches, PostAllOrNothing) {
    const auto [client, server] = connect(a, b, {}, {.send = {4, 1}});
    auto& queue = client.queues()->send();
    const auto stage = [&](u64 first) {
        for (u64 id = first; id < first + 4; ++id) {
            check(queue.draft(id, Op::write, SendFlag::signalled));
            queue.stage();
        }
        EXPECT_REFUSED(ENOMEM, check(queue.draft(99, Op::write, {})));
    };
    stage(10);
    expect_completions(client.send_cq(), {});
    queue.abort();
    queue.commit();
    expect_completions(client.send_cq(), {});
    stage(20);
    queue.commit();
    expect_completions(client.send_cq(), run_of(20, 4));
}

} // namespace
} // namespace nohca::sim
