// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Whether the device's thread should watch busy queues, or leave each post to a system call.
#pragma once

#include <firmware/device.hpp>

namespace nohca::soft {

using firmware::Activity;
using firmware::Time;

/// Watching pays only while the thread has a CPU of its own and posts keep coming. Otherwise the
/// poster does better to run the firmware itself.
class WatchPolicy {
public:
    Time watch_time(Time now, u32 cpus) const { return cpus > 1 && now >= resume_at_ ? spell : 0; }

    /// The thread has run one budget, which began at `now`.
    void observe(Activity activity, bool found_work, Time now) {
        const bool was_watching = previous_ == Activity::watching;
        if (was_watching && found_work)
            futile_spells_ = 0;
        else if (was_watching && activity == Activity::asleep)
            ++futile_spells_;

        const bool lost_the_cpu = was_watching && now - previous_at_ > preemption;
        if (lost_the_cpu || futile_spells_ == max_futile_spells) {
            futile_spells_ = 0;
            resume_at_ = now + pause;
        }
        previous_ = activity;
        previous_at_ = now;
    }

private:
    static constexpr Time spell = 200 * firmware::microsecond;
    static constexpr Time preemption = 2 * firmware::millisecond;
    static constexpr Time pause = 20 * firmware::millisecond;
    static constexpr u32 max_futile_spells = 8;

    Activity previous_ = Activity::asleep;
    Time previous_at_ = 0;
    Time resume_at_ = 0;
    u32 futile_spells_ = 0;
};

} // namespace nohca::soft
