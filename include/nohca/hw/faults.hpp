// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Faults that an adapter commits on demand.
#pragma once

#include <nohca/base/random.hpp>
#include <nohca/hw/names.hpp>
#include <nohca/hw/status.hpp>

namespace nohca::hw {

enum class FaultKind : u8 {
    none = 0,

    // RoCE packets that go the fault's `way`, from or to its `peer`, each with its `odds`.
    loss = 1,
    delay = 2,      ///< by `amount` nanoseconds
    reordering = 3, ///< a packet is held for `amount` nanoseconds, while others pass
    duplication = 4,
    corruption = 5, ///< one bit, and only on the way in, where the ICRC is checked
    rate = 6,       ///< `amount` bits a second, each way
    partition = 7,  ///< all of them are lost

    link_down = 8,

    // These count from when they are set. Unless aimed at them, they spare QP 1 and Ethernet QPs.
    fail_request = 9, ///< send request number `amount` fails with `status`
    rnr = 10,         ///< `amount` messages find no receive; with 0, all
    cq_overrun = 11,  ///< completion number `amount` finds its CQ full
    /// From command number `amount` on, the mailbox is silent. Only commands about PDs, keys and
    /// queues count.
    mailbox_timeout = 12,
    fatal = 13,     ///< the device fails at send request number `amount`; with 0, at once
    fail_late = 14, ///< as `fail_request`, but once the request has been carried out

    ack_loss = 15, ///< as `loss`, but only of ACKs and atomic acknowledgements
    /// Whatever a card may do late, it does late, by up to `amount` nanoseconds. Unless aimed at
    /// them, it spares QP 1 and Ethernet QPs.
    shuffle = 16,
    slow_paging = 17, ///< the host hears of each page fault `amount` nanoseconds late
};

inline constexpr FaultKind last_fault = FaultKind::slow_paging;

constexpr bool strikes_packets(FaultKind kind) {
    return (kind >= FaultKind::loss && kind <= FaultKind::partition) || kind == FaultKind::ack_loss;
}

constexpr bool counts_events(FaultKind kind) {
    return kind >= FaultKind::fail_request && kind <= FaultKind::fail_late;
}

/// One of a shuffle's delays. A quarter of them are 0.
constexpr u64 draw_delay(SplitMix& random, u64 longest) {
    const u64 drawn = random.next();
    return drawn % 4 == 0 ? 0 : 1 + drawn / 4 % longest;
}

inline constexpr u32 max_faults = 16;
inline constexpr u32 certain = 1'000'000;
inline constexpr u64 longest_delay = 60'000'000'000;
inline constexpr u64 longest_shuffle = 1'000'000'000;
inline constexpr u64 lowest_rate = 1000;
/// IBV_WC_GENERAL_ERR.
inline constexpr CompletionStatus last_status{21};

enum class Way : u8 { both, in, out };

struct Fault {
    le32 id;      ///< the adapter chooses it; they grow from 1
    Le<QpNum> qp; ///< the one that it is aimed at, or `none` for all
    le32 odds;    ///< in `certain`; 0 stands for that too
    FaultKind kind;
    CompletionStatus status;
    le16 process; ///< for the hub of `nohca run`: only the Nth to open the device, or 0 for all
    le64 amount;
    le64 seed; ///< the same seed and the same packets give the same choices
    le64 hits; ///< how often it has struck
    Gid peer;  ///< all zeroes for any
    Way way;
    std::array<u8, 7> reserved;
};
static_assert(sizeof(Fault) == 64);

} // namespace nohca::hw
