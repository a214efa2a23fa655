// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Fills and verifies memory, posts, and polls.
#include "traffic.hpp"

#include <cstring>
#include <sys/mman.h>

namespace checks {
namespace {

u64 pattern(u64 seed, u64 offset) {
    const u64 mixed = ((seed + 1) << 32 ^ offset) * 0x9e37'79b9'7f4a'7c15;
    return mixed ^ mixed >> 32;
}

Bytes map(size_t size, int flags) {
    void* pages =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return {static_cast<u8*>(pages), size};
}

} // namespace

void fill(Bytes bytes, u64 seed) {
    u8* const data = bytes.data();
    const size_t whole = bytes.size() & ~size_t{7};
    for (size_t offset = 0; offset < whole; offset += 8) {
        const u64 word = pattern(seed, offset);
        std::memcpy(data + offset, &word, 8);
    }
    const u64 last = pattern(seed, whole);
    std::memcpy(data + whole, &last, bytes.size() - whole);
}

bool holds(Bytes bytes, u64 seed) {
    const u8* const data = bytes.data();
    const size_t whole = bytes.size() & ~size_t{7};
    for (size_t offset = 0; offset < whole; offset += 8) {
        u64 word = 0;
        std::memcpy(&word, data + offset, 8);
        if (word != pattern(seed, offset))
            return false;
    }
    const u64 last = pattern(seed, whole);
    return std::memcmp(data + whole, &last, bytes.size() - whole) == 0;
}

Memory::Memory(size_t size, int mmap_flags) : bytes_(map(size, mmap_flags)) {}

Memory::~Memory() {
    munmap(bytes_.data(), bytes_.size());
}

Region::Region(ibv_pd* pd, size_t size, int access, int mmap_flags)
    : Memory(size, mmap_flags), mr(ibv_reg_mr(pd, bytes().data(), size, access)) {}

ibv_send_wr request_for(Work& work) {
    ibv_send_wr wr{.wr_id = work.id,
                   .sg_list = &work.local,
                   .num_sge = work.local.length != 0 ? 1 : 0,
                   .opcode = work.opcode,
                   .send_flags = work.flags};
    if (work.opcode == IBV_WR_SEND_WITH_INV || work.opcode == IBV_WR_LOCAL_INV)
        wr.invalidate_rkey = work.remote.key;
    else
        wr.imm_data = work.immediate;

    wr.qp_type.xrc.remote_srqn = work.remote_srq;
    if (work.ah)
        wr.wr.ud = {work.ah, work.remote_qp, qkey};
    else if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic = {work.remote.address, work.operand, work.swap, work.remote.key};
    else
        wr.wr.rdma = {work.remote.address, work.remote.key};
    return wr;
}

int try_post(ibv_qp* qp, Work work) {
    ibv_send_wr wr = request_for(work);
    ibv_send_wr* bad = nullptr;
    const int error = ibv_post_send(qp, &wr, &bad);
    EXPECT(error == 0 || bad == &wr);
    return error;
}

int try_receive(ibv_qp* qp, ibv_sge sge, u64 id) {
    ibv_recv_wr wr{.wr_id = id, .sg_list = &sge, .num_sge = sge.length != 0 ? 1 : 0};
    ibv_recv_wr* bad = nullptr;
    const int error = ibv_post_recv(qp, &wr, &bad);
    EXPECT(error == 0 || bad == &wr);
    return error;
}

int try_receive(ibv_srq* srq, ibv_sge sge, u64 id) {
    ibv_recv_wr wr{.wr_id = id, .sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    const int error = ibv_post_srq_recv(srq, &wr, &bad);
    EXPECT(error == 0 || bad == &wr);
    return error;
}

void post(ibv_qp* qp, const Work& work, Where where) {
    EXPECT_THAT(try_post(qp, work), ==, 0, where);
}

ibv_wc next(ibv_cq* cq, ibv_wc_status status, Where where) {
    ibv_wc wc{};
    int count = 0;
    for (Waiting waiting(where); (count = ibv_poll_cq(cq, 1, &wc)) == 0;)
        waiting.pause();
    EXPECT_THAT(count, ==, 1, where);
    EXPECT_THAT(wc.status, ==, status, where);
    return wc;
}

ibv_wc next_lazily(ibv_cq* cq, Where where) {
    ibv_cq_ex* lazy = extended(cq);
    ibv_poll_cq_attr attr{};
    int error = 0;
    for (Waiting waiting(where); (error = ibv_start_poll(lazy, &attr)) == ENOENT;)
        waiting.pause();
    EXPECT_THAT(error, ==, 0, where);
    ibv_wc wc{.wr_id = lazy->wr_id,
              .status = lazy->status,
              .opcode = ibv_wc_read_opcode(lazy),
              .vendor_err = ibv_wc_read_vendor_err(lazy),
              .byte_len = ibv_wc_read_byte_len(lazy),
              .qp_num = ibv_wc_read_qp_num(lazy),
              .src_qp = ibv_wc_read_src_qp(lazy),
              .wc_flags = ibv_wc_read_wc_flags(lazy),
              .slid = static_cast<uint16_t>(ibv_wc_read_slid(lazy)),
              .sl = ibv_wc_read_sl(lazy),
              .dlid_path_bits = ibv_wc_read_dlid_path_bits(lazy)};
    wc.imm_data = (wc.wc_flags & IBV_WC_WITH_INV) != 0 ? ibv_wc_read_invalidated_rkey(lazy)
                                                       : ibv_wc_read_imm_data(lazy);
    ibv_end_poll(lazy);
    return wc;
}

ibv_wc run(ibv_qp* qp, const Work& work, ibv_wc_status status, Where where) {
    post(qp, work, where);
    const ibv_wc wc = next(qp->send_cq, status, where);
    EXPECT_THAT(wc.wr_id, ==, work.id, where);
    EXPECT_THAT(wc.qp_num, ==, qp->qp_num, where);
    return wc;
}

void expect_empty(ibv_cq* cq, Where where) {
    sleep_for(10 * millisecond);
    ibv_wc wc{};
    EXPECT_THAT(ibv_poll_cq(cq, 1, &wc), ==, 0, where);
}

ibv_cq* next_event(ibv_comp_channel* channel, Where where) {
    if (!is_readable(channel->fd, patience))
        fail("a completion event", where);
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    EXPECT_OK(ibv_get_cq_event(channel, &cq, &unused));
    ibv_ack_cq_events(cq, 1);
    return cq;
}

u32 bind_window(ibv_qp* qp, ibv_mw* window, const ibv_mw_bind_info& info, ibv_wc_status status,
                Where where) {
    if (window->type == IBV_MW_TYPE_1) {
        ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED, .bind_info = info};
        EXPECT_THAT(ibv_bind_mw(qp, window, &request), ==, 0, where);
    } else {
        ibv_send_wr wr{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
        wr.bind_mw = {window, ibv_inc_rkey(window->rkey), info};
        ibv_send_wr* bad = nullptr;
        EXPECT_THAT(ibv_post_send(qp, &wr, &bad), ==, 0, where);
        window->rkey = wr.bind_mw.rkey;
    }
    const ibv_wc wc = next(qp->send_cq, status, where);
    EXPECT(status != IBV_WC_SUCCESS || wc.opcode == IBV_WC_BIND_MW);
    return window->rkey;
}

Link::Link(const Rig& rig, const QpOptions& options, Cq from_cq, Cq to_cq)
    : source(rig.pd, size), target(rig.pd, size), sent(from_cq ? std::move(from_cq) : rig.cq()),
      received(to_cq ? std::move(to_cq) : rig.cq()), from(rig.qp(sent, sent, options)),
      to(rig.qp(received, received, options)) {
    join(from, to, rig.loopback);
    if (options.type == IBV_QPT_UD) {
        ibv_ah_attr address = rig.loopback.address;
        ah = Owned(ibv_create_ah(rig.pd, &address));
    }
}

Work Link::work(ibv_wr_opcode opcode, u32 length, u64 id) const {
    return {.opcode = opcode,
            .local = source.sge(0, length),
            .remote = target.remote(),
            .id = id,
            .ah = ah,
            .remote_qp = to->qp_num};
}

void Link::deliver(u64 id, u32 length, unsigned flags) const {
    if (to->srq)
        receive(to->srq, target.sge(0, size), id);
    else
        receive(to, target.sge(0, size), id);
    Work send = work(IBV_WR_SEND, length, id);
    send.flags |= flags;
    run(from, send);
}

void Link::reconnect(const Path& path) const {
    move_to(from, IBV_QPS_RESET);
    move_to(to, IBV_QPS_RESET);
    join(from, to, path);
}

} // namespace checks
