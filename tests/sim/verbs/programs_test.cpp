// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What well-known programs need of a device that they have never seen.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_USERS(Libraries);
NOHCA_FOR_KERNEL(KernelClients);

TEST_P(Libraries, Ucx) {
    Srq& srq = b.create_srq(4095, 1);
    for (u64 id = 0; id < 4095; ++id)
        srq.post(id, {remote.sge()});
    const auto [client, server] = connect(a, {.send = {256, 5, 64}}, b, {.srq = &srq});
    client.post({.id = 1, .sges = std::vector(5, local.sge(0, 10))});
    client.post({.id = 2, .sges = {local.sge(0, 64)}, .flags = inlined});
    // Its flush and its keep-alive.
    client.post({.id = 3, .opcode = Op::write, .remote = {0, hw::Key{0}}});
    client.post({.id = 4, .opcode = Op::read, .remote = {0, hw::Key{0}}});
    expect_completions(client.send_cq(), run_of(1, 4));
    EXPECT_EQ(expect_completions(server.receive_cq(), {{0}, {1}})[0].length, 50U);

    bool up = false;
    nohca_link_rate rate{};
    check(nohca_core_query_port(a.core(), &up, &rate));
    EXPECT_GE(rate.mbps, 100'000U);
}

TEST_P(Libraries, LibfabricFindsTheInlineLimitByTrial) {
    Cq& cq = a.create_cq({.entries = 1});
    const auto fits = [&](u32 bytes) {
        return error_of([&] {
                   a.destroy(
                       a.create_qp({.send = {1, 1, bytes}, .send_cq = &cq, .receive_cq = &cq}));
               }) == 0;
    };
    u32 size = 2;
    while (size < 1 << 20 && fits(size))
        size *= 2;
    EXPECT_EQ(size / 2, a.host().caps().max_inline);

    Qp& client = connect(a, {.send_cq = &cq}, b, {}).client;
    for (u64 id = 0; id < 5; ++id)
        EXPECT_EQ(client.run(write(id)).id, id);
}

TEST_P(Libraries, NcclSignalsWithEmptyWritesAndEmptyReceives) {
    const auto [client, server] = connect(a, {.receive = {}}, b, {.receive = {16, 0}});
    server.post_receive(1, {});
    server.post_receive(2, {});
    client.post({.opcode = Op::write_immediate, .immediate = 5});
    Send with_data = write(0, 5000);
    with_data.opcode = Op::write_immediate;
    client.post(with_data);
    const auto got = expect_completions(server.receive_cq(), {{1}, {2}});
    EXPECT_TRUE(got[0].immediate == 5U && got[0].length == 0 && got[1].length == 5000);
    EXPECT_TRUE(arrived(5000));
}

TEST_P(KernelClients, NvmeDrainsAQueueByFlushingAMarkerOnEachSide) {
    const auto [client, server] = connect(a, b);
    client.post_receive(1, {local.sge()});
    client.post({.id = 2, .flags = unsignalled});
    settle();
    client.move_to(QpState::error);
    client.post({.id = 3, .opcode = Op::write, .flags = unsignalled});
    client.post_receive(4, {});
    expect_completions(client.send_cq(), run_of(2, 2, Status::flushed));
    expect_completions(client.receive_cq(), {{1, Status::flushed}, {4, Status::flushed}});
}

TEST_P(KernelClients, SmbDirectGathersSixSgesUnderTheDmaKey) {
    const auto [client, server] = connect(a, b, {}, {.send = {8, 6}});
    const u32 key = raw(a.create_dma_key().key());
    Send request{.id = 1};
    for (u32 i = 0; i < 6; ++i)
        request.sges.push_back({local.memory().pages()[i / 2] + i % 2 * 2048, 2048, key});
    server.post_receive(1, {remote.sge()});
    EXPECT_TRUE(client.run(request).ok());
    EXPECT_TRUE(arrived(6 * 2048));
}

} // namespace
} // namespace nohca::sim
