// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Flush and atomic write: the requests that are answered like a read of nothing.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_USERS(Placement);

constexpr u64 pattern = 0x0123456789abcdef;
constexpr u8 global = hw::FlushSegment::global;

u64 word_at(Region& region, size_t offset) {
    return load_from<u64>(region.contents(offset, sizeof(u64)).data());
}

TEST_P(Placement, AnAtomicWriteStoresOneWord) {
    const auto [client, server] = connect(a, b);
    client.post({.id = 1, .opcode = Op::atomic_write, .remote = remote.at(8), .operand = pattern});
    EXPECT_EQ(expect_one(client.send_cq(), {1}).opcode, hw::completion_of(Op::atomic_write));
    EXPECT_EQ(word_at(remote, 8), pattern);
    EXPECT_EQ(word_at(remote, 0) | word_at(remote, 16), 0);

    client.post({.id = 2, .opcode = Op::atomic_write, .remote = remote.at(20), .operand = pattern});
    expect_one(client.send_cq(), {2, Status::remote_invalid_request});
    EXPECT_EQ(word_at(remote, 20), 0);
}

TEST_P(Placement, AnAtomicWriteWhoseAnswerIsLostRunsOnce) {
    const auto [client, server] = connect(a, b);
    bool lost = false;
    intercept([&](const Burst& packet) {
        return packet.operation != Operation::read_response || std::exchange(lost, true);
    });
    client.post({.id = 1, .opcode = Op::atomic_write, .remote = remote.at(), .operand = pattern});
    client.post(write(2));
    expect_completions(client.send_cq(), run_of(1, 2));
    EXPECT_TRUE(lost && arrived(8));
}

TEST_P(Placement, AFlushNeedsItsRightItsRangeAndGlobalPlacement) {
    Region& flushable = b.create_region(4096, {.access = Access::flush});
    const auto flush = [&](Region& region, hw::FlushSegment what, Status status) {
        const auto [client, server] = connect(a, b);
        client.post({.id = 1, .opcode = Op::flush, .remote = region.at(), .flush = what});
        expect_one(client.send_cq(), {1, status});
    };
    flush(flushable, {4096, global}, Status::success);
    flush(flushable, {4097, global, 1}, Status::success);
    flush(flushable, {4097, global}, Status::remote_access);
    flush(flushable, {8, 2}, Status::remote_access);
    Region& readable = b.create_region(4096, {.access = Access::remote_read});
    flush(readable, {0, global, 1}, Status::remote_access);
}

} // namespace
} // namespace nohca::sim
