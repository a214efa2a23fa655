// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Losing, delaying, duplicating and corrupting packets, and limiting their rate.
#include "adapter.hpp"
#include "dispatch.hpp"
#include "wire/aeth.hpp"
#include "wire/ecn.hpp"

namespace nohca::firmware {

using hw::FaultKind;

namespace {

constexpr u32 packets_per_run = 64;
/// A sender is held back once its packets would wait this long at a rate limit.
constexpr Time outgoing_backlog = millisecond;
/// A peer cannot be held back, so its packets are marked, and at last dropped, as at a switch.
constexpr Time incoming_backlog = ecn::full_delay;
constexpr Time retry_delay = 100 * microsecond;

/// The end of a frame, from its PSN on. The ICRC covers every bit of it.
Bytes covered_part(Bytes frame, const Route& route) {
    constexpr u32 udp_and_bth_before_psn = 17;
    const u32 ip = hw::is_ipv4(route.destination) ? 20 : 40;
    return frame.subspan(roce::link_header_size(route) + ip + udp_and_bth_before_psn);
}

bool is_ack(const Burst& burst) {
    return burst.operation == Operation::atomic_acknowledge ||
           (burst.operation == Operation::acknowledge && burst.service != Service::cnp &&
            aeth::kind_of(burst.syndrome) == aeth::Kind::ack);
}

} // namespace

PacketFaults::~PacketFaults() {
    if (slots_)
        Heap::destroy(adapter_.board, slots_);
}

CommandResult<> PacketFaults::prepare(Heap heap) {
    if (slots_)
        return {};
    slots_ = NOHCA_TRY(heap.create<Slots>());
    for (Slot& slot : *slots_)
        free_.push_back(slot);
    return {};
}

bool PacketFaults::aims_at(const hw::Fault& fault, const Burst& burst, Direction direction) {
    const Route& route = *burst.route;
    // A packet to this very adapter is struck once, on its way in.
    if (!hw::strikes_packets(fault.kind) ||
        (direction == Direction::out && (route.loopback || fault.kind == FaultKind::corruption)))
        return false;
    if (fault.kind == FaultKind::ack_loss && !is_ack(burst))
        return false;
    // One to this very adapter goes both ways.
    const hw::Way way = direction == Direction::in ? hw::Way::in : hw::Way::out;
    if (fault.way != hw::Way::both && fault.way != way && !route.loopback)
        return false;
    if (fault.peer != hw::Gid{} &&
        fault.peer != (direction == Direction::in ? route.source : route.destination))
        return false;
    const bool sends = (direction == Direction::out || route.loopback) && fault.qp == route.sender;
    return fault.qp == hw::QpNum::none || sends ||
           (direction == Direction::in && fault.qp == burst.destination_qp);
}

bool PacketFaults::concerns(const Burst& burst, Direction direction) const {
    return std::ranges::any_of(adapter_.faults.all(), [&](const Faults::Entry& entry) {
        return aims_at(entry.fault, burst, direction);
    });
}

bool PacketFaults::must_wait(const Burst& burst) {
    const Time now = adapter_.board.now();
    Time until = free_.empty() ? waiting_.front()->due : 0;
    for (const Faults::Entry& entry : adapter_.faults.all()) {
        const Time free_at = entry.free_at[raw(Direction::out)];
        if (aims_at(entry.fault, burst, Direction::out) && free_at > now + outgoing_backlog)
            until = std::max(until, free_at - outgoing_backlog);
    }
    if (until == 0)
        return false;
    resume_at_ = std::min(resume_at_, until);
    deadline_ = std::min(deadline_, until);
    return true;
}

u32 PacketFaults::take(const Burst& burst, Direction direction) {
    roce::PacketWriter writer(burst);
    while (!writer.done()) {
        if (direction == Direction::out && must_wait(burst))
            return writer.written();
        Slot* slot = free_.front();
        if (!slot) {
            lose(burst, direction, {.cause = Cause::injected});
            break;
        }
        slot->due = adapter_.board.now();
        slot->direction = direction;
        slot->is_behind_limit = false;
        slot->sender = burst.route->sender;
        slot->receiver = burst.destination_qp;
        slot->size = writer.next_size();
        writer.write(std::span(slot->frame).first(slot->size));
        impair(*slot, burst);
    }
    return burst.packets;
}

/// Leaves the slot free if the packet is lost.
void PacketFaults::impair(Slot& slot, const Burst& burst) {
    const Time now = slot.due;
    Time delay = 0;
    bool twice = false;
    for (Faults::Entry& entry : adapter_.faults.all()) {
        if (!aims_at(entry.fault, burst, slot.direction) || !entry.strikes())
            continue;
        switch (entry.fault.kind) {
        case FaultKind::delay:
        case FaultKind::reordering:
            delay += entry.fault.amount;
            break;
        case FaultKind::duplication:
            twice = true;
            break;
        case FaultKind::corruption: {
            const Bytes part = covered_part(std::span(slot.frame).first(slot.size), *burst.route);
            const u64 bit = entry.random.next() % (part.size() * 8);
            part[bit / 8] ^= std::byte{1} << bit % 8;
            break;
        }
        case FaultKind::rate: {
            Time& free_at = entry.free_at[raw(slot.direction)];
            if (slot.direction == Direction::in && free_at > now + incoming_backlog &&
                waits_for(slot.receiver))
                return lose(burst, slot.direction, entry.finding());
            free_at = std::max(free_at, now) + slot.size * 8000 * millisecond / entry.fault.amount;
            slot.is_behind_limit |= slot.direction == Direction::in;
            slot.due = std::max(slot.due, free_at);
            break;
        }
        default:
            return lose(burst, slot.direction, entry.finding());
        }
    }
    slot.due += delay;
    queue(slot);
    if (Slot* copy = twice ? free_.front() : nullptr) {
        copy->due = slot.due;
        copy->direction = slot.direction;
        copy->is_behind_limit = slot.is_behind_limit;
        copy->sender = slot.sender;
        copy->receiver = slot.receiver;
        copy->size = slot.size;
        __builtin_memcpy(copy->frame.data(), slot.frame.data(), slot.size);
        queue(*copy);
    }
}

void PacketFaults::lose(const Burst& burst, Direction direction, const hw::Finding& finding) {
    if (direction == Direction::out)
        return dispatch::lose(adapter_, burst, 1, finding);
    adapter_.counters.add(Counter::rx_dropped);
    if (const Qp* qp = adapter_.qps.find(raw(burst.destination_qp)))
        qp->drop(burst, finding);
    else
        dispatch::drop(adapter_, burst, finding);
}

/// A full queue still takes a packet for a QP that has none in it. Otherwise those who came first
/// could keep a newcomer out for all of its retries.
bool PacketFaults::waits_for(hw::QpNum receiver) {
    Slot* slot = waiting_.back();
    while (slot && !(slot->is_behind_limit && slot->receiver == receiver))
        slot = waiting_.before(*slot);
    return slot != nullptr;
}

void PacketFaults::queue(Slot& slot) {
    behind_limit_ += slot.is_behind_limit ? 1 : 0;
    Slot* place = waiting_.back();
    while (place && place->due > slot.due)
        place = waiting_.before(*place);
    if (place)
        waiting_.insert_after(*place, slot);
    else
        waiting_.push_front(slot);
    deadline_ = std::min(deadline_, slot.due);
}

/// A packet is marked as it leaves, by what is behind it, so that the news is not as old as the
/// queue.
void PacketFaults::leave_limit(Slot& slot, Time now) {
    Time backlog = 0;
    for (const Faults::Entry& entry : adapter_.faults.all()) {
        const Time free_at = entry.free_at[raw(Direction::in)];
        backlog = std::max(backlog, free_at - std::min(free_at, now));
    }
    // At a high rate, the slots run out before the time does.
    const Time by_slots = incoming_backlog / slot_count * --behind_limit_;
    if (ecn::should_mark(std::max(backlog, by_slots), incoming_backlog, marks_))
        ecn::mark(std::span(slot.frame).first(slot.size));
}

/// False if the board has no room for it yet.
bool PacketFaults::pass_on(const Slot& slot, Budget& budget) {
    budget.spend(cost::packet);
    roce::Packet packet;
    const auto parsed = packet.parse_frame(std::span(slot.frame).first(slot.size));
    if (!parsed) {
        dispatch::count_rejected(adapter_, parsed.error());
        return true;
    }
    Burst burst = packet.burst();
    if (slot.direction == Direction::in) {
        dispatch::accept(adapter_, burst, budget);
        return true;
    }
    Route route = *burst.route;
    route.sender = slot.sender;
    burst.route = &route;
    return adapter_.board.transmit(burst, budget).packets != 0;
}

void PacketFaults::run(Budget& budget) {
    const Time now = adapter_.board.now();
    Time not_before = 0;
    for (u32 count = 0; count < packets_per_run && !budget.used_up(); ++count) {
        Slot* slot = waiting_.front();
        if (!slot || slot->due > now)
            break;
        if (std::exchange(slot->is_behind_limit, false))
            leave_limit(*slot, now);
        if (!pass_on(*slot, budget)) {
            not_before = now + retry_delay;
            break;
        }
        free_.push_front(*slot);
    }
    if (now >= resume_at_) {
        resume_at_ = never;
        adapter_.run_list.resume();
    }
    const Slot* first = waiting_.front();
    deadline_ = std::max(std::min(first ? first->due : never, resume_at_), not_before);
}

} // namespace nohca::firmware
