// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Requests that must fail: each has its own status, and leaves memory as it was.
#include <nohca/hw/status.hpp>

#include "support/traffic.hpp"

using namespace checks;
using nohca::hw::Cause;

namespace {

struct BadRange {
    const char* name;
    u64 address;
    u32 key;
};

/// A region in the middle of a buffer, and every way to miss it.
struct Trap {
    static constexpr u32 start = 8 * kib;
    static constexpr u32 size = 16 * kib;

    explicit Trap(const Rig& rig)
        : other_pd(ibv_alloc_pd(rig.context)), good(cover(rig.pd, all_rights)),
          foreign(cover(other_pd, all_rights)), rightless(cover(rig.pd, 0)),
          stale_key(cover(rig.pd, all_rights)->rkey) {
        fill(memory.bytes(), 1);
    }

    Owned<ibv_mr> cover(ibv_pd* pd, int access) const {
        return Owned(ibv_reg_mr(pd, memory.bytes(start, size).data(), size, access));
    }

    std::vector<BadRange> misses(u32 length, bool needs_rights) const {
        const u64 first = memory.address(start);
        std::vector<BadRange> list{
            {"key with another tag", first, good->rkey ^ 1},
            {"key 0", first, 0},
            {"deregistered key", first, stale_key},
            {"key of another PD", first, foreign->rkey},
            {"before the start", first - 8, good->rkey},
            {"over the end", first + size - length + 8, good->rkey},
            {"round the address space", ~u64{7}, good->rkey},
        };
        if (needs_rights)
            list.push_back({"key without the right", first, rightless->rkey});
        return list;
    }

    Memory memory{32 * kib};
    Owned<ibv_pd> other_pd;
    Owned<ibv_mr> good;
    Owned<ibv_mr> foreign;
    Owned<ibv_mr> rightless;
    u32 stale_key;
};

void miss_remotely(Rig& rig, ibv_wr_opcode opcode, u32 length) {
    const Link link(rig);
    const Trap trap(rig);
    fill(link.source.bytes(), 2);
    Work work = link.work(opcode, length);
    work.operand = 1;
    for (const BadRange& miss : trap.misses(length, true)) {
        trying("%s, %u bytes", miss.name, length);
        work.remote = {miss.address, miss.key};
        run(link.from, work, IBV_WC_REM_ACCESS_ERR);
        rig.expect_event(IBV_EVENT_QP_ACCESS_ERR, link.to);
        EXPECT_EQ(attributes_of(link.from).qp_state, IBV_QPS_ERR);
        EXPECT_EQ(attributes_of(link.to).qp_state, IBV_QPS_ERR);
        EXPECT(holds(trap.memory.bytes(), 1) && holds(link.source.bytes(), 2));
        link.reconnect(rig.loopback);
    }
    trying("the region's last bytes");
    work.remote = {trap.memory.address(Trap::start + Trap::size - length), trap.good->rkey};
    run(link.from, work);
}

void miss_locally(Rig& rig, ibv_wr_opcode opcode) {
    constexpr u32 length = 5000;
    const Link link(rig);
    const Trap trap(rig);
    fill(link.target.bytes(), 2);
    Work work = link.work(opcode, length);
    for (const BadRange& miss : trap.misses(length, opcode == IBV_WR_RDMA_READ)) {
        trying("%s", miss.name);
        receive(link.to, link.target.sge(0, length));
        work.local = {miss.address, length, miss.key};
        EXPECT(run(link.from, work, IBV_WC_LOC_PROT_ERR).vendor_err != 0);
        EXPECT_EQ(attributes_of(link.from).qp_state, IBV_QPS_ERR);
        EXPECT(holds(trap.memory.bytes(), 1) && holds(link.target.bytes(), 2));
        link.reconnect(rig.loopback);
    }
}

} // namespace

CHECK(write_to_a_wrong_key_or_range_touches_nothing) {
    miss_remotely(rig, IBV_WR_RDMA_WRITE, 16);
    miss_remotely(rig, IBV_WR_RDMA_WRITE, Trap::size);
}

CHECK(read_of_a_wrong_key_or_range_touches_nothing) {
    miss_remotely(rig, IBV_WR_RDMA_READ, 5000);
}

CHECK(atomic_on_a_wrong_key_or_range_touches_nothing) {
    miss_remotely(rig, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
}

CHECK(send_from_a_wrong_key_or_range_touches_nothing) {
    miss_locally(rig, IBV_WR_SEND);
}

CHECK(write_from_a_wrong_key_or_range_touches_nothing) {
    miss_locally(rig, IBV_WR_RDMA_WRITE);
}

CHECK(read_into_a_wrong_key_or_range_touches_nothing) {
    miss_locally(rig, IBV_WR_RDMA_READ);
}

CHECK(receive_into_a_wrong_key_or_range_touches_nothing) {
    constexpr u32 length = 512;
    const Link link(rig);
    const Trap trap(rig);
    for (const BadRange& miss : trap.misses(length, true)) {
        trying("%s", miss.name);
        receive(link.to, {miss.address, length, miss.key}, 7);
        run(link.from, link.work(IBV_WR_SEND, length), IBV_WC_REM_OP_ERR);
        EXPECT_EQ(next(link.received, IBV_WC_LOC_PROT_ERR).wr_id, 7);
        EXPECT(holds(trap.memory.bytes(), 1));
        link.reconnect(rig.loopback);
    }
}

CHECK(message_longer_than_its_receive_fails_at_both_ends) {
    const Link link(rig);
    fill(link.source.bytes(), 1);
    fill(link.target.bytes(100, 100), 2);
    receive(link.to, link.target.sge(0, 100));
    run(link.from, link.work(IBV_WR_SEND, 101), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(next(link.received, IBV_WC_LOC_LEN_ERR).vendor_err, Cause::receive_too_short);
    EXPECT(holds(link.target.bytes(100, 100), 2));
}

CHECK(misaligned_atomic_is_an_invalid_request) {
    const Link link(rig);
    Work add = link.work(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.remote.address += 4;
    add.operand = 1;
    run(link.from, add, IBV_WC_REM_INV_REQ_ERR);
    rig.expect_event(IBV_EVENT_QP_REQ_ERR, link.to);
    EXPECT_EQ(link.target.word(0) | link.target.word(1), 0);
}

CHECK(missing_receive_exhausts_rnr_retries) {
    rig.loopback.rnr_retries = 2;
    const Link link(rig);
    const u64 naks = rig.counter("rx_rnr_naks");
    const ibv_wc wc = run(link.from, link.work(IBV_WR_SEND, 8), IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_EQ(wc.vendor_err, Cause::peer_not_ready);
    EXPECT_EQ(rig.counter("rx_rnr_naks") - naks, 3);
}

CHECK(silent_peer_exhausts_retries_and_the_rest_is_flushed) {
    rig.loopback.timeout = 12;
    rig.loopback.retries = 2;
    Link link(rig);
    move_to(link.to, IBV_QPS_RESET);
    const u64 started = now();
    post(link.from, link.work(IBV_WR_RDMA_WRITE, 8, 1));
    post(link.from, link.work(IBV_WR_RDMA_WRITE, 8, 2));
    EXPECT_EQ(next(link.sent, IBV_WC_RETRY_EXC_ERR).vendor_err, Cause::peer_silent);
    EXPECT_GE(now() - started, 3 * (u64{4096} << 12) * 9 / 10);
    EXPECT_EQ(next(link.sent, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
}

CHECK(empty_write_needs_no_key) {
    const Link link(rig);
    run(link.from, {.opcode = IBV_WR_RDMA_WRITE});
    receive(link.to, {}, 5);
    run(link.from, {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .immediate = 9});
    const ibv_wc wc = next(link.received);
    EXPECT(wc.wr_id == 5 && wc.imm_data == 9 && wc.byte_len == 0);
}
