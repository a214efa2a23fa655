// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Between rounds: waiting, and suiting the adapters to how crowded the machine is.
#include "engine.hpp"

#include "os/scheduler.hpp"

namespace nohca::adapter {
namespace {

/// How long firmware watches a queue after its last work, when the thread has a core to itself.
constexpr Time watch_time = 200 * firmware::microsecond;
constexpr Time short_slice = 100 * firmware::microsecond;
constexpr u64 packets_worth_deference = 16;

} // namespace

void Engine::take(Slot& slot, fabric::Island* island) {
    clock_.update(); // the adapter's time must not go back
    slot.card.move_to(clock_, island);
    slot.card.function().dma().for_each_file(&pci::MemoryFile::join_thread);
    slot.watch.emplace(poller_, slot.poller.descriptor(), [this, &slot](u32) { hear(slot); });
    slots_.push_back(&slot);
    tune(slot);
}

void Engine::give_up(Slot& slot) {
    std::erase(slots_, &slot);
    slot.watch.reset();
    slot.card.function().finish_round();
    slot.card.function().dma().for_each_file(&pci::MemoryFile::leave_thread);
}

bool Engine::has_work() const {
    return std::ranges::any_of(slots_, [](Slot* slot) { return slot->card.device().has_work(); });
}

void Engine::spin(Time between_looks) {
    const Time before = clock_.now();
    const Time now = clock_.update();
    if (now - before >= Contention::noticeable) [[unlikely]] {
        // A long command, or a stop, leaves such a gap too.
        const long count = os::preemptions();
        if (std::exchange(preemptions_, count) != count)
            contention_.lost(now - before, now);
    }
    if (now - last_look_ >= between_looks) {
        last_look_ = now;
        poller_.dispatch(0);
        adapt();
    }
}

void Engine::sleep(Time deadline) {
    // No post prolonged the watch: perhaps the guest could not run, because this is its core.
    const Time since = std::exchange(watching_since_, firmware::never);
    if (since <= clock_.now() && clock_.now() - since < watch_time + watch_time / 8)
        contention_.lost(clock_.now() - since, clock_.now());
    adapt();

    for (Slot* slot : slots_) {
        // A later adapter's round may have made an earlier one raise an interrupt.
        slot->card.function().finish_round();
        deadline = std::min(deadline, slot->card.device().next_deadline());
    }
    poller_.wait(deadline - std::min(deadline, clock_.update()));
    last_look_ = clock_.update();
    gauge_.note_round(false, clock_.now());
    poller_.call_handlers();
}

void Engine::hear(Slot& slot) {
    slot.poller.dispatch(0);
    tune(slot); // it may have been reset
    if (!slot.card.function().take_deference())
        return;
    // Guests that have to make way for every few packets do better to ring for each.
    const firmware::Device& device = slot.card.device();
    const u64 packets =
        device.counter(hw::Counter::tx_packets) + device.counter(hw::Counter::rx_packets);
    if (packets - std::exchange(slot.packets_at_deference, packets) < packets_worth_deference)
        contention_.lost(Contention::noticeable, clock_.now());
}

void Engine::adapt() {
    const Time now = clock_.now();
    const bool may_spin = contention_.may_spin(now);
    // The run queue says nothing of a thread that is confined to a few of the cores.
    if (gauge_.wants_sample(now))
        gauge_.sample(!may_spin || run_queue_.is_waiting(), now);
    if (may_spin == spinning_ && gauge_.advice(now) == crowding_) [[likely]]
        return;
    if (std::exchange(spinning_, may_spin) != may_spin)
        os::request_time_slice(may_spin ? 0 : short_slice);
    crowding_ = gauge_.advice(now);
    for (Slot* slot : slots_)
        tune(*slot);
}

void Engine::tune(Slot& slot) const {
    slot.card.device().set_watch_time(spinning_ ? watch_time : 0);
    slot.card.device().set_crowding(crowding_);
}

} // namespace nohca::adapter
