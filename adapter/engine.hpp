// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The run loop of one thread: it spins while there is or may soon be work, and otherwise sleeps.
#pragma once

#include "contention.hpp"
#include "crowd_gauge.hpp"
#include "os/run_queue.hpp"
#include "slot.hpp"

namespace nohca::adapter {

class Engine : Pinned {
public:
    /// A look at the descriptors costs as much as many rounds, and posts need none.
    static constexpr Time look_interval = 20 * firmware::microsecond;

    explicit Engine(const os::RunQueue& run_queue) : run_queue_(run_queue) {}

    os::Poller& poller() { return poller_; }
    const Clock& clock() const { return clock_; }
    bool is_spinning() const { return spinning_; }
    const std::vector<Slot*>& slots() const { return slots_; }

    /// For a slot that no thread has. It may be called within a round.
    void take(Slot& slot, fabric::Island* island = nullptr);
    void give_up(Slot& slot);

    /// Gives each adapter a turn, and calls `between` where one that had work is followed by
    /// another. Returns whether the next round should follow at once.
    bool round(auto between) {
        bool again = false;
        bool worked = false;
        for (size_t index = 0; index < slots_.size(); ++index) {
            const firmware::Activity activity = slots_[index]->card.run();
            again |= activity != firmware::Activity::asleep;
            if (activity == firmware::Activity::watching)
                watching_since_ = std::min(watching_since_, clock_.now());
            if (activity != firmware::Activity::busy)
                continue;
            worked = true;
            ++slots_[index]->busy_rounds;
            if (index + 1 != slots_.size())
                between();
        }
        gauge_.note_round(worked, clock_.now());
        return again;
    }

    /// Work that one adapter's turn has left for another.
    bool has_work() const;

    // One of these follows each round. They call the poller's handlers.
    void spin(Time between_looks = look_interval);
    void sleep(Time deadline = firmware::never);

private:
    void hear(Slot& slot);
    void adapt();
    void tune(Slot& slot) const;

    const os::RunQueue& run_queue_;
    os::Poller poller_;
    Clock clock_;
    std::vector<Slot*> slots_;

    Contention contention_;
    CrowdGauge gauge_;
    hw::Crowding crowding_ = hw::Crowding::none;
    bool spinning_ = true;
    long preemptions_ = 0;
    Time watching_since_ = firmware::never; ///< for the first time since the last sleep
    Time last_look_ = 0;                    ///< at the descriptors
};

} // namespace nohca::adapter
