// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sending read data, atomic results and acknowledgements.
#include "adapter.hpp"
#include "aeth.hpp"
#include "fair_share.hpp"

namespace nohca::firmware {

Outcome<Array<Replies::Reply>> Replies::storage_for(Board& board, u32 max_reads) {
    return Array<Reply>::create(board, max_reads == 0 ? 0 : 2 * std::bit_ceil(max_reads));
}

void Replies::restart(Array<Reply> storage) {
    head_ = tail_ = atomics_ = 0;
    storage_ = std::move(storage);
}

void Replies::clear() {
    head_ = tail_;
    acknowledgement_.reset();
}

bool Replies::make_room() {
    const u32 limit = qp_.attributes().max_reads_in;
    // The peer keeps to the limit, so a new request shows that it no longer wants the oldest
    // replay.
    if (tail_ - head_ >= limit && owes_data() && queued(head_).replay)
        ++head_;
    return tail_ - head_ < limit;
}

void Replies::add(const Reply& reply) {
    queued(tail_++) = reply;
    if (reply.atomic)
        past(atomics_++) = reply;
    acknowledgement_.reset();
}

void Replies::replay(Reply reply) {
    for (u32 i = head_; i != tail_; ++i) {
        if (queued(i).psn == reply.psn && queued(i).packets >= reply.packets)
            return;
    }
    const auto reaches_past = [&](const Reply& other) {
        return distance(reply.psn, other.psn + (other.packets - 1)) <= hw::psn_mask / 2;
    };
    while (owes_data() && reaches_past(queued(tail_ - 1)))
        --tail_;
    if (make_room()) {
        reply.replay = true;
        queued(tail_++) = reply;
    }
}

const Replies::Reply* Replies::past_atomic(hw::Psn psn) const {
    // Newest first: an older one may have had the same PSN, a wrap ago.
    for (u32 age = 1; age <= capacity(); ++age) {
        const Reply& reply = past(atomics_ - age);
        if (reply.atomic && reply.psn == psn)
            return &reply;
    }
    return nullptr;
}

void Replies::report(const Reply& read, Cause cause) const {
    hw::Incident incident =
        qp_.incident(hw::IncidentKind::request_refused, adapter_.keys.explain(cause));
    incident.action = hw::action_of(hw::SendOpcode::read);
    incident.address = read.value;
    incident.length = read.length;
    adapter_.journal.record(incident);
}

/// Sends the next burst of the oldest reply. False if the port has no room.
bool Replies::send(Reply& reply) {
    Burst burst = qp_.burst(Operation::atomic_acknowledge, reply.psn);
    burst.syndrome = aeth::ack;
    burst.msn = reply.msn;
    burst.operand = reply.value;
    if (!reply.atomic) {
        burst.operation = Operation::read_response;
        burst.length = std::min(reply.length, adapter_.port.burst_bytes(qp_));
        burst.packets = qp_.packets_for(burst.length);
        burst.flags.set(BurstFlag::first, !reply.started);
        burst.flags.set(BurstFlag::last, burst.packets == reply.packets);

        adapter_.outbound.clear();
        // Without its SRQ, an XRC QP is left with a PD that has no keys.
        qp_.borrow_from(reply.srq);
        const Checked<> mapped = adapter_.keys.map(reply.key, reply.value, burst.length,
                                                   qp_.use(Access::remote_read), adapter_.outbound);
        if (!mapped) {
            // The key has gone since the request came. A duplicate may well outlive its key.
            ++head_;
            if (!reply.replay) {
                report(reply, mapped.error());
                clear();
                acknowledge(aeth::nak(aeth::Nak::remote_access), reply.psn, reply.msn);
                qp_.fail_request(hw::EventType::qp_access_error);
            }
            return true;
        }
        burst.payload = adapter_.outbound.gather();
    }

    const u32 taken = adapter_.port.transmit(burst);
    if (taken == reply.packets) {
        ++head_;
    } else if (taken != 0) {
        reply.started = true;
        reply.psn = reply.psn + taken;
        reply.packets -= taken;
        reply.value += u64{taken} * burst.mtu;
        reply.length -= taken * burst.mtu;
    }
    return taken != 0;
}

Turn Replies::run() {
    Turn turn;
    const FairShare share(adapter_.counters);
    while (owes_data() && qp_.replying()) {
        if (share.used_up())
            return turn;
        if (!send(queued(head_)))
            return turn | Turn{.stalled = true};
        turn.worked = turn.served = true;
    }
    if (acknowledgement_ && qp_.replying()) {
        Burst burst = qp_.burst(Operation::acknowledge, acknowledgement_->psn);
        burst.syndrome = acknowledgement_->syndrome;
        burst.msn = acknowledgement_->msn;
        if (adapter_.port.transmit(burst) == 0)
            return turn | Turn{.stalled = true};
        acknowledgement_.reset();
        turn.worked = true;
    }
    return turn;
}

} // namespace nohca::firmware
