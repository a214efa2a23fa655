// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Verifies each opcode's data between two guests, of which either may have another adapter.
//
// The requester has server=ADDRESS, and the responder has none. They keep in step over TCP, and
// use the GIDs of that connection's addresses.
#include <cstdio>
#include <cstring>
#include <map>

#include "support/peer.hpp"
#include "support/traffic.hpp"

using namespace checks;

namespace {

constexpr u32 large = 16 * mib;
constexpr u32 margin = 64; ///< bytes on each side of a message that must stay as they are

struct Operation {
    ibv_wr_opcode opcode;
    ibv_wc_opcode completion;
    bool consumes_receive;
    unsigned received_flags;
};

Operation operation_named(const std::string& name) {
    const std::map<std::string, Operation> operations{
        {"send", {IBV_WR_SEND, IBV_WC_SEND, true, 0}},
        {"send_imm", {IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, true, IBV_WC_WITH_IMM}},
        {"send_inv", {IBV_WR_SEND_WITH_INV, IBV_WC_SEND, true, IBV_WC_WITH_INV}},
        {"write", {IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, false, 0}},
        {"write_imm", {IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, true, IBV_WC_WITH_IMM}},
        {"read", {IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, false, 0}},
        {"fetch_add", {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, false, 0}},
        {"compare_swap", {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, false, 0}},
    };
    EXPECT(operations.contains(name));
    return operations.at(name);
}

/// Both guests run the same steps, each doing its own half.
class Transfer {
public:
    Transfer(const Rig& rig, ibv_qp_type type, u32 longest)
        : rig_(rig), type_(type), requests_(!argument("server", "").empty()),
          peer_(argument("server", "")), region_(rig.pd, longest + 4 * margin), cq_(rig.cq()),
          remote_(peer_.trade(region_.remote())) {
        const ibv_gid own = peer_.own_gid();
        path_.address = Rig::route(rig.index_of(own), peer_.trade(own));
        path_.address.sl = number_argument("service_level", 0);
        path_.address.grh.traffic_class = number_argument("traffic_class", 0);
        path_.address.grh.hop_limit = number_argument("hop_limit", 64);
        path_.address.grh.flow_label = number_argument("flow_label", 0);
        if (type == IBV_QPT_UD)
            ah_ = Owned(ibv_create_ah(rig.pd, &path_.address));
    }

    void use_mtu(ibv_mtu mtu) {
        path_.mtu = mtu;
        qp_ = rig_.qp(cq_, cq_, {.type = type_, .cap = {4, 4, 1, 1, 512}});
        remote_qp_ = peer_.trade(qp_->qp_num);
        connect(qp_, remote_qp_, path_);
    }

    void move(const Operation& operation, u32 length, unsigned flags = 0) {
        const u32 seed = ++seed_;
        // Odd, so that no copy is aligned.
        const u32 start = 2 * margin + 1;
        const u32 header = type_ == IBV_QPT_UD ? grh_size : 0;
        const bool gets_data = requests_ == (operation.opcode == IBV_WR_RDMA_READ);
        const Bytes before = region_.bytes(start - header - margin, margin);
        const Bytes after = region_.bytes(start + length, margin);
        fill(before, seed);
        fill(after, seed);
        fill(region_.bytes(start, length), gets_data ? 0 : seed);

        Owned<ibv_mw> window;
        if (!requests_ && operation.opcode == IBV_WR_SEND_WITH_INV) {
            window = Owned(ibv_alloc_mw(rig_.pd, IBV_MW_TYPE_2));
            bind_window(qp_, window, {region_.mr, region_.address(), 8, IBV_ACCESS_REMOTE_READ});
        }
        if (!requests_ && operation.consumes_receive)
            receive(qp_, region_.sge(start - header, header + length + 1), seed);
        const u32 window_key = peer_.trade(window ? window->rkey : 0);

        if (requests_) {
            const u32 key = operation.opcode == IBV_WR_SEND_WITH_INV ? window_key : remote_.key;
            const ibv_wc wc = run(qp_, {.opcode = operation.opcode,
                                        .local = region_.sge(start, length),
                                        .remote = {remote_.address + start, key},
                                        .id = seed,
                                        .flags = IBV_SEND_SIGNALED | flags,
                                        .immediate = ~seed,
                                        .ah = ah_,
                                        .remote_qp = remote_qp_});
            EXPECT_EQ(wc.opcode, operation.completion);
            EXPECT(!gets_data || wc.byte_len == length);
        } else if (operation.consumes_receive) {
            const ibv_wc wc = next(cq_);
            EXPECT_EQ(wc.wr_id, seed);
            EXPECT_EQ(wc.byte_len, header + length);
            // rxe reports an invalidation by the kernel's flag, which is another bit.
            if (rig_.is_nohca() || !window)
                EXPECT_EQ(wc.wc_flags & ~IBV_WC_GRH, operation.received_flags);
            if (operation.received_flags != 0)
                EXPECT_EQ(wc.imm_data, window ? window->rkey : ~seed);
        }
        peer_.meet();
        // Nothing tells the responder when an unreliable write has landed.
        for (Waiting waiting; type_ == IBV_QPT_UC && !holds(region_.bytes(start, length), seed);)
            waiting.pause();
        EXPECT(holds(region_.bytes(start, length), seed) && holds(before, seed) &&
               holds(after, seed));
    }

    void update(const Operation& operation, bool matches) {
        const u64 old_value = 0x0102'0304'ffff'ff00 + ++seed_;
        const u64 operand = matches ? old_value : 0x1111'2222'3333'4444;
        const u64 swap = 0xa1a2'a3a4'a5a6'a7a8;
        region_.word(0) = requests_ ? 0 : old_value;
        peer_.meet();
        if (requests_) {
            const Work work{operation.opcode,  region_.sge(0, 8),
                            remote_,           0,
                            IBV_SEND_SIGNALED, 0,
                            operand,           swap};
            EXPECT_EQ(run(qp_, work).opcode, operation.completion);
        }
        peer_.meet();
        const u64 swapped = matches ? swap : old_value;
        const u64 new_value =
            operation.completion == IBV_WC_FETCH_ADD ? old_value + operand : swapped;
        EXPECT_EQ(region_.word(0), requests_ ? old_value : new_value);
    }

private:
    const Rig& rig_;
    ibv_qp_type type_;
    bool requests_;
    Peer peer_;
    Region region_;
    Cq cq_;
    Remote remote_;
    Path path_{};
    Owned<ibv_ah> ah_;
    Qp qp_;
    u32 remote_qp_ = 0;
    u32 seed_ = 0;
};

std::vector<std::string> list_argument(const std::string& name, const char* otherwise = nullptr) {
    std::vector<std::string> items;
    std::string text = argument(name, otherwise);
    char* rest = text.data();
    while (const char* item = strtok_r(rest, ",", &rest))
        items.emplace_back(item);
    return items;
}

} // namespace

/// opcodes=NAME,... [type=rc|uc|ud] [mtus=BYTES,...] [large=OPCODE:MTU,...: which also move 16 MiB]
PROGRAM(transfer) {
    const std::map<std::string, ibv_qp_type> types{
        {"rc", IBV_QPT_RC}, {"uc", IBV_QPT_UC}, {"ud", IBV_QPT_UD}};
    const ibv_qp_type type = types.at(argument("type", "rc"));
    const std::string large_cases = "," + argument("large", "") + ",";
    Transfer transfer(rig, type, large_cases == ",," ? 8 * kib : large);
    for (const std::string& mtu_text : list_argument("mtus", "256,512,1024,2048,4096")) {
        const u32 mtu = std::stoul(mtu_text);
        transfer.use_mtu(static_cast<ibv_mtu>(std::countr_zero(mtu / 128)));
        for (const std::string& name : list_argument("opcodes")) {
            const Operation operation = operation_named(name);
            if (operation.completion == IBV_WC_FETCH_ADD ||
                operation.completion == IBV_WC_COMP_SWAP) {
                trying("%s at MTU %u", name.c_str(), mtu);
                transfer.update(operation, false);
                transfer.update(operation, true);
                std::printf("verified %s %u 8\n", name.c_str(), mtu);
                continue;
            }
            std::vector lengths{0U, 1U, mtu - 1, mtu};
            if (type != IBV_QPT_UD)
                lengths.push_back(mtu + 1);
            if (large_cases.contains(
                    std::string(",").append(name).append(":").append(mtu_text).append(",")))
                lengths.push_back(large);
            for (const u32 length : lengths) {
                trying("%s of %u bytes at MTU %u", name.c_str(), length, mtu);
                transfer.move(operation, length);
                if (mtu == 256 && length < large && operation.opcode != IBV_WR_RDMA_READ)
                    transfer.move(operation, length, IBV_SEND_INLINE);
                std::printf("verified %s %u %u\n", name.c_str(), mtu, length);
            }
        }
    }
}
