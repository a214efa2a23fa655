// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How busy queues are watched: by the device's thread, now and then, or not at all.
#pragma once

#include <utility>

#include "firmware/device.hpp"

namespace nohca::soft {

using firmware::Activity;
using firmware::Time;
using firmware::Watch;

/// Watching pays only while the thread has a CPU of its own and posts keep coming. Otherwise the
/// poster does better to run the firmware itself. While it does so often, its queues doze, and it
/// makes one system call for all that it posts between two polls.
class WatchPolicy {
public:
    Watch watch(Time now, u32 cpus) const {
        if (cpus > 1 && now >= spin_again_at_)
            return {spell};
        if (now >= doze_again_at_ && now - woken_at_ < doze)
            return {doze, true};
        return {};
    }

    /// A process's wake-up has been served.
    void note_wake(Time now) { woken_at_ = now; }

    /// The thread has run one budget, which began at `now`, and means to go on spinning or not.
    void observe(bool spinning, bool found_work, bool fell_asleep, Time now) {
        if (spun_ && found_work)
            futile_spells_ = 0;
        else if (spun_ && fell_asleep)
            ++futile_spells_;

        const bool lost_the_cpu = spun_ && now - previous_at_ > preemption;
        if (lost_the_cpu || futile_spells_ == max_futile_spells) {
            futile_spells_ = 0;
            spin_again_at_ = now + pause;
        }
        spun_ = spinning;
        previous_at_ = now;
    }

    /// The thread has found work at the end of a doze. If no wake-up came lately, the poster is
    /// not one that polls, and its work has been kept waiting. Once may be a busy machine.
    void note_late_work(Time now) {
        if (now - woken_at_ <= doze / 2)
            return;
        if (now - std::exchange(late_at_, now) < 4 * doze)
            doze_again_at_ = now + 100 * doze;
    }

private:
    static constexpr Time spell = 200 * firmware::microsecond;
    static constexpr Time doze = 2 * firmware::millisecond;
    static constexpr Time preemption = 2 * firmware::millisecond;
    static constexpr Time pause = 20 * firmware::millisecond;
    static constexpr u32 max_futile_spells = 8;

    bool spun_ = false;
    Time previous_at_ = 0;
    Time woken_at_ = 0;
    Time late_at_ = 0;
    Time spin_again_at_ = 0;
    Time doze_again_at_ = 0;
    u32 futile_spells_ = 0;
};

} // namespace nohca::soft
