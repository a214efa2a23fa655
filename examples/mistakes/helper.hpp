// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Correct verbs code, for the programs here to get one thing wrong with.
//
// Both ends live in one process, on the first RDMA device. At the first failure a program prints
// what any card would tell it, and exits with status 1.
#pragma once

#include <cstdint>

#include <infiniband/verbs.h>

inline constexpr uint32_t buffer_size = 8192;
inline constexpr uint32_t queue_depth = 16;
inline constexpr uint32_t qkey = 0x1111;
inline constexpr int remote_access =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr int full_access = IBV_ACCESS_LOCAL_WRITE | remote_access;

/// A QP in RESET, with a PD, a CQ and a registered buffer of its own.
struct End {
    explicit End(ibv_qp_type type = IBV_QPT_RC, int cq_entries = 2 * queue_depth);

    /// A new buffer in this end's PD.
    ibv_mr* new_region(int access) const;
    /// Everything that the moves to INIT, RTR and RTS need.
    ibv_qp_attr settings_for(const End& peer) const;
    void move_to(ibv_qp_state state, ibv_qp_attr settings) const;
    /// All three moves.
    void connect(const ibv_qp_attr& settings) const;

    /// A signalled request for the first `length` bytes of this end's buffer and of the peer's.
    ibv_send_wr request(ibv_wr_opcode opcode, uint32_t length, const End& peer);
    void post(ibv_send_wr request) const;
    void post_receive(uint32_t length) const;
    /// For one completion, for up to `seconds`.
    void wait(int seconds = 60) const;
    void run(const ibv_send_wr& request) const;

    ibv_pd* pd;
    ibv_cq* cq;
    ibv_qp* qp = nullptr;
    ibv_mr* region;
    ibv_sge sge{}; ///< of the latest request
};

/// Two ends that are connected, and agree.
struct Pair {
    explicit Pair(ibv_qp_type type = IBV_QPT_RC);

    End client;
    End server;
};

uint64_t address_of(const ibv_mr* region);
/// Ends the program if a verb has given an error number.
void check(int error, const char* verb);
