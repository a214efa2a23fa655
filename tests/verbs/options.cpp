// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Options of QPs and CQs that few cards have: rate limits, ECE, and ignoring overruns.
#include "support/traffic.hpp"

using namespace checks;

CHECK(rate_limit_holds_a_qp_back) {
    constexpr u32 kbit_per_second = 4000;
    const Link link(rig);
    ibv_qp_rate_limit_attr limit{.rate_limit = kbit_per_second, .max_burst_sz = 4 * kib};
    EXPECT_OK(ibv_modify_qp_rate_limit(link.from, &limit));
    const u64 start = now();
    run(link.from, link.work(IBV_WR_RDMA_WRITE, Link::size));
    EXPECT_GE(now() - start, u64{Link::size - 8 * kib} * 8 * millisecond / kbit_per_second);

    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    EXPECT_OK(ibv_query_qp(link.from, &attr, IBV_QP_RATE_LIMIT, &init));
    EXPECT_EQ(attr.rate_limit, kbit_per_second);
    ibv_device_attr_ex device{};
    EXPECT_OK(ibv_query_device_ex(rig.context, nullptr, &device));
    attr.rate_limit = device.packet_pacing_caps.qp_rate_limit_max;
    EXPECT_OK(ibv_modify_qp(link.from, &attr, IBV_QP_RATE_LIMIT));
    ++attr.rate_limit;
    EXPECT_EQ(ibv_modify_qp(link.from, &attr, IBV_QP_RATE_LIMIT), EINVAL);
}

CHECK(ece_settles_on_no_options) {
    const Link link(rig);
    ibv_ece ece{};
    EXPECT_OK(ibv_query_ece(link.from, &ece));
    EXPECT_EQ(ece.vendor_id, rig.limits.vendor_id);
    ece.options = 5;
    EXPECT_OK(ibv_set_ece(link.from, &ece));
    EXPECT_EQ(ece.options, 0);
    ++ece.vendor_id;
    EXPECT_EQ(ibv_set_ece(link.from, &ece), EINVAL);
}

CHECK(cq_that_ignores_overruns_goes_on) {
    const Link link(rig, {},
                    rig.cq_ex({.cqe = 3,
                               .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                               .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN}));
    const u64 before = rig.counter("cq_overruns");
    for (u64 id = 0; id < 10; ++id)
        post(link.from, link.work(IBV_WR_RDMA_WRITE, 8, id));
    for (Waiting waiting; rig.counter("cq_overruns") != before + 7;)
        waiting.pause();
    for (u64 id = 0; id < 3; ++id)
        EXPECT_EQ(next(link.sent).wr_id, id);
    EXPECT_EQ(run(link.from, link.work(IBV_WR_RDMA_WRITE, 8, 10)).wr_id, 10);
    rig.expect_no_event();
}
