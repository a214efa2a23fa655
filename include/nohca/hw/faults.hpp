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
};

/// Programs see this as `vendor_err`.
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

    // Descriptors
    bad_opcode = 0x20,
    bad_descriptor = 0x21,
    descriptor_changed = 0x22,
    message_too_long = 0x23,
    bad_atomic_length = 0x24,
    bad_source_gid = 0x25,
    no_reads_allowed = 0x26,

    // Requests from the peer
    receive_too_short = 0x30,
    qp_lacks_access = 0x31,
    bad_sequence_of_opcodes = 0x32,
    bad_packet_length = 0x33,
    misaligned_atomic = 0x34,
    too_many_reads = 0x35,

    // Answers from the peer
    peer_refused = 0x40,
    peer_silent = 0x41,
    peer_not_ready = 0x42,
    unexpected_response = 0x43,

    // Flushes
    qp_in_error = 0x50,
    device_dead = 0x51, ///< made by the host, not by the adapter
};

} // namespace nohca::hw
