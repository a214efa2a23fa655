// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sends to an SRQ with tags: finding the buffer by the header in the first packet.
#include "qp.hpp"

namespace nohca::firmware {

using hw::CompletionOpcode;
using hw::CompletionStatus;
using hw::TagOpcode;

/// Takes the first packet alone. Those behind it go on like any other send's.
Responder::RequestResult<u32> Responder::start_tagged_send(Turn turn, const Burst& request,
                                                           Message& message) {
    Bytes bytes = std::span(turn.scratch.tagged).first(request.bytes_in(1));
    GatherReader(request.payload).copy_to(bytes);
    Burst packet = request;
    packet.packets = 1;
    // Without `first`, no payload goes into the CQE, where the TagInfo is.
    packet.flags.set(BurstFlag::first, false);
    packet.flags.set(BurstFlag::last, request.last() && request.packets == 1);

    // After a page fault the packet comes again, and has its match already.
    if (!match_ && !NOHCA_TRY(match(turn, packet, bytes)))
        return 1;
    bytes = bytes.subspan(std::min<size_t>(match_ ? match_->skipped : 0, bytes.size()));
    packet.payload = {&bytes, 1};
    packet.length = static_cast<u32>(bytes.size());
    return execute_send(turn, packet, message);
}

Responder::RequestResult<bool> Responder::match(Turn turn, const Burst& packet, ConstBytes bytes) {
    TagList& tags = qp_.srq()->tags;
    hw::RendezvousRequest headers{};
    std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof(headers))),
                      bytes_of(headers).begin());
    const hw::TagHeader& header = headers.header;
    const bool is_eager = header.opcode == TagOpcode::eager;
    const bool has_tag =
        bytes.size() >= sizeof(header) && (is_eager || header.opcode == TagOpcode::rendezvous);

    TagList::Entry* entry =
        has_tag && !receive_.held ? tags.match(header.tag, turn.budget) : nullptr;
    if (!entry) {
        NOHCA_TRY(claim());
        if (has_tag)
            tags.count_unexpected();
        match_ = {.opcode = has_tag ? CompletionOpcode::unexpected_tag : CompletionOpcode::no_tag};
        return true;
    }

    const hw::TagInfo info{header.tag.get(), header.user_data.get()};
    Requester& requester = qp_.requester();
    if (!is_eager && packet.flags.without(BurstFlag::solicited) == BurstFlag::last &&
        bytes.size() >= sizeof(headers) && bytes.size() <= hw::max_rendezvous_request &&
        headers.length <= entry->buffer.length && requester.may_start_rendezvous()) {
        if (!requester.has_room_for_rendezvous())
            return fail(RequestError{Nak::not_ready, Cause::no_receive});
        tags.remove(*entry);
        requester.start_rendezvous(headers, *entry);
        NOHCA_TRY(report_match(packet, entry->handle, info, headers.length));
        return false;
    }

    // A rendezvous that the adapter cannot see through is left to the host, with its headers.
    tags.remove(*entry);
    receive_.storage[0] = entry->buffer;
    receive_.sge_count = 1;
    receive_.index = entry->handle;
    receive_.malformed = false;
    receive_.held = true;
    match_ = {info,
              packet.last() ? CompletionOpcode::tag_matched_with_data : CompletionOpcode::tag_data,
              is_eager ? CompletionStatus::success : CompletionStatus::rendezvous_incomplete,
              is_eager ? u8{sizeof(header)} : u8{0}};
    if (!packet.last())
        NOHCA_TRY(report_match(packet, entry->handle, info, 0));
    return true;
}

/// Matches are reported in the order in which they are made, however long their data takes.
Responder::RequestResult<> Responder::report_match(const Burst& packet, u16 handle,
                                                   const hw::TagInfo& info, u32 length) {
    if (!qp_.complete_receive(
            {.byte_count = length, .index = handle, .opcode = CompletionOpcode::tag_matched},
            bytes_of(info), packet.last() && packet.flags.has(BurstFlag::solicited)))
        return fail(RequestError{Nak::operation, Cause::cq_overrun});
    return {};
}

bool Responder::complete_match(hw::Completion completion, bool solicited) {
    const Match match = match_.value_or(Match{});
    match_.reset();
    completion.opcode = match.opcode;
    if (completion.status == CompletionStatus::success)
        completion.status = match.status;
    else if (match.opcode == CompletionOpcode::unexpected_tag)
        qp_.srq()->tags.forget_unexpected();
    return qp_.complete_receive(completion, bytes_of(match.info), solicited);
}

} // namespace nohca::firmware
