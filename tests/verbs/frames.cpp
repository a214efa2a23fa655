// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Raw packet QPs, for tests/guest/test_frames.py, which builds the frames and judges them.
//
// Frames go to and fro as hexadecimal. `frames=A,B` are sent in turn.
#include <arpa/inet.h>
#include <cstdio>
#include <ranges>

#include "support/traffic.hpp"

namespace checks {
namespace {

constexpr u32 slot = 2048;
constexpr u32 slots = 64;
constexpr QpOptions raw_packets{.type = IBV_QPT_RAW_PACKET};

std::vector<u8> from_hex(std::string_view text) {
    std::vector<u8> bytes;
    for (; text.size() >= 2; text.remove_prefix(2))
        bytes.push_back(std::stoul(std::string(text.substr(0, 2)), nullptr, 16));
    return bytes;
}

void bring_up(ibv_qp* qp) {
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .port_num = 1};
    EXPECT_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
    move_to(qp, IBV_QPS_RTR);
    move_to(qp, IBV_QPS_RTS);
}

/// TCP or UDP to one port, with a tag or a drop.
template <class Action>
Owned<ibv_flow> steer(ibv_qp* qp, ibv_flow_spec_type transport, u32 port, Action action) {
    struct {
        ibv_flow_attr attr;
        ibv_flow_spec_tcp_udp ports;
        Action action;
    } rule{{.size = sizeof(rule), .num_of_specs = 2, .port = 1},
           {transport, sizeof(rule.ports), {.dst_port = htons(port)}, {.dst_port = 0xffff}},
           action};
    rule.action.size = sizeof(Action);
    return Owned(ibv_create_flow(qp, &rule.attr));
}

Owned<ibv_wq> ready_queue(const Rig& rig, ibv_cq* cq, const Region& memory, u32 first_slot) {
    ibv_wq_init_attr attr{.wq_type = IBV_WQT_RQ,
                          .max_wr = slots,
                          .max_sge = 1,
                          .pd = rig.pd,
                          .cq = cq,
                          .comp_mask = IBV_WQ_INIT_ATTR_FLAGS,
                          .create_flags = IBV_WQ_FLAGS_CVLAN_STRIPPING};
    Owned wq(ibv_create_wq(rig.context, &attr));
    ibv_wq_attr ready{.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY};
    EXPECT_OK(ibv_modify_wq(wq, &ready));
    for (u32 id = first_slot; id < first_slot + slots; ++id) {
        ibv_sge sge = memory.sge(size_t{id} * slot, slot);
        ibv_recv_wr wr{.wr_id = id, .sg_list = &sge, .num_sge = 1};
        ibv_recv_wr* bad = nullptr;
        EXPECT_OK(ibv_post_wq_recv(wq, &wr, &bad));
    }
    return wq;
}

void print_next(ibv_cq* cq, const Region& memory) {
    ibv_cq_ex* lazy = extended(cq);
    ibv_poll_cq_attr attr{};
    for (Waiting waiting; ibv_start_poll(lazy, &attr) != 0;)
        waiting.pause();
    EXPECT_EQ(lazy->status, IBV_WC_SUCCESS);
    std::printf("frame %lu %u %u %d ", lazy->wr_id / slots, ibv_wc_read_flow_tag(lazy),
                ibv_wc_read_cvlan(lazy), (ibv_wc_read_wc_flags(lazy) & IBV_WC_IP_CSUM_OK) != 0);
    for (const u8 byte : memory.bytes(lazy->wr_id * slot, ibv_wc_read_byte_len(lazy)))
        std::printf("%02x", byte);
    std::puts("");
    ibv_end_poll(lazy);
}

} // namespace

/// With `mss`, each frame is headers alone, and `payload` bytes that count up follow them.
PROGRAM(send_frames) {
    const u32 mss = number_argument("mss", 0);
    const u32 payload = number_argument("payload", 0);
    const Region memory(rig.pd, size_t{64} * kib);
    const Cq cq = rig.cq();
    ibv_qp_init_attr_ex attr{.send_cq = cq,
                             .recv_cq = cq,
                             .cap = {.max_send_wr = 4, .max_send_sge = 1},
                             .qp_type = IBV_QPT_RAW_PACKET,
                             .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_MAX_TSO_HEADER,
                             .pd = rig.pd,
                             .max_tso_header = 100};
    const Qp qp(ibv_create_qp_ex(rig.context, &attr));
    bring_up(qp);

    for (const auto text : std::views::split(argument("frames"), ',')) {
        std::vector<u8> frame = from_hex({text.begin(), text.end()});
        Work work{.local = memory.sge(0, mss != 0 ? payload : frame.size())};
        ibv_send_wr wr = request_for(work);
        if (mss != 0) {
            std::ranges::copy(std::views::iota(0U, payload), memory.bytes().begin());
            wr.opcode = IBV_WR_TSO;
            wr.tso = {frame.data(), static_cast<uint16_t>(frame.size()),
                      static_cast<uint16_t>(mss)};
        } else {
            std::ranges::copy(frame, memory.bytes().begin());
        }
        wr.send_flags |= number_argument("checksum", 0) != 0 ? IBV_SEND_IP_CSUM : 0;
        ibv_send_wr* bad = nullptr;
        EXPECT_OK(ibv_post_send(qp, &wr, &bad));
        EXPECT_EQ(next(cq).opcode, mss != 0 ? IBV_WC_TSO : IBV_WC_SEND);
    }
}

/// Spreads TCP and UDP for `port` over four queues by `key`, tagged with their protocols, and drops
/// UDP for the next port. Prints `count` frames: queue, tag, VLAN, checksum flag, bytes.
PROGRAM(receive_frames) {
    constexpr u32 queue_count = 4;
    const u32 port = number_argument("port", 0);
    const Region memory(rig.pd, size_t{queue_count} * slots * slot);
    const Cq cq = rig.cq_ex(
        {.cqe = queue_count * slots,
         .wc_flags = u64{IBV_WC_STANDARD_FLAGS} | IBV_WC_EX_WITH_CVLAN | IBV_WC_EX_WITH_FLOW_TAG});
    std::vector<Owned<ibv_wq>> queues;
    std::vector<ibv_wq*> entries;
    entries.reserve(queue_count);
    for (u32 index = 0; index < queue_count; ++index)
        entries.push_back(queues.emplace_back(ready_queue(rig, cq, memory, index * slots)));
    ibv_rwq_ind_table_init_attr table_attr{.log_ind_tbl_size = 2, .ind_tbl = entries.data()};
    const Owned table(ibv_create_rwq_ind_table(rig.context, &table_attr));

    std::vector<u8> key = from_hex(argument("key"));
    ibv_qp_init_attr_ex attr{
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
        .pd = rig.pd,
        .rwq_ind_tbl = table,
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, static_cast<u8>(key.size()), key.data(),
                         2 * IBV_RX_HASH_DST_PORT_UDP - 1}};
    const Qp qp(ibv_create_qp_ex(rig.context, &attr));
    using Tag = ibv_flow_spec_action_tag;
    const auto tcp =
        steer(qp, IBV_FLOW_SPEC_TCP, port, Tag{IBV_FLOW_SPEC_ACTION_TAG, 0, IPPROTO_TCP});
    const auto udp =
        steer(qp, IBV_FLOW_SPEC_UDP, port, Tag{IBV_FLOW_SPEC_ACTION_TAG, 0, IPPROTO_UDP});
    const auto drop = steer(qp, IBV_FLOW_SPEC_UDP, port + 1,
                            ibv_flow_spec_action_drop{IBV_FLOW_SPEC_ACTION_DROP});
    std::puts("listening");

    for (u32 count = number_argument("count", 1); count != 0; --count)
        print_next(cq, memory);
    expect_empty(cq);

    ibv_wq_attr failed{.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_ERR};
    EXPECT_OK(ibv_modify_wq(entries[0], &failed));
    EXPECT_EQ(next(cq, IBV_WC_WR_FLUSH_ERR).qp_num, entries[0]->wq_num);
}

/// Expects `errno`, and prints nothing.
PROGRAM(raw_qp_is_refused) {
    const Cq cq = rig.cq();
    ibv_qp_init_attr attr{
        .send_cq = cq, .recv_cq = cq, .cap = raw_packets.cap, .qp_type = raw_packets.type};
    EXPECT_REFUSED(ibv_create_qp(rig.pd, &attr), number_argument("errno", 0));
}

} // namespace checks
