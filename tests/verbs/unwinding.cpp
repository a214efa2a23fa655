// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each step of each verb that makes or remakes an object fails in turn, and nothing is left behind.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/nohcadv.h>

#include "support/sweep.hpp"
#include "support/traffic.hpp"
#include "support/xrc.hpp"

using namespace checks;

namespace {

class Verbs {
public:
    explicit Verbs(const Rig& rig, u32 depth = 0) : rig_(rig), sweep_(depth) {}

    /// `verb` returns a new object, or null and an errno.
    void create(const char* name, const auto& verb) const {
        decltype(verb()) made = nullptr;
        sweep(
            name, [&] { return errno = 0, (made = verb()) ? 0
                                          : errno != 0    ? errno
                                                          : EINVAL; },
            [&] { Destroy{}(made); });
    }

    void sweep(const char* name, const std::function<int()>& verb,
               const std::function<void()>& undo) const {
        const std::vector<u64> before = holdings();
        sweep_.run(name, {verb, undo, [&] { EXPECT(holdings() == before); }});
    }

private:
    std::vector<u64> holdings() const {
        std::vector<u64> all{pinned_kib()};
        for (const char* name : {"contexts", "pds", "cqs", "qps", "srqs", "keys", "rules"})
            all.push_back(rig_.counter(name));
        return all;
    }

    const Rig& rig_;
    Sweep sweep_;
};

void sweep_domains_and_keys(const Rig& rig, const Verbs& verbs) {
    verbs.create("context", [&] { return ibv_open_device(rig.context->device); });
    verbs.create("PD", [&] { return ibv_alloc_pd(rig.context); });
    ibv_ah_attr address = rig.loopback.address;
    verbs.create("address", [&] { return ibv_create_ah(rig.pd, &address); });

    const Region region(rig.pd, size_t{16} * kib);
    void* start = region.bytes().data();
    const size_t size = region.bytes().size();
    verbs.create("region", [&] { return ibv_reg_mr(rig.pd, start, size, all_rights); });
    verbs.sweep(
        "re-registration",
        [&] {
            return ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, start, size,
                                0);
        },
        [] {});
    verbs.create("window of type 1", [&] { return ibv_alloc_mw(rig.pd, IBV_MW_TYPE_1); });
    verbs.create("window of type 2", [&] { return ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2); });
    verbs.create("indirect key", [&] { return nohcadv_alloc_key(rig.pd, 4); });
}

void sweep_queues(const Rig& rig, const Verbs& verbs) {
    verbs.create("CQ", [&] { return ibv_create_cq(rig.context, 100, nullptr, nullptr, 0); });
    ibv_cq_init_attr_ex stamped{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    verbs.create("CQ with timestamps",
                 [&] { return ibv_cq_ex_to_cq(ibv_create_cq_ex(rig.context, &stamped)); });
    ibv_srq_init_attr shared{.attr = {.max_wr = 256, .max_sge = 1}};
    verbs.create("SRQ", [&] { return ibv_create_srq(rig.pd, &shared); });

    const Cq cq = rig.cq();
    for (const auto& [name, type] :
         {std::pair{"RC QP", IBV_QPT_RC}, {"UC QP", IBV_QPT_UC}, {"UD QP", IBV_QPT_UD}}) {
        ibv_qp_init_attr attr{.send_cq = cq, .recv_cq = cq, .cap = {32, 32, 1, 1}, .qp_type = type};
        verbs.create(name, [&] { return ibv_create_qp(rig.pd, &attr); });
    }

    const Qp member = rig.qp(cq, cq, {.type = IBV_QPT_UD});
    const ibv_gid group{.raw = {0xff, 0x0e}};
    verbs.sweep(
        "multicast", [&] { return ibv_attach_mcast(member, &group, 0); },
        [&] { EXPECT_OK(ibv_detach_mcast(member, &group, 0)); });
}

void sweep_xrc(const Rig& rig, const Verbs& verbs) {
    const int file = memfd_create("domain", 0);
    ibv_xrcd_init_attr by_file{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file, O_CREAT};
    verbs.create("XRC domain", [&] { return ibv_open_xrcd(rig.context, &by_file); });
    const Owned domain(ibv_open_xrcd(rig.context, &by_file));
    close(file);

    const Cq cq = rig.cq();
    verbs.create("XRC SRQ", [&] { return create_xrc_srq(rig, domain, cq); });
    ibv_qp_init_attr sender{.send_cq = cq, .cap = {4, 0, 1}, .qp_type = IBV_QPT_XRC_SEND};
    verbs.create("XRC send QP", [&] { return ibv_create_qp(rig.pd, &sender); });
    ibv_qp_init_attr_ex receiver{
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
    // Only the steps near nohca's code: after some of ib_core's fail, the domain stays busy.
    const Verbs own_steps(rig, Sweep::near_nohca);
    own_steps.create("XRC receive QP", [&] { return ibv_create_qp_ex(rig.context, &receiver); });
}

void sweep_raw_ethernet(const Rig& rig, const Verbs& verbs) {
    const Cq cq = rig.cq();
    ibv_qp_init_attr_ex raw{.send_cq = cq,
                            .recv_cq = cq,
                            .cap = {4, 4, 1, 1},
                            .qp_type = IBV_QPT_RAW_PACKET,
                            .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                            .pd = rig.pd,
                            .create_flags = IBV_QP_CREATE_CVLAN_STRIPPING};
    verbs.create("raw packet QP", [&] { return ibv_create_qp_ex(rig.context, &raw); });

    ibv_wq_init_attr queue{.wq_type = IBV_WQT_RQ,
                           .max_wr = 4,
                           .max_sge = 1,
                           .pd = rig.pd,
                           .cq = cq,
                           .comp_mask = IBV_WQ_INIT_ATTR_FLAGS,
                           .create_flags = IBV_WQ_FLAGS_CVLAN_STRIPPING};
    verbs.create("work queue", [&] { return ibv_create_wq(rig.context, &queue); });
    const Owned wq(ibv_create_wq(rig.context, &queue));
    ibv_wq* entry = wq;
    ibv_rwq_ind_table_init_attr entries{.ind_tbl = &entry};
    verbs.create("table", [&] { return ibv_create_rwq_ind_table(rig.context, &entries); });
    const Owned table(ibv_create_rwq_ind_table(rig.context, &entries));

    std::array<u8, 40> key{};
    ibv_qp_init_attr_ex rss{
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
        .pd = rig.pd,
        .rwq_ind_tbl = table,
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, key.size(), key.data(), IBV_RX_HASH_SRC_IPV4}};
    verbs.create("RSS QP", [&] { return ibv_create_qp_ex(rig.context, &rss); });

    const Qp qp(ibv_create_qp_ex(rig.context, &rss));
    struct {
        ibv_flow_attr attr;
        ibv_flow_spec_tcp_udp ports;
    } rule{{.size = sizeof(rule), .num_of_specs = 1, .port = 1},
           {IBV_FLOW_SPEC_UDP, sizeof(rule.ports), {.dst_port = 1}, {.dst_port = 0xffff}}};
    // Only the steps near nohca's code: flow_resources_alloc leaks one array if the other fails.
    const Verbs own_steps(rig, Sweep::near_nohca);
    own_steps.create("flow", [&] { return ibv_create_flow(qp, &rule.attr); });
}

/// Each ring takes one page before and after, and what it held must still be there.
void sweep_resizing(const Rig& rig, const Verbs& verbs) {
    const Owned<ibv_srq> srq = rig.srq(4);
    const Link link(rig, {.srq = srq}, rig.cq(7), rig.cq(7));
    receive(srq, link.target.sge(0, 8), 1);
    receive(srq, link.target.sge(0, 8), 2);
    run(link.from, link.work(IBV_WR_SEND, 8));

    verbs.sweep(
        "CQ resize", [&] { return ibv_resize_cq(link.received, 15); },
        [&] { EXPECT_OK(ibv_resize_cq(link.received, 7)); });
    const auto resize_srq = [&](u32 requests) {
        ibv_srq_attr attr{.max_wr = requests};
        return ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR);
    };
    verbs.sweep("SRQ resize", [&] { return resize_srq(8); }, [&] { EXPECT_OK(resize_srq(4)); });

    run(link.from, link.work(IBV_WR_SEND, 8));
    EXPECT_EQ(next(link.received).wr_id, 1);
    EXPECT_EQ(next(link.received).wr_id, 2);
}

} // namespace

PROGRAM(verbs_unwind_from_each_failure) {
    const Verbs verbs(rig);
    sweep_domains_and_keys(rig, verbs);
    sweep_queues(rig, verbs);
    if (argument("adapter") == "pci")
        sweep_raw_ethernet(rig, verbs);
    sweep_resizing(rig, verbs);
    sweep_xrc(rig, verbs);
}
