// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The control block: the mailbox's two rings, the heartbeat and the lease.
#pragma once

#include <nohca/hw/ring.hpp>

namespace nohca::hw {

enum class Opcode : u16;

enum class Status : u8 {
    ok = 0,
    bad_argument = 1,
    no_resources = 2,
    busy = 3,
    not_permitted = 4,
    unsupported = 5,
    bad_address = 6, ///< the adapter cannot reach memory that the command names
};

/// Which argument, or which resource.
enum class Detail : u8 {
    none = 0,
    opcode = 1,
    no_such_object = 2,
    size = 3,
    buffer = 4,
    flags = 5,
    transition = 6,
    attribute = 7,
    source_gid = 8,
    memory = 9,
    object_limit = 10,
    in_use = 11,
    other_context = 12,
    kernel_only = 13,
    unreachable = 14, ///< the board has no way to some of the pages
};

inline constexpr u32 mailbox_depth = 32;
inline constexpr u32 mailbox_payload = 248;

struct Request {
    le32 tag; ///< the host's own; it comes back in the answer
    Le<Opcode> opcode;
    le16 reserved;
    std::array<std::byte, mailbox_payload> payload; ///< the command, then zeroes
};
static_assert(sizeof(Request) == 256);

/// Answers may come in any order. Each raises vector 0.
struct Answer {
    std::array<std::byte, mailbox_payload> payload; ///< the command's Reply, then zeroes
    le32 tag;
    Status status;
    Detail detail;
    u8 reserved;
    Phase phase;
};
static_assert(sizeof(Answer) == 256);

/// An adapter with Feature::heartbeat counts up at least this often.
inline constexpr u32 heartbeat_interval_ms = 250;

/// Contiguous in DMA space, and aligned to 4 KiB. The host never has more than `mailbox_depth`
/// requests unanswered, so neither ring needs a consumer index.
struct ControlBlock {
    /// Host: non-zero from before the start. Once it changes, the adapter writes nothing more.
    alignas(128) Shared<u32> lease;
    u8 page_shift;                      ///< host: the spacing of doorbell pages, 12 to 16
    alignas(128) Shared<u32> heartbeat; ///< adapter
    Shared<u32> walks;                  ///< adapter: see paging.hpp
    alignas(128) std::array<Request, mailbox_depth> requests;
    std::array<Answer, mailbox_depth> answers;
};
static_assert(offsetof(ControlBlock, requests) == record_size);

} // namespace nohca::hw
