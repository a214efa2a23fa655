// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How busy queues are watched: by a thread that spins, lazily, or not at all.
#pragma once

#include <utility>

#include "device.hpp"

namespace nohca::firmware {

/// Spinning pays only while the thread has a CPU of its own and posts keep coming. Otherwise the
/// poster does better to run the firmware itself. While it does so often, its queues are watched
/// lazily, and it makes one call for all that it posts between two polls. Where a wake-up is a
/// plain call, that pays only for a stream of posts with no poll between them.
class WatchPolicy {
public:
    Watch watch(Time now, u32 cpus) const {
        if (cpus == 0)
            return now < streams_until_ ? Watch{stream_watch_time, true} : Watch{};
        if (cpus > 1 && now >= spin_again_at_)
            return {spin_time};
        if (now >= lazy_again_at_ && now - woken_at_ < lazy_time)
            return {lazy_time, true};
        return {};
    }

    /// A process's wake-up has been served.
    void note_wake(Time now) {
        quick_wakes_ = now - std::exchange(woken_at_, now) < quick_wake ? quick_wakes_ + 1 : 0;
        if (quick_wakes_ >= wakes_of_a_stream)
            streams_until_ = now + pause;
    }

    void note_empty_poll() { quick_wakes_ = 0; }

    /// The thread has run one budget, which began at `now`, and means to go on spinning or not.
    void observe(bool spinning, bool found_work, bool fell_asleep, Time now) {
        if (spun_ && found_work)
            futile_spins_ = 0;
        else if (spun_ && fell_asleep)
            ++futile_spins_;

        const bool lost_the_cpu = spun_ && now - previous_at_ > preemption;
        if (lost_the_cpu || futile_spins_ == max_futile_spins) {
            futile_spins_ = 0;
            spin_again_at_ = now + pause;
        }
        spun_ = spinning;
        previous_at_ = now;
    }

    /// The thread has found work at the end of a lazy watch. If no wake-up came lately, the poster
    /// is not one that polls, and its work has been kept waiting. Lazy watching stops only if that
    /// happens twice: the first time, the machine may just have been busy.
    void note_late_work(Time now) {
        if (now - woken_at_ <= lazy_time / 2)
            return;
        if (now - std::exchange(late_at_, now) < 4 * lazy_time)
            lazy_again_at_ = now + 100 * lazy_time;
    }

private:
    static constexpr Time spin_time = 200 * microsecond;
    static constexpr Time lazy_time = 2 * millisecond;
    static constexpr Time preemption = 2 * millisecond;
    static constexpr Time pause = 20 * millisecond;
    static constexpr u32 max_futile_spins = 8;
    static constexpr Time quick_wake = 5 * microsecond;
    static constexpr u32 wakes_of_a_stream = 16;
    static constexpr Time stream_watch_time = 1 * millisecond;

    bool spun_ = false;
    Time previous_at_ = 0;
    Time woken_at_ = 0;
    Time late_at_ = 0;
    Time spin_again_at_ = 0;
    Time lazy_again_at_ = 0;
    Time streams_until_ = 0;
    u32 futile_spins_ = 0;
    u32 quick_wakes_ = 0;
};

} // namespace nohca::firmware
