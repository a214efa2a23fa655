// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A correct program whose buffers are fresh from the heap, for Valgrind to find nothing in.
#include <array>

#include "support/traffic.hpp"

using namespace checks;

PROGRAM(fills_fresh_heap) {
    constexpr u32 length = 512;
    for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UD}) {
        const Owned channel(ibv_create_comp_channel(rig.context));
        const Owned<ibv_srq> srq = rig.srq(4);
        const Link link(rig, {.type = type, .srq = srq}, rig.cq_ex({.cqe = 4}), rig.cq(4, channel));
        const auto heap = std::make_unique_for_overwrite<std::array<u8, 4 * length>>();
        const Owned mr(ibv_reg_mr(rig.pd, heap.get(), sizeof(*heap), IBV_ACCESS_LOCAL_WRITE));
        const auto address = reinterpret_cast<u64>(heap.get());
        fill(link.source.bytes(0, length), 1);
        fill(link.target.bytes(0, length), 2);

        EXPECT_OK(ibv_req_notify_cq(link.received, 0));
        receive(srq, {address, 2 * length, mr->lkey});
        run(link.from, link.work(IBV_WR_SEND, length));
        next_event(channel);
        const u32 end = next(link.received).byte_len;
        EXPECT(holds(Bytes(*heap).subspan(end - length, length), 1));

        if (type == IBV_QPT_RC) {
            Work read = link.work(IBV_WR_RDMA_READ, length);
            read.local = {address + 3 * length, length, mr->lkey};
            run(link.from, read);
            EXPECT(holds(Bytes(*heap).last(length), 2));
            EXPECT_EQ(attributes_of(link.from).qp_state, IBV_QPS_RTS);
        }
    }
}
