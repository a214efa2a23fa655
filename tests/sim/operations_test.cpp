// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each operation moves the right bytes, at the sizes where packets begin and end, on every path.
#include "fixture.hpp"

namespace nohca::sim {
namespace {

NOHCA_ON_EACH_PATH(Operations);

TEST_P(Operations, MoveDataAtEveryMtuAndBoundary) {
    for (u8 code = raw(hw::Mtu::bytes_256); code <= raw(hw::Mtu::bytes_4096); ++code) {
        const u32 mtu = hw::bytes_in(hw::Mtu{code});
        const auto [client, server] =
            connect(a, b, {.mtu = hw::Mtu{code}, .gid = static_cast<GidIndex>(code % 3)});
        for (const u32 size : {0U, 1U, mtu - 1, mtu, mtu + 1, 300'001U}) {
            SCOPED_TRACE("MTU " + std::to_string(mtu) + ", size " + std::to_string(size));
            Region& local = a.create_region(size + 1, {.offset = 3});
            Region& remote = b.create_region(size + 1, {.offset = 4001});
            const auto arrived = [&] {
                return same_bytes(local.bytes().subspan(0, size), remote.bytes().subspan(0, size));
            };
            const std::vector sges{local.sge(0, size)};

            local.randomize();
            server.post_receive(7, {remote.sge()});
            ASSERT_TRUE(client.run({.opcode = Op::send, .sges = sges}).ok());
            const Completion received = server.receive_cq().wait();
            EXPECT_EQ(received.id, 7U);
            EXPECT_EQ(received.length, size);
            EXPECT_TRUE(arrived());

            local.randomize();
            ASSERT_TRUE(
                client.run({.opcode = Op::write, .sges = sges, .remote = remote.at()}).ok());
            EXPECT_TRUE(arrived());
            EXPECT_EQ(remote.bytes()[size], std::byte{0});

            remote.randomize();
            ASSERT_TRUE(client.run({.opcode = Op::read, .sges = sges, .remote = remote.at()}).ok());
            EXPECT_TRUE(arrived());
        }
    }
}

TEST_P(Operations, Move16MiB) {
    const auto [client, server] = connect(a, b, {.mtu = hw::Mtu::bytes_4096});
    Region& source = a.create_region(16 << 20).randomize();
    Region& remote = b.create_region(16 << 20);
    Region& back = a.create_region(16 << 20);
    client.post({.opcode = Op::write, .sges = {source.sge()}, .remote = remote.at(), .flags = {}});
    ASSERT_TRUE(client.run({.opcode = Op::read, .sges = {back.sge()}, .remote = remote.at()}).ok());
    EXPECT_TRUE(same_bytes(back.bytes(), source.bytes()));
    EXPECT_EQ(a.host().counter(Counter::retransmitted_packets), 0U);
}

TEST_P(Operations, AtomicsReturnTheOriginalValue) {
    const auto [client, server] = connect(a, b);
    Region& result = a.create_region(8);
    Region& word = b.create_region(8);
    const auto atomic = [&](Op opcode, u64 operand, u64 compare) {
        const Send request{.opcode = opcode,
                           .sges = {result.sge()},
                           .remote = word.at(),
                           .operand = operand,
                           .compare = compare};
        EXPECT_TRUE(client.run(request).ok());
        return load_from<u64>(result.bytes().data());
    };
    EXPECT_EQ(atomic(Op::fetch_add, 5, 0), 0U);
    EXPECT_EQ(atomic(Op::compare_swap, 9, 4), 5U);
    EXPECT_EQ(atomic(Op::compare_swap, 9, 5), 5U);
    EXPECT_EQ(load_from<u64>(word.bytes().data()), 9U);
}

} // namespace
} // namespace nohca::sim
