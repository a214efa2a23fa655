// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Tag matching through libibverbs. The simulator has the corners.
#include <endian.h>

#include <infiniband/tm_types.h>

#include "support/traffic.hpp"

namespace checks {
namespace {

constexpr u32 length = 5000;
constexpr u32 context_word = 0xabcd;

struct Matcher {
    explicit Matcher(const Rig& rig)
        : source(rig.pd, 16 * kib), target(rig.pd, 16 * kib),
          cq(rig.cq_ex(
              {.cqe = 32, .wc_flags = u64{IBV_WC_STANDARD_FLAGS} | IBV_WC_EX_WITH_TM_INFO})),
          own_cq(rig.cq()) {
        ibv_srq_init_attr_ex attr{.attr = {.max_wr = 4, .max_sge = 1},
                                  .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                               IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
                                  .srq_type = IBV_SRQT_TM,
                                  .pd = rig.pd,
                                  .cq = cq,
                                  .tm_cap = {.max_num_tags = 2, .max_ops = 8}};
        srq = Owned(ibv_create_srq_ex(rig.context, &attr));
        from = rig.qp(own_cq, own_cq);
        to = rig.qp(cq, cq, {.cap = {}, .srq = srq});
        join(from, to, rig.loopback);
    }

    int post_op(ibv_ops_wr& op) const {
        ibv_ops_wr* bad = nullptr;
        const int error = ibv_post_srq_ops(srq, &op, &bad);
        EXPECT(bad == (error != 0 ? &op : nullptr));
        return error;
    }

    ibv_ops_wr addition(u64 tag, u32 unexpected = 0) {
        buffer = target.sge(0, length);
        return {.opcode = IBV_WR_TAG_ADD,
                .flags = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC,
                .tm = {.unexpected_cnt = unexpected, .add = {100 + tag, &buffer, 1, tag, ~u64{0}}}};
    }

    /// The payload is at 1 KiB for a rendezvous, and otherwise behind the header.
    void send(u8 opcode, u64 tag, u32 bytes) const {
        auto* header = reinterpret_cast<ibv_tmh*>(source.bytes().data());
        *header = {.opcode = opcode, .app_ctx = htobe32(context_word), .tag = htobe64(tag)};
        const bool is_rendezvous = opcode == IBV_TMH_RNDV;
        fill(source.bytes(is_rendezvous ? kib : sizeof(ibv_tmh), bytes), tag);
        if (is_rendezvous)
            *reinterpret_cast<ibv_rvh*>(header + 1) = {htobe64(source.address(kib)),
                                                       htobe32(source.mr->rkey), htobe32(bytes)};
        run(from, {IBV_WR_SEND,
                   source.sge(0, sizeof(ibv_tmh) + (is_rendezvous ? sizeof(ibv_rvh) : bytes))});
    }

    /// Returns the tag's fields.
    ibv_wc_tm_info expect(u64 id, ibv_wc_opcode opcode, unsigned flags,
                          ibv_wc_status status = IBV_WC_SUCCESS,
                          Where where = Where::current()) const {
        ibv_cq_ex* lazy = extended(cq);
        ibv_poll_cq_attr attr{};
        for (Waiting waiting(where); ibv_start_poll(lazy, &attr) != 0;)
            waiting.pause();
        EXPECT_THAT(lazy->status, ==, status, where);
        EXPECT_THAT(lazy->wr_id, ==, id, where);
        EXPECT_THAT(ibv_wc_read_opcode(lazy), ==, opcode, where);
        EXPECT_THAT(ibv_wc_read_wc_flags(lazy), ==, flags, where);
        ibv_wc_tm_info info{};
        ibv_wc_read_tm_info(lazy, &info);
        ibv_end_poll(lazy);
        return info;
    }

    Region source;
    Region target;
    Cq cq;
    Cq own_cq;
    Owned<ibv_srq> srq;
    Qp from;
    Qp to;
    ibv_sge buffer{};
};

} // namespace

CHECK(tags_match_eager_and_rendezvous_messages) {
    Matcher matcher(rig);
    for (const u64 tag : {1, 2}) {
        ibv_ops_wr add = matcher.addition(tag);
        EXPECT_OK(matcher.post_op(add));
        matcher.expect(0, IBV_WC_TM_ADD, 0);
        if (tag == 2)
            receive(matcher.from, matcher.source.sge(8 * kib, 64));
        matcher.send(tag == 1 ? IBV_TMH_EAGER : IBV_TMH_RNDV, tag, tag == 1 ? 100 : length);
        const ibv_wc_tm_info info = matcher.expect(
            100 + tag, IBV_WC_TM_RECV, IBV_WC_TM_MATCH | (tag == 1 ? IBV_WC_TM_DATA_VALID : 0));
        EXPECT(info.tag == tag && info.priv == context_word);
        if (tag == 2)
            matcher.expect(102, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID);
        EXPECT(holds(matcher.target.bytes(0, tag == 1 ? 100 : length), tag));
    }
    EXPECT_EQ(next(matcher.own_cq).byte_len, sizeof(ibv_tmh) + sizeof(ibv_rvh));
    EXPECT_EQ(matcher.source.bytes()[8 * kib], IBV_TMH_FIN);
}

CHECK(tags_are_synchronised_and_deleted) {
    Matcher matcher(rig);
    receive(matcher.srq.get(), matcher.target.sge(8 * kib, 200), 7);
    matcher.send(IBV_TMH_EAGER, 1, 100);
    matcher.expect(7, IBV_WC_TM_RECV, 0);
    ibv_ops_wr add = matcher.addition(1);
    EXPECT_OK(matcher.post_op(add));
    matcher.expect(0, IBV_WC_TM_ADD, IBV_WC_TM_SYNC_REQ);

    ibv_ops_wr other{
        .wr_id = 8, .opcode = IBV_WR_TAG_SYNC, .flags = add.flags, .tm = {1, add.tm.handle}};
    EXPECT_OK(matcher.post_op(other));
    matcher.expect(8, IBV_WC_TM_SYNC, 0);
    other.opcode = IBV_WR_TAG_DEL;
    for (const ibv_wc_status status : {IBV_WC_SUCCESS, IBV_WC_TM_ERR}) {
        EXPECT_OK(matcher.post_op(other));
        matcher.expect(8, IBV_WC_TM_DEL, 0, status);
    }
    for (const int error : {0, 0, ENOMEM})
        EXPECT_EQ(matcher.post_op(add), error);
    EXPECT_EQ(ibv_destroy_srq(matcher.srq), EBUSY);
    EXPECT_EQ(try_post(matcher.to, {}), EINVAL);
}

} // namespace checks
