// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Writing completions, and deciding when they raise an event.
#include "cq.hpp"

namespace nohca::firmware {

namespace {

u32 capacity_of(hw::RingShape shape, u32 wanted) {
    return wanted != 0 ? std::min(wanted, shape.depth - 1) : shape.depth - 1;
}

} // namespace

void CqServices::end_holds(Time now) {
    while (CqHold* hold = holds.take_expired(now))
        hold->cq.end_hold();
}

Cq::Cq(u32 assigned, CqServices& services, Context* context, PageMap memory,
       const hw::CreateCq& command)
    : Object(assigned), services_(services), context_(context), memory_(std::move(memory)),
      ring_(services.board, memory_, 0, command.shape), completion_event_(assigned, command.vector),
      error_event_(assigned), capacity_(capacity_of(command.shape, command.capacity)),
      payload_capacity_(command.flags.get().has(hw::CqFlag::payload_in_entry)
                            ? hw::payload_capacity(command.shape.stride)
                            : 0),
      timestamps_(command.flags.get().has(hw::CqFlag::timestamps)),
      ignores_overruns_(command.flags.get().has(hw::CqFlag::ignores_overruns)) {
    advise();
}

bool Cq::is_shape(hw::RingShape shape) {
    return shape.depth > 1 && is_depth(shape.depth, hw::max_completion_depth) &&
           (shape.stride == hw::small_entry || shape.stride == hw::large_entry);
}

std::byte* Cq::slot(u32 index) const {
    // A large CQE is aligned to its size too, so all of it is in the page that this maps.
    auto* start = ring_.entry<std::array<std::byte, hw::small_entry>>(index, DmaDirection::write);
    return start ? start->data() : nullptr;
}

u32 Cq::queued() {
    if (const hw::CompletionRecord* record = ring_.record()) {
        const u32 consumer = record->consumer.load();
        if (producer_ - consumer <= producer_ - consumer_)
            consumer_ = consumer;
    }
    return producer_ - consumer_;
}

hw::CqSummary Cq::summary() const {
    const hw::CompletionRecord* record = ring_.record();
    if (!record)
        return {.cq = hw::CqNum{number}};
    return {.cq = hw::CqNum{number},
            .unpolled = std::min(producer_ - record->consumer.load(), producer_ - consumer_),
            .armed = record->arm.load().standing(events_)};
}

void Cq::write(std::byte* entry, const hw::Completion& completion) const {
    publish(entry + ring_.stride() - sizeof(completion), completion,
            is_holding_ ? hw::Phase::unwritten : hw::phase_of(producer_, ring_.depth()));
}

void Cq::hold_for(Time delay) {
    if (delay == 0)
        return;
    is_holding_ = true;
    first_hidden_ = producer_;
    services_.holds.set(hold_, services_.board.now(), delay);
}

void Cq::end_hold() {
    if (!std::exchange(is_holding_, false))
        return;
    hold_.cancel_timer();
    // A process can claim to have taken entries that it cannot see.
    for (u32 index = producer_ - std::min(producer_ - first_hidden_, ring_.depth());
         index != producer_; ++index) {
        if (std::byte* entry = slot(index))
            reinterpret_cast<Shared<hw::Phase>*>(entry + ring_.stride() - 1)
                ->store(hw::phase_of(index, ring_.depth()));
    }
    look_again();
}

void Cq::overrun() {
    if (failed_)
        return;
    services_.counters.add(Counter::cq_overruns);
    if (ignores_overruns_)
        return;
    failed_ = true;
    end_hold();
    services_.events.raise(error_event_, hw::EventType::cq_error);
}

bool Cq::push(hw::Completion completion, ConstBytes extra, bool solicited) {
    if (failed_) [[unlikely]]
        return false;
    const u32 room = capacity();
    std::byte* entry = producer_ - consumer_ < room || queued() < room ? slot(producer_) : nullptr;
    if (!entry) [[unlikely]] {
        overrun();
        return false;
    }

    if (timestamps_)
        completion.timestamp = services_.board.precise_now();
    if (!extra.empty())
        __builtin_memcpy(entry, extra.data(),
                         std::min(extra.size(), ring_.stride() - sizeof(completion)));
    write(entry, completion);
    latest_length_ = completion.byte_count;

    const bool error = completion.status != hw::CompletionStatus::success;
    if (error && completion.status != hw::CompletionStatus::flushed)
        services_.counters.add(Counter::error_completions);
    if (solicited || error)
        last_solicited_ = producer_;
    ++producer_;
    if (!Link<Cq>::linked())
        services_.with_new_cqes.push_back(*this);
    return true;
}

void Cq::advise() {
    constexpr u32 long_message = 16 * 1024;
    const hw::Crowding advice = latest_length_ >= long_message
                                    ? services_.crowding
                                    : std::min(services_.crowding, hw::Crowding::crowded);
    if (std::exchange(advised_, advice) == advice)
        return;
    if (hw::CompletionRecord* record = ring_.record())
        record->crowding.store(advice);
}

void Cq::notify() {
    if ((raw(advised_) | raw(services_.crowding)) != 0) [[unlikely]]
        advise();
    if (is_holding_) [[unlikely]]
        return;
    const u32 first_new = std::exchange(notified_, producer_);
    if (last_solicited_ && producer_ - *last_solicited_ > ring_.depth())
        last_solicited_.reset();
    hw::CompletionRecord* record = ring_.record();
    if (!record)
        return;

    const hw::Arm arm = record->arm.load();
    const hw::ArmKind kind = arm.standing(events_);
    if (kind == hw::ArmKind::none)
        return;
    if (!timer_running()) {
        const std::optional<u32> newest =
            kind == hw::ArmKind::next ? producer_ - 1 : last_solicited_;
        if (!newest || producer_ == reported_ || !arm.precedes(*newest))
            return;
        held_since_ = first_new;
    }

    const bool enough = moderation_count_ != 0 && producer_ - held_since_ >= moderation_count_;
    if (moderation_us_ == 0 || enough)
        fire(*record);
    else if (!timer_running())
        services_.moderation_timers.set(*this, services_.board.now(), moderation_us_ * microsecond);
}

void Cq::timer_expired() {
    end_hold();
    if (hw::CompletionRecord* record = ring_.record())
        fire(*record);
}

void Cq::fire(hw::CompletionRecord& record) {
    cancel_timer();
    last_solicited_.reset();
    record.reported.store(reported_ = producer_);
    record.events.store(++events_);
    services_.events.raise(completion_event_, hw::EventType::completion);
}

CommandResult<> Cq::resize(PageMap memory, const hw::ResizeCq& command) {
    const hw::RingShape shape = command.shape;
    end_hold();
    if (shape.stride != ring_.stride() || queued() > capacity_of(shape, command.capacity))
        return bad_argument(hw::Detail::size);
    std::byte* marker = slot(producer_);
    hw::CompletionRecord* record =
        Ring<hw::CompletionRecord>(services_.board, memory, 0, shape).record();
    if (!marker || !record)
        return refuse(hw::Status::bad_address, hw::Detail::buffer);

    write(marker, {.opcode = hw::CompletionOpcode::resize_marker});
    record->reported.store(reported_);
    record->events.store(events_);
    record->crowding.store(advised_);
    memory_ = std::move(memory);
    ring_ = {services_.board, memory_, 0, shape};
    capacity_ = capacity_of(shape, command.capacity);
    return {};
}

void Cq::moderate(u16 count, u16 period_us) {
    moderation_count_ = count;
    moderation_us_ = period_us;
}

} // namespace nohca::firmware
