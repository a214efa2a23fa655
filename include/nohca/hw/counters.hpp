// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The port's counters, in the order in which QueryCounters reports them.
#pragma once

#include <array>

#include <nohca/base/types.hpp>

namespace nohca::hw {

/// A packet is one PSN's worth, however it travels.
enum class Counter : u8 {
    tx_packets,
    tx_bytes, ///< RDMA payload
    rx_packets,
    rx_bytes,
    tx_frames, ///< Ethernet frames other than RoCE
    rx_frames,
    rx_frames_dropped,
    retransmitted_packets,
    ack_timeouts,
    rx_out_of_sequence,
    rx_duplicates,
    rx_sequence_naks,
    tx_rnr_naks,
    rx_rnr_naks,
    rx_bad_icrc,
    rx_malformed,
    rx_misaddressed, ///< no such GID or QP, not from the QP's peer, or the QP is not ready
    rx_bad_keys,     ///< P_Key or Q_Key
    rx_no_receive,   ///< unreliable messages that found no receive posted
    error_completions,
    cq_overruns,
    wire_stalls, ///< a QP waited for room in a staging ring
    window_stalls,
    wakeups,
    interrupts,
    commands,
    tx_dropped, ///< taken from a QP, and lost before they were on a wire
    rx_dropped, ///< for want of room, for their size, by a fault, or at a port that is down
    page_faults,
    failed_page_faults,
    link_downs,
    // Congestion control, by mlx5's names: np is the receiver of marked packets, rp their sender.
    np_ecn_marked_roce_packets,
    np_cnp_sent,
    rp_cnp_handled,
    rp_cnp_ignored,
    // How many of each exist now.
    contexts,
    pds,
    cqs,
    qps,
    srqs,
    keys,
    rules,
};

inline constexpr auto counter_names = std::to_array<const char*>({
    "tx_packets",
    "tx_bytes",
    "rx_packets",
    "rx_bytes",
    "tx_frames",
    "rx_frames",
    "rx_frames_dropped",
    "retransmitted_packets",
    "ack_timeouts",
    "rx_out_of_sequence",
    "rx_duplicates",
    "rx_sequence_naks",
    "tx_rnr_naks",
    "rx_rnr_naks",
    "rx_bad_icrc",
    "rx_malformed",
    "rx_misaddressed",
    "rx_bad_keys",
    "rx_no_receive",
    "error_completions",
    "cq_overruns",
    "wire_stalls",
    "window_stalls",
    "wakeups",
    "interrupts",
    "commands",
    "tx_dropped",
    "rx_dropped",
    "page_faults",
    "failed_page_faults",
    "link_downs",
    "np_ecn_marked_roce_packets",
    "np_cnp_sent",
    "rp_cnp_handled",
    "rp_cnp_ignored",
    "contexts",
    "pds",
    "cqs",
    "qps",
    "srqs",
    "keys",
    "rules",
});
inline constexpr u32 counter_count = counter_names.size();
static_assert(counter_count == raw(Counter::rules) + 1);

} // namespace nohca::hw
