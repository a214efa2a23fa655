// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// ibv_wr_*: every operation, and that a batch posts whole or not at all.
#include "support/traffic.hpp"

using namespace checks;

namespace {

constexpr u64 datagram_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr u64 all_ops = datagram_ops | IBV_QP_EX_WITH_RDMA_WRITE |
                        IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |
                        IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
                        IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW |
                        IBV_QP_EX_WITH_SEND_WITH_INV;

struct Batches : Link {
    explicit Batches(const Rig& rig, const QpOptions& options = {.send_ops = all_ops})
        : Link(rig, options), qp(ibv_qp_to_qp_ex(from)) {
        EXPECT(qp);
        qp->wr_flags = IBV_SEND_SIGNALED;
    }

    void set_source(size_t offset, u32 length) const {
        ibv_wr_set_sge(qp, source.mr->lkey, source.address(offset), length);
    }

    /// Puts `value` into the target's word of that index, and completes with it as its id.
    void add_write(u64 value) const {
        qp->wr_id = value;
        ibv_wr_rdma_write(qp, target.mr->rkey, target.address(8 * value));
        ibv_wr_set_inline_data(qp, &value, sizeof(value));
    }

    /// The next batch must be the first that the adapter sees.
    void expect_nothing_posted() const {
        ibv_wr_start(qp);
        add_write(1000);
        EXPECT_OK(ibv_wr_complete(qp));
        EXPECT_EQ(next(sent).wr_id, 1000);
        EXPECT_EQ(target.word(1000), 1000);
        EXPECT_EQ(target.word(1), 0);
        expect_empty(sent);
    }

    ibv_qp_ex* qp;
};

} // namespace

CHECK(batch_carries_sends_writes_reads_and_atomics) {
    const Batches link(rig);
    ibv_qp_ex* qp = link.qp;
    const u32 rkey = link.target.mr->rkey;
    fill(link.source.bytes(0, 300), 1);
    fill(link.target.bytes(4000, 300), 2);
    link.target.word(1000) = 40;
    for (u32 i = 0; i < 3; ++i)
        receive(link.to, link.target.sge(1000 * i, 1000), i);

    ibv_wr_start(qp);
    ibv_wr_send(qp);
    const ibv_sge halves[] = {link.source.sge(0, 101), link.source.sge(101, 199)};
    ibv_wr_set_sge_list(qp, 2, halves);
    ibv_wr_send_imm(qp, 11);
    const ibv_data_buf pieces[] = {{link.source.bytes().data(), 7}, {&link.source.bytes()[7], 50}};
    ibv_wr_set_inline_data_list(qp, 2, pieces);
    ibv_wr_rdma_write_imm(qp, rkey, link.target.address(3000), 12);
    link.set_source(0, 300);
    ibv_wr_rdma_read(qp, rkey, link.target.address(4000));
    link.set_source(4000, 300);
    ibv_wr_atomic_fetch_add(qp, rkey, link.target.address(8000), 2);
    link.set_source(8000, 8);
    ibv_wr_atomic_cmp_swp(qp, rkey, link.target.address(8000), 42, 77);
    link.set_source(8008, 8);
    EXPECT_OK(ibv_wr_complete(qp));

    for (const auto opcode : {IBV_WC_SEND, IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
                              IBV_WC_FETCH_ADD, IBV_WC_COMP_SWAP})
        EXPECT_EQ(next(link.sent).opcode, opcode);
    EXPECT_EQ(next(link.received).byte_len, 300);
    EXPECT_EQ(next(link.received).imm_data, 11);
    EXPECT_EQ(next(link.received).imm_data, 12);
    EXPECT(holds(link.target.bytes(0, 300), 1) && holds(link.target.bytes(1000, 57), 1));
    EXPECT(holds(link.target.bytes(3000, 300), 1) && holds(link.source.bytes(4000, 300), 2));
    EXPECT_EQ(link.source.word(1000), 40);
    EXPECT_EQ(link.source.word(1001), 42);
    EXPECT_EQ(link.target.word(1000), 77);
}

CHECK(batch_binds_and_invalidates_a_window) {
    const Batches link(rig);
    const Owned window(ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
    const ibv_mw_bind_info info{link.source.mr, link.source.address(), 64, IBV_ACCESS_REMOTE_READ};
    const u32 first = ibv_inc_rkey(window->rkey);
    const u32 second = ibv_inc_rkey(first);
    ibv_wr_start(link.qp);
    ibv_wr_bind_mw(link.qp, window, first, &info);
    ibv_wr_local_inv(link.qp, first);
    ibv_wr_bind_mw(link.qp, window, second, &info);
    EXPECT_OK(ibv_wr_complete(link.qp));
    for (const auto opcode : {IBV_WC_BIND_MW, IBV_WC_LOCAL_INV, IBV_WC_BIND_MW})
        EXPECT_EQ(next(link.sent).opcode, opcode);
    run(link.to, {IBV_WR_RDMA_READ, link.target.sge(0, 64), {info.addr, second}});

    ibv_qp_ex* back = ibv_qp_to_qp_ex(link.to);
    receive(link.from, {});
    ibv_wr_start(back);
    ibv_wr_send_inv(back, second);
    ibv_wr_set_sge_list(back, 0, nullptr);
    EXPECT_OK(ibv_wr_complete(back));
    EXPECT_EQ(next(link.sent).invalidated_rkey, second);
}

CHECK(batch_is_invisible_until_it_completes) {
    const Batches link(rig);
    // A queue that has just worked is being watched.
    run(link.from, link.work(IBV_WR_RDMA_WRITE, 8));
    ibv_wr_start(link.qp);
    link.add_write(1);
    link.add_write(2);
    expect_empty(link.sent);
    EXPECT_EQ(link.target.word(1), 0);
    EXPECT_OK(ibv_wr_complete(link.qp));
    for (const u64 id : {1, 2}) {
        EXPECT_EQ(next(link.sent).wr_id, id);
        EXPECT_EQ(link.target.word(id), id);
    }
}

CHECK(aborted_batch_posts_nothing) {
    const Batches link(rig);
    // More than the queue holds, so that slots which an abort kept would show.
    for (u32 i = 0; i < 100; ++i) {
        ibv_wr_start(link.qp);
        link.add_write(1);
        link.add_write(2);
        ibv_wr_abort(link.qp);
    }
    link.expect_nothing_posted();
}

CHECK(batch_with_a_bad_request_posts_nothing) {
    const Batches link(rig);
    const ibv_qp_cap cap = attributes_of(link.from).cap;
    const std::vector sges(cap.max_send_sge + 1, link.source.sge(0, 1));
    for (const bool is_inline : {false, true}) {
        ibv_wr_start(link.qp);
        link.add_write(1);
        ibv_wr_send(link.qp);
        if (is_inline)
            ibv_wr_set_inline_data(link.qp, link.source.bytes().data(), cap.max_inline_data + 1);
        else
            ibv_wr_set_sge_list(link.qp, sges.size(), sges.data());
        link.add_write(2);
        EXPECT_EQ(ibv_wr_complete(link.qp), EINVAL);
        link.expect_nothing_posted();
    }
}

CHECK(batch_longer_than_the_queue_posts_nothing) {
    const Batches link(rig);
    const u32 depth = attributes_of(link.from).cap.max_send_wr;
    ibv_wr_start(link.qp);
    for (u32 i = 0; i <= depth; ++i)
        link.add_write(i + 1);
    EXPECT_EQ(ibv_wr_complete(link.qp), ENOMEM);
    link.expect_nothing_posted();
}

CHECK(batch_sends_datagrams_only_with_an_address) {
    const Batches link(rig, {.type = IBV_QPT_UD, .send_ops = datagram_ops});
    fill(link.source.bytes(0, 100), 1);
    receive(link.to, link.target.sge(0, 200));
    for (const bool addressed : {false, true}) {
        ibv_wr_start(link.qp);
        ibv_wr_send_imm(link.qp, addressed ? 1 : 0);
        if (addressed)
            ibv_wr_set_ud_addr(link.qp, link.ah, link.to->qp_num, qkey);
        link.set_source(0, 100);
        EXPECT_EQ(ibv_wr_complete(link.qp), addressed ? 0 : EINVAL);
    }
    next(link.sent);
    EXPECT_EQ(next(link.received).imm_data, 1);
    EXPECT(holds(link.target.bytes(grh_size, 100), 1));
    expect_empty(link.sent);
}
