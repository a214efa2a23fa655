// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The two send queues of an SRQ with tags: the host's, which changes the list, and those of the RC
// QPs, which the adapter fills with the reads and FINs of rendezvous.
#include "qp.hpp"

namespace nohca::firmware {

using hw::SendOpcode;

namespace {

/// Its `immediate` holds the handle of the tag.
struct RendezvousRead {
    hw::SendHeader header;
    hw::Sge buffer;
};

struct RendezvousFin {
    hw::SendHeader header;
    hw::RendezvousRequest message;
};
static_assert(sizeof(RendezvousFin) == hw::send_stride_unit);

} // namespace

WorkResult<> Requester::change_tags(Turn turn, Request& request) {
    const SendWqe& wqe = turn.scratch.wqe;
    const auto segment = wqe.segment<hw::TagSegment>();
    TagList& tags = qp_.srq()->tags;
    if (request.opcode == SendOpcode::tag_add) {
        const auto sges = wqe.sges();
        if (sges.size() > 1 || !tags.add(segment, sges.empty() ? hw::Sge{} : sges[0]))
            return fail(Cause::bad_wqe);
    } else if (request.opcode == SendOpcode::tag_delete) {
        if (TagList::Entry* entry = tags.named(segment.handle, turn.budget)) {
            tags.remove(*entry);
            qp_.complete_receive(
                {.index = segment.handle, .opcode = hw::CompletionOpcode::tag_deleted}, {}, false);
        } else {
            request.cause = Cause::tag_gone;
        }
    }
    tags.synchronise(segment);
    return {};
}

bool Requester::may_start_rendezvous() const {
    return qp_.state() == hw::QpState::rts && qp_.attributes().max_reads_out != 0;
}

bool Requester::has_room_for_rendezvous() const {
    return own_posts_ - queue_.completed() <= queue_.ring().depth() - 2;
}

void Requester::start_rendezvous(hw::RendezvousRequest request, const TagList::Entry& entry) {
    using enum hw::SendFlag;
    const WorkRing& ring = queue_.ring();
    auto* read = ring.entry<RendezvousRead>(own_posts_, DmaDirection::write);
    auto* fin = ring.entry<RendezvousFin>(own_posts_ + 1, DmaDirection::write);
    hw::WorkRecord* record = ring.record();
    if (!read || !fin || !record)
        return qp_.fail_queue({Cause::broken_ring});

    request.header.opcode = hw::TagOpcode::finished;
    *read = {{.opcode = SendOpcode::read,
              .flags = signalled,
              .sge_count = 1,
              .immediate = std::bit_cast<hw::Immediate>(le32{entry.handle}),
              .key = hw::Key{request.key.get()},
              .address = request.address.get()},
             {entry.buffer.address, request.length.get(), entry.buffer.key}};
    *fin = {{.opcode = SendOpcode::send,
             .flags = {fence, inline_data},
             .inline_length = u32{sizeof(request)}},
            request};
    record->producer.store(own_posts_ += 2);
}

void Requester::write_tag_cqe(const Request& request, u32 index) {
    hw::Completion completion{.byte_count = request.length,
                              .index = static_cast<u16>(index),
                              .opcode = hw::completion_of(request.opcode),
                              .status = request.cause == Cause::tag_gone
                                            ? hw::CompletionStatus::tag_error
                                            : request.status,
                              .cause = request.cause};
    if (qp_.type == hw::QpType::tag_list) {
        completion.flags.set(hw::CompletionFlag::sync_wanted, !qp_.srq()->tags.is_in_sync());
        qp_.complete_send(completion, {});
    } else if (index % 2 != 0) {
        // The program has no request that a FIN could fail.
        if (request.status != hw::CompletionStatus::flushed)
            qp_.raise(hw::EventType::qp_fatal);
    } else if (const auto* read = queue_.ring().entry<RendezvousRead>(index, DmaDirection::read)) {
        completion.index = static_cast<u16>(std::bit_cast<le32>(read->header.immediate).get());
        completion.opcode = hw::CompletionOpcode::tag_data;
        qp_.complete_receive(completion, {}, false);
    }
}

/// The host would otherwise never get their handles back.
void Requester::abandon_rendezvous() {
    const u32 posted = std::exchange(own_posts_, 0);
    if (posted - queue_.completed() > queue_.ring().depth())
        return;
    for (u32 index = queue_.completed(); index != posted; ++index)
        write_tag_cqe({.status = hw::CompletionStatus::flushed, .cause = Cause::qp_in_error},
                      index);
}

} // namespace nohca::firmware
