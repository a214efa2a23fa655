// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The QPs that have work or are being watched, and those that wait for room on a wire.
#pragma once

#include <nohca/base/list.hpp>

#include "firmware/base/timers.hpp"

namespace nohca::firmware {

struct Awake;
struct Stalled;

/// A QP, as the scheduler knows it.
struct Runnable : Link<Awake>, Link<Stalled>, Timer {
    bool stalled() const { return Link<Stalled>::linked(); }

    Time last_worked = 0;
    u64 debt = 0; ///< work done beyond its share, for which it misses turns
};

/// A QP that is asleep is in no list, so idle QPs cost nothing.
class RunList {
public:
    void wake(Runnable& qp) {
        woken_ = true;
        if (!qp.Link<Awake>::linked())
            awake_.push_back(qp);
    }

    /// A QP has one alarm, and the earliest stands. So whoever still waits sets it at each turn.
    void wake_at(Runnable& qp, Time due, Time now) {
        if (!qp.timer_running() || due < qp.timer_due())
            alarms_.set(qp, now, due - now);
    }

    Time next_alarm() const { return alarms_.earliest(); }

    void ring_alarms(Time now) {
        while (Runnable* qp = alarms_.take_expired(now))
            wake(*qp);
    }

    /// Gives the stalled QPs the next turns, longest waiting first.
    void resume() {
        ++resumptions_;
        while (Runnable* qp = stalled_.back()) {
            qp->Link<Stalled>::unlink();
            awake_.push_front(*qp);
            woken_ = true;
        }
    }

    u32 resumptions() const { return resumptions_; }
    bool has_work() const { return woken_ || !awake_.empty(); }

private:
    friend class Scheduler;

    List<Runnable, Awake> awake_;
    List<Runnable, Stalled> stalled_;
    Timers<Runnable> alarms_;
    u32 resumptions_ = 0;
    bool woken_ = false;
};

} // namespace nohca::firmware
