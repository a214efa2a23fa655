// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sharing a wire fairly, and holding frames for another.
#include "staged_port.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "firmware/wire/ecn.hpp"
#include "firmware/wire/roce.hpp"
#include "switch.hpp"

namespace nohca::fabric {
namespace {

/// ARP and neighbour discovery are no longer, and must cross a saturated wire.
constexpr size_t short_frame = 128;

/// The room of granted turns is not given away again for this long, or until the wire moves.
constexpr Time time_to_answer = 50 * firmware::microsecond;

void release(StagingRing& ring, const StagingRing::Slot& slot) {
    if (!ring.release(slot.position))
        throw std::logic_error("a staging slot was released twice");
}

bool is_acknowledgement(const Burst& burst) {
    return burst.operation == firmware::Operation::acknowledge ||
           burst.operation == firmware::Operation::atomic_acknowledge;
}

} // namespace

StagedPort::StagedPort(Switch& fabric, const Shape& shape)
    : Port(true), fabric_(fabric), shape_(shape), memory_(new std::byte[2 * shape.ring]),
      outgoing_({memory_.get(), shape.ring}, shape.reserve),
      incoming_({memory_.get() + shape.ring, shape.ring}, 0) {
    fabric_.add(*this);
}

StagedPort::~StagedPort() {
    fabric_.remove(*this);
    for (const Turn& turn : turns_)
        Switch::resume(*turn.sender);
}

bool StagedPort::receive(ConstBytes frame) {
    if (frame.size() < min_frame || frame.size() > max_frame ||
        StagingRing::footprint(frame.size()) > incoming_.capacity()) {
        ++counters_.dropped_size;
        return true;
    }
    Budget budget; // one frame cannot be cut short, and its cost has a bound
    const bool taken = fabric_.carry(*this, frame, budget);
    ++(taken ? counters_.frames_in : counters_.stalls_incoming);
    return taken;
}

std::span<ConstBytes> StagedPort::peek(std::span<ConstBytes> frames) const {
    size_t count = 0;
    for (auto slot = outgoing_.oldest(); slot && count < frames.size();
         slot = outgoing_.first_from(slot->end))
        frames[count++] = slot->frame;
    return frames.first(count);
}

void StagedPort::sent(size_t count) {
    for (auto slot = outgoing_.oldest(); slot && count > 0; slot = outgoing_.oldest(), --count) {
        release(outgoing_, *slot);
        ++counters_.frames_out;
        progress_ = fabric_.now();
        next_grant_ = 0;
    }
}

u32 StagedPort::stage(Port& sender, const Burst& burst, Observer* observer) {
    const Kind kind = is_acknowledgement(burst) ? Kind::acknowledgement : Kind::data;
    firmware::roce::PacketWriter writer(burst);
    for (size_t bytes = 0; !writer.done() && bytes < share();) {
        const std::optional<Bytes> frame = admit(sender, writer.next_size(), kind);
        if (!frame)
            break;
        if (frame->empty())
            return writer.written() + 1;
        writer.write(*frame);
        mark_if_congested(*frame);
        if (observer)
            observer->observe(*frame);
        bytes += frame->size();
    }
    return writer.written();
}

bool StagedPort::stage(Port& sender, ConstBytes frame) {
    const std::optional<Bytes> slot = admit(sender, frame.size(), Kind::data);
    if (slot && !slot->empty()) {
        std::ranges::copy(frame, slot->begin());
        mark_if_congested(*slot);
    }
    return slot.has_value();
}

void StagedPort::stage_flooded(const Port& sender, ConstBytes frame) {
    const Kind kind = frame.size() <= short_frame ? Kind::acknowledgement : Kind::data;
    if (const auto slot = claim(sender, frame.size(), kind))
        std::ranges::copy(frame, slot->begin());
    else
        ++counters_.dropped_flood;
}

/// Room for the frame; empty room if the frame is lost; nothing if the sender has to wait.
std::optional<Bytes> StagedPort::admit(Port& sender, u32 length, Kind kind) {
    const size_t cost = StagingRing::footprint(length);
    if (cost > usable()) {
        ++counters_.dropped_size;
        return Bytes{};
    }

    auto turn = std::ranges::find(turns_, &sender, &Turn::sender);
    if (turn != turns_.end() && !turn->waiting && turn->left < cost) {
        turns_.erase(turn);
        turn = turns_.end();
    }
    const bool its_turn = turn != turns_.end() && !turn->waiting;
    const bool allowed = its_turn || waiting_ == 0 || kind == Kind::acknowledgement;
    if (const auto slot = allowed ? claim(sender, length, kind) : std::nullopt) {
        if (its_turn)
            turn->left -= cost;
        return slot;
    }
    if (stuck()) {
        ++counters_.dropped_stuck;
        return Bytes{};
    }

    if (!allowed)
        ++counters_.stalls_turn;
    else
        ++(kind == Kind::data ? counters_.stalls_full : counters_.stalls_reserve);
    if (turn == turns_.end())
        turn = turns_.insert(turn, {.sender = &sender});
    turn->length = length;
    waiting_ += std::exchange(turn->waiting, true) ? 0 : 1;
    return std::nullopt;
}

std::optional<Bytes> StagedPort::claim(const Port& sender, u32 length, Kind kind) {
    if (outgoing_.empty())
        progress_ = fabric_.now();
    const auto slot = outgoing_.claim(length, sender.number(), fabric_.now(), kind);
    return slot ? std::optional(slot->frame) : std::nullopt;
}

/// By how long frames wait, and not by their bytes: a sender that is quicker than a fast wire
/// always fills the ring, and is held back without loss.
void StagedPort::mark_if_congested(Bytes frame) {
    namespace ecn = firmware::ecn;
    const auto oldest = outgoing_.oldest();
    if (oldest && ecn::should_mark(oldest->age(fabric_.now()), ecn::full_delay, marks_) &&
        ecn::mark(frame))
        ++counters_.ecn_marked;
}

bool StagedPort::stuck() const {
    return !outgoing_.empty() && fabric_.now() - progress_ >= shape_.patience;
}

/// Not before half the ring is free, so that senders are woken for more than a frame.
bool StagedPort::has_room_to_grant() const {
    if (waiting_ == 0)
        return false;
    const Turn& first = *std::ranges::find(turns_, true, &Turn::waiting);
    return stuck() || (outgoing_.used() <= usable() / 2 && outgoing_.has_room(first.length));
}

void StagedPort::grant_turns() {
    size_t room = stuck() ? SIZE_MAX : usable() - outgoing_.used();
    next_grant_ = fabric_.now() + time_to_answer;
    bool first = true;
    for (Turn& turn : turns_) {
        if (!turn.waiting)
            continue;
        // A turn that a full ring cut short goes on where it was.
        const size_t cost = StagingRing::footprint(turn.length);
        const size_t grant = turn.left >= cost ? turn.left : std::max(share(), cost);
        if (grant > room && !first)
            break;
        first = false;
        room -= std::min(room, grant);
        turn.left = grant;
        turn.waiting = false;
        --waiting_;
        Switch::resume(*turn.sender);
    }
}

/// A frame may pass those that are held for other ports, but none that is held for its own.
bool StagedPort::forward(StagedPort& to, ConstBytes frame) {
    if (held_.size() <= to.number())
        held_.resize(to.number() + 1);
    if (held_[to.number()] == 0 && to.stage(*this, frame))
        return true;
    const auto slot = incoming_.claim(frame.size(), to.number(), fabric_.now());
    if (!slot)
        return false;
    std::ranges::copy(frame, slot->frame.begin());
    ++held_[to.number()];
    return true;
}

void StagedPort::forward_held() {
    blocked_.assign(held_.size(), false);
    size_t movable = std::reduce(held_.begin(), held_.end(), size_t{0});
    for (auto slot = incoming_.oldest(); slot && movable > 0;
         slot = incoming_.first_from(slot->end)) {
        const size_t to = slot->owner;
        if (blocked_[to])
            continue;
        if (fabric_.staged_port(to).stage(*this, slot->frame)) {
            release(incoming_, *slot);
            --held_[to];
            --movable;
        } else {
            blocked_[to] = true;
            movable -= held_[to];
        }
    }
}

bool StagedPort::run() {
    const bool resumed = std::exchange(resumed_, false);
    if (resumed)
        forward_held();
    if (!has_room_to_grant() || fabric_.now() < next_grant_)
        return resumed;
    grant_turns();
    return true;
}

Time StagedPort::next_deadline() const {
    if (resumed_)
        return fabric_.now();
    if (has_room_to_grant())
        return std::max(fabric_.now(), next_grant_);
    return waiting_ > 0 ? progress_ + shape_.patience : firmware::never;
}

void StagedPort::forget(const Port& port) {
    std::erase_if(turns_, [&](const Turn& turn) { return turn.sender == &port; });
    waiting_ = std::ranges::count(turns_, true, &Turn::waiting);
    if (port.number() >= held_.size() || std::exchange(held_[port.number()], 0) == 0)
        return;
    for (auto slot = incoming_.oldest(); slot; slot = incoming_.first_from(slot->end))
        if (slot->owner == port.number())
            release(incoming_, *slot);
    resumed_ = true;
}

} // namespace nohca::fabric
