// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Invalid arguments, and the errno of each. Like every check, these fail if anything leaks.
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/nohcadv.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

/// `spoil` changes one thing in attributes that are otherwise good.
template <class Spoil>
int create_qp_error(const Rig& rig, ibv_cq* cq, Spoil spoil) {
    ibv_qp_init_attr_ex attr{.send_cq = cq,
                             .recv_cq = cq,
                             .cap = {1, 1, 1, 1, 0},
                             .qp_type = IBV_QPT_RC,
                             .comp_mask = IBV_QP_INIT_ATTR_PD,
                             .pd = rig.pd};
    spoil(attr);
    ibv_qp* qp = ibv_create_qp_ex(rig.context, &attr);
    return qp ? ibv_destroy_qp(qp) : errno;
}

} // namespace

CHECK(bad_queries_are_refused) {
    ibv_port_attr port{};
    ibv_gid_entry entry{};
    EXPECT_EQ(ibv_query_port(rig.context, 0, &port), EINVAL);
    EXPECT_EQ(ibv_query_port(rig.context, 2, &port), EINVAL);
    EXPECT_OK(ibv_query_port(rig.context, 1, &port));
    EXPECT_EQ(ibv_query_gid_ex(rig.context, 1, port.gid_tbl_len, &entry, 0), EINVAL);
    EXPECT_EQ(ibv_query_gid_ex(rig.context, 1, port.gid_tbl_len - 1, &entry, 0), ENODATA);
    __be16 pkey = 0;
    EXPECT_EQ(ibv_query_pkey(rig.context, 1, port.pkey_tbl_len, &pkey), -1);
    ibv_device_attr_ex device{};
    const ibv_query_device_ex_input input{.comp_mask = 1};
    EXPECT_EQ(ibv_query_device_ex(rig.context, &input, &device), EINVAL);
}

CHECK(bad_regions_are_refused) {
    const size_t page = getpagesize();
    const Memory memory(2 * page);
    u8* const start = memory.bytes().data();
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, 4096, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, 4096, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, 4096, 1 << 15), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, ~size_t{0}, 0), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, nullptr, 4096, 0), EFAULT);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, u64{1} << 58, IBV_ACCESS_ON_DEMAND), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr_iova(rig.pd, start, 4096, 1, 0), EINVAL);
    EXPECT_REFUSED(ibv_reg_mr_iova(rig.pd, start, 2 * page, -page, 0), EINVAL);
    EXPECT_OK(mprotect(start + page, page, PROT_READ));
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start, 2 * page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    const Owned optional(ibv_reg_mr(rig.pd, start, 2 * page, IBV_ACCESS_RELAXED_ORDERING));
    EXPECT_REFUSED(ibv_alloc_mw(rig.pd, static_cast<ibv_mw_type>(3)), EINVAL);
}

CHECK(bad_cqs_are_refused) {
    ibv_context* context = rig.context;
    for (const int entries : {0, -1, rig.limits.max_cqe + 1})
        EXPECT_REFUSED(ibv_create_cq(context, entries, nullptr, nullptr, 0), EINVAL);
    for (const int vector : {-1, context->num_comp_vectors})
        EXPECT_REFUSED(ibv_create_cq(context, 1, nullptr, nullptr, vector), EINVAL);
    for (ibv_cq_init_attr_ex attr :
         {ibv_cq_init_attr_ex{.cqe = 1, .wc_flags = 1 << 20},
          {.cqe = 1, .comp_mask = 1 << 20},
          {.cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = 1 << 20}})
        EXPECT_REFUSED(ibv_create_cq_ex(context, &attr), EOPNOTSUPP);

    ibv_cq_init_attr_ex attr{.cqe = 1};
    for (const nohcadv_cq_attr& dv :
         {nohcadv_cq_attr{.entry_size = 96}, {.backoff = 4}, {.backoff_ns = second}})
        EXPECT_REFUSED(nohcadv_create_cq(context, &attr, &dv), EINVAL);
    for (const nohcadv_cq_attr& dv : {nohcadv_cq_attr{.comp_mask = 1}, {.flags = 1 << 20}})
        EXPECT_REFUSED(nohcadv_create_cq(context, &attr, &dv), EOPNOTSUPP);

    const Cq cq = rig.cq();
    for (const int entries : {0, -1, rig.limits.max_cqe + 1})
        EXPECT_EQ(ibv_resize_cq(cq, entries), EINVAL);
    ibv_modify_cq_attr modify{.attr_mask = 1 << 5};
    EXPECT_EQ(ibv_modify_cq(cq, &modify), EINVAL);
}

CHECK(bad_qps_are_refused) {
    const Cq cq = rig.cq();
    const Rig other;
    const Cq foreign = other.cq();
    const u32 depth = rig.limits.max_qp_wr;
    const u32 sges = rig.limits.max_sge;
    const auto error = [&](auto spoil) { return create_qp_error(rig, cq, spoil); };
    EXPECT_OK(error([&](auto& attr) { attr.cap = {0, 0, 0, 0, 0}; }));
    for (const ibv_qp_cap& cap : {ibv_qp_cap{.max_send_wr = depth + 1},
                                  {.max_recv_wr = depth + 1},
                                  {.max_send_wr = ~0U},
                                  {1, 1, sges + 1, 1, 0},
                                  {1, 1, 1, sges + 1, 0},
                                  {1, 1, 1, 1, 513},
                                  {1, 1, 1, 1, ~0U}})
        EXPECT_EQ(error([&](auto& attr) { attr.cap = cap; }), EINVAL);
    EXPECT_EQ(error([&](auto& attr) { attr.send_cq = nullptr; }), EINVAL);
    EXPECT_EQ(error([&](auto& attr) { attr.recv_cq = nullptr; }), EINVAL);
    EXPECT_EQ(error([&](auto& attr) { attr.recv_cq = foreign; }), EINVAL);
    EXPECT_EQ(error([&](auto& attr) { attr.qp_type = static_cast<ibv_qp_type>(77); }), EINVAL);
    EXPECT_EQ(error([&](auto& attr) { attr.qp_type = IBV_QPT_DRIVER; }), EOPNOTSUPP);
    EXPECT_EQ(error([&](auto& attr) { attr.comp_mask |= IBV_QP_INIT_ATTR_RX_HASH; }), EOPNOTSUPP);
    EXPECT_EQ(error([&](auto& attr) {
                  attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
                  attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
                  attr.qp_type = IBV_QPT_UC;
              }),
              EOPNOTSUPP);
}

CHECK(bad_modifications_change_nothing) {
    constexpr int to_rtr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    constexpr int to_rts_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    constexpr int to_init_mask =
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    const Link link(rig);
    ibv_qp* qp = link.from;
    const auto error = [&](ibv_qp_state state, int mask, auto spoil) {
        const ibv_qp_attr before = attributes_of(qp);
        ibv_qp_attr attr{.qp_state = state,
                         .path_mtu = IBV_MTU_512,
                         .dest_qp_num = 5,
                         .ah_attr = rig.loopback.address,
                         .port_num = 1,
                         .timeout = 3};
        spoil(attr);
        const int result = ibv_modify_qp(qp, &attr, mask);
        const ibv_qp_attr after = attributes_of(qp);
        EXPECT(result == 0 ||
               (after.qp_state == before.qp_state && after.path_mtu == before.path_mtu &&
                after.timeout == before.timeout && after.dest_qp_num == before.dest_qp_num));
        return result;
    };
    const auto as_is = [](auto&) {};

    move_to(qp, IBV_QPS_RESET);
    EXPECT_EQ(error(IBV_QPS_RTR, to_rtr_mask, as_is), EINVAL);
    EXPECT_EQ(error(static_cast<ibv_qp_state>(7), IBV_QP_STATE, as_is), EINVAL);
    EXPECT_EQ(error(IBV_QPS_INIT, to_init_mask & ~IBV_QP_PORT, as_is), EINVAL);
    EXPECT_EQ(error(IBV_QPS_INIT, to_init_mask | IBV_QP_QKEY, as_is), EINVAL);
    EXPECT_EQ(error(IBV_QPS_INIT, to_init_mask, [](auto& attr) { attr.port_num = 2; }), EINVAL);
    EXPECT_EQ(error(IBV_QPS_INIT, to_init_mask, [](auto& attr) { attr.pkey_index = 1; }), EINVAL);

    to_init(qp);
    const auto rtr_error = [&](auto spoil) { return error(IBV_QPS_RTR, to_rtr_mask, spoil); };
    EXPECT_EQ(rtr_error([](auto& attr) { attr.ah_attr.is_global = 0; }), EINVAL);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.ah_attr.grh.sgid_index = 100; }), ENODATA);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.path_mtu = static_cast<ibv_mtu>(0); }), EINVAL);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.path_mtu = static_cast<ibv_mtu>(6); }), EINVAL);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.dest_qp_num = 1 << 24; }), EINVAL);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.max_dest_rd_atomic = 129; }), EINVAL);
    EXPECT_EQ(rtr_error([](auto& attr) { attr.min_rnr_timer = 32; }), EINVAL);

    to_rtr(qp, link.to->qp_num, rig.loopback);
    const auto rts_error = [&](auto spoil) { return error(IBV_QPS_RTS, to_rts_mask, spoil); };
    EXPECT_EQ(rts_error([](auto& attr) { attr.timeout = 32; }), EINVAL);
    EXPECT_EQ(rts_error([](auto& attr) { attr.retry_cnt = 8; }), EINVAL);
    EXPECT_EQ(rts_error([](auto& attr) { attr.rnr_retry = 8; }), EINVAL);
    EXPECT_EQ(rts_error([](auto& attr) { attr.max_rd_atomic = 129; }), EINVAL);
    to_rts(qp, rig.loopback);
    link.deliver(0);
}

CHECK(bad_srqs_are_refused) {
    const u32 depth = rig.limits.max_srq_wr;
    const u32 sges = rig.limits.max_srq_sge;
    for (const ibv_srq_attr& attr : {ibv_srq_attr{0, 1}, {depth + 1, 1}, {~0U, 1}, {1, sges + 1}}) {
        ibv_srq_init_attr init{.attr = attr};
        EXPECT_REFUSED(ibv_create_srq(rig.pd, &init), EINVAL);
    }
    const Owned srq = rig.srq(16);
    ibv_srq_attr attr{.max_wr = depth + 1, .srq_limit = 17};
    for (const int mask : {int{IBV_SRQ_MAX_WR}, int{IBV_SRQ_LIMIT}, 1 << 5})
        EXPECT_EQ(ibv_modify_srq(srq, &attr, mask), EINVAL);
    attr.max_wr = 4;
    EXPECT_EQ(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
    EXPECT_OK(ibv_query_srq(srq, &attr));
    EXPECT(attr.max_wr == 16 && attr.srq_limit == 0);
}

CHECK(bad_addresses_are_refused) {
    const auto error = [&](auto spoil) {
        ibv_ah_attr attr = rig.loopback.address;
        spoil(attr);
        ibv_ah* ah = ibv_create_ah(rig.pd, &attr);
        return ah ? ibv_destroy_ah(ah) : errno;
    };
    EXPECT_EQ(error([](auto& attr) { attr.is_global = 0; }), EINVAL);
    EXPECT_EQ(error([](auto& attr) { attr.port_num = 2; }), EINVAL);
    EXPECT_EQ(error([](auto& attr) { attr.grh.sgid_index = 100; }), ENODATA);

    const Link connected(rig);
    const Link datagrams(rig, {.type = IBV_QPT_UD});
    const ibv_gid group{.raw = {0xff, 0x0e, 1}};
    EXPECT_EQ(ibv_attach_mcast(connected.to, &group, 0), EINVAL);
    EXPECT_EQ(ibv_attach_mcast(datagrams.to, &rig.loopback.address.grh.dgid, 0), EINVAL);
    EXPECT_EQ(ibv_detach_mcast(datagrams.to, &group, 0), EINVAL);
}

CHECK(bad_requests_are_refused_at_the_post) {
    const Link rc(rig);
    const Link uc(rig, {.type = IBV_QPT_UC});
    const Link ud(rig, {.type = IBV_QPT_UD});
    EXPECT_EQ(try_post(rc.from, rc.work(IBV_WR_TSO, 8)), EINVAL);
    EXPECT_EQ(try_post(uc.from, uc.work(IBV_WR_RDMA_READ, 8)), EINVAL);
    EXPECT_EQ(try_post(uc.from, uc.work(IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), EINVAL);
    EXPECT_EQ(try_post(ud.from, ud.work(IBV_WR_RDMA_WRITE, 8)), EINVAL);
    EXPECT_EQ(try_post(ud.from, {}), EINVAL);

    const ibv_qp_cap cap = attributes_of(rc.from).cap;
    Work work = rc.work(IBV_WR_SEND, cap.max_inline_data + 1);
    work.flags |= IBV_SEND_INLINE;
    EXPECT_EQ(try_post(rc.from, work), EINVAL);
    work.opcode = IBV_WR_RDMA_READ;
    work.local.length = 8;
    EXPECT_EQ(try_post(rc.from, work), EINVAL);

    std::vector sges(33, rc.source.sge(0, 1));
    for (const int count : {-1, 33}) {
        ibv_send_wr send{.sg_list = sges.data(), .num_sge = count, .opcode = IBV_WR_SEND};
        ibv_recv_wr receive{.sg_list = sges.data(), .num_sge = count};
        ibv_send_wr* bad_send = nullptr;
        ibv_recv_wr* bad_receive = nullptr;
        EXPECT_EQ(ibv_post_send(rc.from, &send, &bad_send), EINVAL);
        EXPECT_EQ(ibv_post_recv(rc.to, &receive, &bad_receive), EINVAL);
    }
    for (const Link* link : {&rc, &uc, &ud}) {
        link->deliver(1);
        EXPECT_EQ(next(link->received).wr_id, 1);
    }
}

CHECK(objects_in_use_are_busy) {
    const Owned channel(ibv_create_comp_channel(rig.context));
    const Owned srq = rig.srq(4);
    const Link link(rig, {.srq = srq}, rig.cq(4, channel));
    EXPECT_EQ(ibv_dealloc_pd(rig.pd), EBUSY);
    EXPECT_EQ(ibv_destroy_cq(link.sent), EBUSY);
    EXPECT_EQ(ibv_destroy_srq(srq), EBUSY);
    EXPECT_EQ(ibv_destroy_comp_channel(channel), EBUSY);
    link.deliver(0);
}

CHECK(missing_features_are_unsupported) {
    const Link link(rig);
    EXPECT_REFUSED(ibv_alloc_null_mr(rig.pd), EOPNOTSUPP);
    ibv_flow_attr flow{.size = sizeof(flow), .port = 1};
    EXPECT_REFUSED(ibv_create_flow(rig.qp(link.sent, link.sent, {.type = IBV_QPT_UD}), &flow),
                   EOPNOTSUPP);
}
