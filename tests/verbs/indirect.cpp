// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Indirect keys, through nohcadv.h.
#include <algorithm>

#include <infiniband/nohcadv.h>

#include "support/traffic.hpp"

namespace checks {
namespace {

constexpr QpOptions batching{.cap = {64, 64, 8, 2, 0}, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE};
constexpr unsigned writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

/// Posts what `build` adds, and returns the result of that.
template <class Build>
int post_batch(ibv_qp* qp, Build build) {
    ibv_qp_ex* batch = ibv_qp_to_qp_ex(qp);
    ibv_wr_start(batch);
    batch->wr_flags = IBV_SEND_SIGNALED;
    build(batch);
    return ibv_wr_complete(batch);
}

} // namespace

CHECK(indirect_keys_gather_a_pattern_and_scatter_a_list) {
    constexpr u32 rows = 1000;
    constexpr u32 row_size = 64;
    const Link link(rig, batching);
    const Owned column(nohcadv_alloc_key(rig.pd, 1));
    const Owned halves(nohcadv_alloc_key(rig.pd, 2));
    auto second_half = std::make_unique<Region>(rig.pd, 2 * rows);
    fill(link.source.bytes(), 1);

    const std::array ranges{link.target.sge(0, 2 * rows), second_half->sge(0, 2 * rows)};
    EXPECT_OK(post_batch(link.to, [&](ibv_qp_ex* qp) {
        nohcadv_wr_key_list(qp, halves, writable, ranges.size(), ranges.data());
    }));
    EXPECT_EQ(next(link.received).opcode, NOHCADV_WC_MAKE_KEY);

    const nohcadv_stripe stripe{link.source.sge(8, 4), row_size - 4};
    EXPECT_OK(post_batch(link.from, [&](ibv_qp_ex* qp) {
        nohcadv_wr_key_pattern(qp, column, 0, rows, 1, &stripe);
        ibv_wr_rdma_write(qp, halves->rkey, 0);
        ibv_wr_set_sge(qp, column->rkey, 0, 4 * rows);
    }));
    EXPECT_EQ(next(link.sent).opcode, NOHCADV_WC_MAKE_KEY);
    EXPECT_EQ(next(link.sent).opcode, IBV_WC_RDMA_WRITE);
    for (size_t row = 0; row < rows; ++row) {
        const Region& half = row < rows / 2 ? link.target : *second_half;
        EXPECT(std::ranges::equal(half.bytes(row % (rows / 2) * 4, 4),
                                  link.source.bytes(row * row_size + 8, 4)));
    }

    second_half.reset();
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, 8), {0, halves->rkey}},
        IBV_WC_REM_ACCESS_ERR);
    rig.expect_event(IBV_EVENT_QP_ACCESS_ERR, link.to);
}

CHECK(indirect_keys_refuse_bad_arguments) {
    EXPECT_REFUSED(nohcadv_alloc_key(rig.pd, 0), EINVAL);
    EXPECT_REFUSED(nohcadv_alloc_key(rig.pd, 33), EINVAL);
    const Link link(rig, batching);
    const Owned key(nohcadv_alloc_key(rig.pd, 32));
    const std::vector ranges(32, link.source.sge(0, 8));
    const auto list = [&](unsigned access, size_t count) {
        return post_batch(link.from, [&](ibv_qp_ex* qp) {
            nohcadv_wr_key_list(qp, key, access, count, ranges.data());
        });
    };
    EXPECT_EQ(list(0, 0), EINVAL);
    EXPECT_EQ(list(0, ranges.size()), EINVAL);
    EXPECT_EQ(list(IBV_ACCESS_MW_BIND, 1), EINVAL);
    EXPECT_OK(list(0, batching.cap.max_send_sge - 1));
    next(link.sent);
}

} // namespace checks
