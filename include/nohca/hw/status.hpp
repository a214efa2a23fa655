// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Why a work request failed: the status that verbs defines, and the adapter's finer cause.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca::hw {

/// The values are those of the verbs interface.
enum class CompletionStatus : u8 {
    success = 0,
    local_length = 1,
    local_qp_operation = 2,
    local_protection = 4,
    flushed = 5,
    bind = 6,
    bad_response = 7,
    local_access = 8,
    remote_invalid_request = 9,
    remote_access = 10,
    remote_operation = 11,
    retries_exceeded = 12,
    rnr_retries_exceeded = 13,
    remote_abort = 16,
    // After these two, the QP goes on.
    tag_error = 22,
    rendezvous_incomplete = 23,
};

/// Programs see this as `vendor_err`. Those marked * appear only in a Finding, whose fields they
/// name as far as they use them.
enum class Cause : u8 {
    none = 0x00,

    // Keys and memory
    unknown_key = 0x10,
    stale_key = 0x11,
    key_not_valid = 0x12,
    wrong_pd = 0x13,
    out_of_bounds = 0x14,
    key_lacks_access = 0x15,
    wrong_kind_of_key = 0x16,
    window_of_other_qp = 0x17,
    key_in_use = 0x18,
    bad_page_list = 0x19,
    unreachable_memory = 0x1a,
    key_destroyed = 0x1b, ///< * `since`, `base`, `size`
    too_many_ranges = 0x1c,
    broken_range = 0x1d, ///< a key under an indirect one. Which, is not for a peer to know
    page_absent = 0x1e,  ///< * it is being brought in
    page_unavailable = 0x1f,

    // WQEs
    bad_opcode = 0x20,
    bad_wqe = 0x21,
    wqe_changed = 0x22,
    message_too_long = 0x23,
    bad_atomic_length = 0x24,
    bad_source_gid = 0x25,
    no_reads_allowed = 0x26,
    broken_ring = 0x27, ///< *
    cannot_segment = 0x28,
    tag_gone = 0x29,

    // Requests from the peer
    receive_too_short = 0x30,
    qp_lacks_access = 0x31,
    bad_sequence_of_opcodes = 0x32,
    bad_packet_length = 0x33,
    misaligned_atomic = 0x34,
    too_many_reads = 0x35,
    wrong_mtu = 0x36, ///< * `seen` bytes in a packet, and the `expected` path MTU
    wrong_srq = 0x37, ///< `seen` is the XRC SRQ that the request names

    // Answers from the peer
    peer_refused = 0x40,
    peer_silent = 0x41, ///< `seen` is 1 if it has answered before
    peer_not_ready = 0x42,
    unexpected_response = 0x43,

    // Flushes
    qp_in_error = 0x50,
    device_dead = 0x51, ///< made by the host, not by the adapter
    cq_overrun = 0x52,  ///< * `seen` is the CQ, `size` how many entries it holds
    injected = 0x53,    ///< `seen` is the fault's id, `expected` its FaultKind

    // * Packets that are dropped
    no_such_qp = 0x60,
    qp_not_ready = 0x61,    ///< `state`
    wrong_service = 0x62,   ///< `expected` is the QP's QpType
    wrong_address = 0x63,   ///< `gids` are the QP's own and its peer's
    wrong_peer_qp = 0x64,   ///< it is from QP `seen`, and the QP answers to `expected`
    wrong_first_psn = 0x65, ///< this and the next five: `seen`, `expected`
    out_of_sequence = 0x66,
    duplicate = 0x67,
    stray_answer = 0x68,
    wrong_qkey = 0x69,
    wrong_pkey = 0x6a,
    no_receive = 0x6b,
    not_addressed = 0x6c, ///< the port lacks the destination GID
    forged_source = 0x6d, ///< its source is an address of this machine, but no adapter sent it
    bad_icrc = 0x6e,
    malformed = 0x6f,
    port_down = 0x70,
    packet_too_big = 0x71, ///< `seen` bytes from the IP header on; `expected` is the MTU
    no_neighbour = 0x72,   ///< the next hop does not answer ARP or neighbour discovery
    host_refused = 0x73,   ///< `seen` is the errno of the host's IP layer
    host_stuck = 0x74,     ///< nothing for this destination leaves the host's queues
    arrivals_full = 0x75,  ///< the board had no room to queue it for the firmware
    qp_destroyed = 0x76,   ///< `since`
    /// The QP began with PSN `seen`, and the first answer shows that its peer `expected` another.
    first_psn_refused = 0x77,
    no_such_process = 0x78, ///< this and the next two: the one that would have the destination QP
    process_ended = 0x79,
    process_stopped = 0x7a,
    completion_lost = 0x7b, ///< as `cq_overrun`, for a CQ that ignores that

    // * Commands and verbs that are refused
    command = 0x80,        ///< `seen` is the Opcode, `expected` the Detail, `size` the Status
    verb = 0x81,           ///< nothing is known but the errno
    bad_transition = 0x82, ///< from `state` to `expected`; `seen` has QpFields, `size` the QpType
    no_grh = 0x83,
    no_source_gid = 0x84, ///< `seen` is its index
    no_route = 0x85,      ///< also of a packet
    needs_local_write = 0x86,
    cannot_pin = 0x87,    ///< `length` bytes at `address`
    queue_full = 0x88,    ///< `expected` is its depth
    too_many_sges = 0x89, ///< this and the next: `seen`, `expected`
    inline_too_long = 0x8a,
    queue_not_ready = 0x8b, ///< `state`
    memlock_limit = 0x8c,   ///< `length` more bytes, with a limit of `size`

    // * Connections. `address` is the service ID, or 0
    cm_rejected = 0x90,   ///< `seen` is the REJ's reason; `expected` is 1 if this end sent it
    cm_unanswered = 0x91, ///< `seen` is 1 if the peer has confirmed its receipt, by an MRA
};

} // namespace nohca::hw
