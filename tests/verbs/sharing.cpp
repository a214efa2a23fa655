// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What processes share: XRC domains by a file; a device, a PD and a region by importing, or by
// fork.
#include <cstdio>
#include <fcntl.h>
#include <unistd.h>

#include <infiniband/nohcadv.h>

#include "support/child.hpp"
#include "support/traffic.hpp"
#include "support/xrc.hpp"

namespace checks {
namespace {

Owned<ibv_xrcd> open_domain(const Rig& rig, int file) {
    ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file, O_CREAT};
    return Owned(ibv_open_xrcd(rig.context, &attr));
}

/// An XRC SRQ with one receive posted.
struct Mailbox {
    Mailbox(const Rig& rig, ibv_xrcd* domain) : memory(rig.pd, size), cq(rig.cq()) {
        srq = Owned(create_xrc_srq(rig, domain, cq));
        EXPECT_OK(ibv_get_srq_num(srq, &number));
        receive(srq.get(), memory.sge(0, size), 77);
    }

    void expect_message(u32 through_qp, u64 seed) const {
        const ibv_wc wc = next(cq);
        EXPECT_EQ(wc.wr_id, 77);
        EXPECT_EQ(wc.qp_num, through_qp);
        EXPECT(wc.byte_len == size && holds(memory.bytes(), seed));
    }

    static constexpr u32 size = 5000;
    Region memory;
    Cq cq;
    Owned<ibv_srq> srq;
    u32 number = 0;
};

struct XrcLink {
    XrcLink(const Rig& rig, ibv_xrcd* domain)
        : source(rig.pd, Mailbox::size), cq(rig.cq()),
          from(rig.qp(cq, nullptr, {.type = IBV_QPT_XRC_SEND})) {
        ibv_qp_init_attr_ex attr{
            .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
        to = Qp(ibv_create_qp_ex(rig.context, &attr));
        connect(from, to->qp_num, rig.loopback);
        to_init(to);
        to_rtr(to, from->qp_num, rig.loopback);
    }

    void send(u32 srq, u64 seed, ibv_wc_status status = IBV_WC_SUCCESS) const {
        fill(source.bytes(), seed);
        run(from, {.local = source.sge(0, Mailbox::size), .remote_srq = srq}, status);
    }

    Region source;
    Cq cq;
    Qp from;
    Qp to;
};

} // namespace

KERNEL_CHECK(xrc_domain_is_shared_by_a_file) {
    const int file = fileno(std::tmpfile());
    const auto domain = open_domain(rig, file);
    XrcLink link(rig, domain);
    const Mailbox ours(rig, domain);
    const u32 number = link.to->qp_num;

    const Child child([&](Child& self) {
        const Rig own;
        const auto same_domain = open_domain(own, file);
        const Mailbox theirs(own, same_domain);
        ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                              number, same_domain, nullptr, IBV_QPT_XRC_RECV};
        const Qp opened(ibv_open_qp(own.context, &attr));
        EXPECT_EQ(attributes_of(opened).qp_state, IBV_QPS_RTR);
        EXPECT_EQ(try_receive(opened.get(), {}), EINVAL);
        self.tell(theirs.number);
        theirs.expect_message(number, 2);
    });
    const u32 theirs = child.listen();
    // The child's handle keeps the QP alive.
    link.to.reset();
    link.send(ours.number, 1);
    ours.expect_message(number, 1);
    link.send(theirs, 2);
    child.join();
}

CHECK(xrc_domains_are_kept_apart) {
    const auto one = open_domain(rig, -1);
    const auto other = open_domain(rig, -1);
    const XrcLink link(rig, one);
    const Mailbox stranger(rig, other);
    EXPECT_EQ(ibv_close_xrcd(other), EBUSY);
    link.send(stranger.number, 1, IBV_WC_REM_INV_REQ_ERR);
    rig.expect_event(IBV_EVENT_COMM_EST, link.to);
    rig.expect_event(IBV_EVENT_QP_REQ_ERR, link.to);
    rig.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, link.to);
    expect_empty(stranger.cq);
}

KERNEL_CHECK(another_process_imports_device_pd_and_region) {
    const Region source(rig.pd, 4096);
    const Region target(rig.pd, 4096);
    fill(source.bytes(), 3);
    const Child child([&](Child&) {
        Rig imported;
        imported.pd.reset();
        imported.context = Owned(ibv_import_device(dup(rig.context->cmd_fd)));
        ibv_pd* pd = ibv_import_pd(imported.context, rig.pd->handle);
        ibv_mr* mr = ibv_import_mr(pd, source.mr->handle);
        EXPECT(mr && mr->lkey == source.mr->lkey && mr->length == 4096);

        ibv_cq_init_attr_ex attr{.cqe = 4};
        const nohcadv_cq_attr payloads{.flags = NOHCADV_CQ_PAYLOAD_IN_ENTRY};
        EXPECT_REFUSED(nohcadv_create_cq(imported.context, &attr, &payloads), EOPNOTSUPP);
        {
            const Cq cq = imported.cq();
            const Qp qp = imported.qp(cq, cq, {.pd = pd});
            connect(qp, qp->qp_num, rig.loopback);
            run(qp, {IBV_WR_RDMA_WRITE, {source.address(), 4096, mr->lkey}, target.remote()});
        }
        ibv_unimport_mr(mr);
        ibv_unimport_pd(pd);
    });
    child.join();
    EXPECT(holds(target.bytes(), 3));
}

namespace {

/// The child's verbs end the objects for both, as on a card.
void clean_up_in_a_child(const Rig& rig, u32 cq_flags) {
    const Region memory(rig.pd, 64);
    Child([&](Child&) {
        ibv_cq_init_attr_ex attr{.cqe = 16};
        const nohcadv_cq_attr dv{.flags = cq_flags};
        ibv_cq* cq = ibv_cq_ex_to_cq(nohcadv_create_cq(rig.context, &attr, &dv));
        ibv_qp_init_attr init{
            .send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};
        ibv_qp* qp = ibv_create_qp(rig.pd, &init);
        EXPECT(qp != nullptr);
        to_init(qp);
        receive(qp, memory.sge(0, 64));
        Child([&](Child&) {
            move_to(qp, IBV_QPS_RESET);
            EXPECT_OK(ibv_destroy_qp(qp));
            EXPECT_OK(ibv_destroy_cq(cq));
        }).join();
    }).join();
}

} // namespace

KERNEL_CHECK(forked_child_can_run_its_parents_clean_up) {
    clean_up_in_a_child(rig, 0);
}

KERNEL_CHECK(forked_child_can_clean_up_a_cq_in_huge_pages) {
    clean_up_in_a_child(rig, NOHCADV_CQ_HUGE_PAGES);
}

} // namespace checks
