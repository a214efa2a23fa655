// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Tag matching: the headers that senders put before their payload, and an SRQ's list of tags.
//
// An SRQ with tags serves RC QPs, and one QP of type `tag_list`, whose send queue changes the list.
// A send that matches an entry goes to that entry's buffer, and any other takes a receive WQE. All
// of these complete on the SRQ's own CQ.
//
// For a rendezvous, the adapter itself posts a read and a FIN to the RC QP's send queue. So that
// ring has the shape `rendezvous_ring`, and the host posts nothing to it.
#pragma once

#include <nohca/hw/work.hpp>

namespace nohca::hw {

inline constexpr u32 max_tags = 1024;
inline constexpr u32 max_rendezvous_request = 64;
inline constexpr RingShape rendezvous_ring{.depth = 64, .stride = send_stride_unit};

/// The values are those of the verbs interface.
enum class TagOpcode : u8 { no_tag = 0, rendezvous = 1, finished = 2, eager = 3 };

/// The TMH, at the start of a send's payload.
struct TagHeader {
    TagOpcode opcode;
    std::array<u8, 3> reserved;
    be32 user_data;
    be64 tag;
};
static_assert(sizeof(TagHeader) == 16);

/// The TMH and the RVH. The FIN is the same but for its opcode.
struct RendezvousRequest {
    TagHeader header;
    be64 address;
    be32 key;
    be32 length;
};
static_assert(sizeof(RendezvousRequest) == 32);

/// What the entry of a match starts with.
struct TagInfo {
    le64 tag;
    le32 user_data;
    le32 reserved;
};

} // namespace nohca::hw
