// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sending read data, atomic results and acknowledgements.
#include "firmware/wire/aeth.hpp"
#include "qp.hpp"

namespace nohca::firmware {

CommandResult<Replies::Storage> Replies::storage_for(Heap heap, u32 max_reads) {
    const u32 slots = max_reads == 0 ? 0 : std::bit_ceil(max_reads);
    Storage storage;
    storage.queued = NOHCA_TRY(CircularArray<Reply>::create(slots, heap));
    storage.past_atomics = NOHCA_TRY(CircularArray<PastAtomic>::create(slots, heap));
    return storage;
}

void Replies::restart(Storage storage) {
    head_ = tail_ = 0;
    atomics_ = 0;
    put_off_ = false;
    storage_ = std::move(storage);
}

void Replies::clear() {
    head_ = tail_;
    acknowledgement_.reset();
}

bool Replies::make_room() {
    // Rounded up to a power of two, as mlx5 and rxe round their max_rd_atomic.
    const u32 limit = storage_.queued.size();
    // The peer keeps to the limit, so a new request shows that it no longer wants the oldest
    // replay.
    if (tail_ - head_ >= limit && owes_data() && queued(head_).replay)
        ++head_;
    return tail_ - head_ < limit;
}

void Replies::add(const Reply& reply) {
    queued(tail_++) = reply;
    if (reply.atomic)
        storage_.past_atomics[static_cast<u32>(atomics_++)] = {reply.value, reply.psn, reply.msn};
    acknowledgement_.reset();
}

void Replies::replay(Reply reply) {
    for (u32 i = head_; i != tail_; ++i) {
        if (queued(i).psn != reply.psn ||
            qp_.packets_for(queued(i).length) < qp_.packets_for(reply.length))
            continue;
        // The peer has timed out on a read that waits for a page, and can now take an RNR NAK.
        if (qp_.paging.is_waiting())
            queued(i).started = false;
        return;
    }
    const auto reaches_past = [&](const Reply& other) {
        return distance(reply.psn, other.psn + (qp_.packets_for(other.length) - 1)) <=
               hw::psn_mask / 2;
    };
    while (owes_data() && reaches_past(queued(tail_ - 1)))
        --tail_;
    if (make_room()) {
        reply.replay = true;
        queued(tail_++) = reply;
    }
}

void Replies::replay_atomic(hw::Psn psn) {
    // Newest first: an older one may have had the same PSN, a wrap ago.
    for (u64 age = 1; age <= std::min<u64>(atomics_, storage_.past_atomics.size()); ++age) {
        const PastAtomic& past = storage_.past_atomics[static_cast<u32>(atomics_ - age)];
        if (past.psn == psn)
            return replay({.value = past.value, .psn = psn, .msn = past.msn, .atomic = true});
    }
}

/// For the oldest reply, whose key has gone since the request came, or whose page cannot be had.
void Replies::refuse(const Reply& read, const WorkError& error) {
    ++head_;
    // A duplicate may well outlive its key.
    if (read.replay && error.cause != Cause::page_unavailable && !std::exchange(put_off_, false))
        return;
    hw::Incident incident =
        qp_.incident(hw::IncidentKind::request_refused, adapter_.keys.explain(error));
    incident.action = hw::action_of(hw::SendOpcode::read);
    incident.address = read.value;
    incident.length = read.length;
    adapter_.journal.record(incident);
    clear();
    acknowledge(aeth::nak(aeth::Nak::remote_access), read.psn, read.msn);
    qp_.fail_request(hw::EventType::qp_access_error);
}

/// For the oldest reply, whose page is absent. After an RNR NAK the peer asks for it again, and for
/// all behind it. No NAK can come between the packets of one response, so there it just waits.
Replies::Step Replies::put_off(Turn turn, const Reply& read) {
    if (read.started)
        return Step::waiting;
    Burst nak = qp_.burst(Operation::acknowledge, read.psn);
    nak.syndrome = aeth::rnr_nak(qp_.attributes().min_rnr_timer);
    nak.msn = read.msn;
    if (adapter_.egress.transmit(nak, turn.budget).packets == 0)
        return Step::stalled;
    adapter_.counters.add(Counter::tx_rnr_naks);
    ++qp_.tally.rnr_naks_sent;
    head_ = tail_;
    put_off_ = true;
    return Step::done;
}

/// Sends the next burst of the oldest reply.
Replies::Step Replies::send(Turn turn, Reply& reply) {
    const u32 packets = qp_.packets_for(reply.length);
    Burst burst = qp_.burst(Operation::atomic_acknowledge, reply.psn);
    burst.syndrome = aeth::ack;
    burst.msn = reply.msn;
    burst.operand = reply.value;
    if (!reply.atomic) {
        burst.operation = Operation::read_response;
        burst.length = std::min(reply.length, adapter_.egress.burst_bytes(qp_.name()));
        if (qp_.congestion.slows()) [[unlikely]] {
            const u64 room = qp_.congestion.allowance();
            if (room == 0)
                return Step::waiting;
            burst.length = static_cast<u32>(std::min<u64>(burst.length, room * burst.mtu));
        }
        burst.packets = qp_.packets_for(burst.length);

        turn.scratch.outbound.clear();
        // Without its SRQ, an XRC QP is left with a PD that has no keys.
        qp_.borrow_from(reply.srq);
        WorkResult<> mapped =
            adapter_.keys.map(reply.key, reply.value, burst.length,
                              qp_.use(turn, Access::remote_read), turn.scratch.outbound);
        if (!mapped) [[unlikely]] {
            if (qp_.paging.waits_for(mapped.error(), turn.scratch.outbound,
                                     reply.length - burst.length))
                return put_off(turn, reply);
            refuse(reply, mapped.error());
            return Step::done;
        }
        put_off_ &= !reply.replay;
        carry(turn.scratch.outbound, burst);
        burst.flags.set(BurstFlag::first, !reply.started);
        burst.flags.set(BurstFlag::last, burst.packets == packets);
    }

    turn.budget.spend(cost::wqe);
    const u32 taken = adapter_.egress.transmit(burst, turn.budget).packets;
    qp_.congestion.spend(burst, taken);
    qp_.tally.transmitted_bytes += burst.bytes_in(taken);
    if (taken == packets) {
        ++head_;
    } else if (taken != 0) {
        reply.started = true;
        reply.psn = reply.psn + taken;
        reply.value += u64{taken} * burst.mtu;
        reply.length -= taken * burst.mtu;
    }
    return taken != 0 ? Step::done : Step::stalled;
}

Progress Replies::run(Turn turn) {
    Progress progress;
    while (owes_data() && qp_.replying()) {
        if (turn.budget.used_up())
            return progress;
        if (const Step step = send(turn, queued(head_)); step != Step::done)
            return progress | Progress{.stalled = step == Step::stalled};
        progress.worked = progress.served = true;
    }
    if (acknowledgement_ && qp_.replying()) {
        Burst burst = qp_.burst(Operation::acknowledge, acknowledgement_->psn);
        burst.syndrome = acknowledgement_->syndrome;
        burst.msn = acknowledgement_->msn;
        if (adapter_.egress.transmit(burst, turn.budget).packets == 0)
            return progress | Progress{.stalled = true};
        acknowledgement_.reset();
        progress.worked = true;
    }
    return progress;
}

} // namespace nohca::firmware
