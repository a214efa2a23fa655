// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Timers for many objects, set and cancelled in constant time.
#pragma once

#include <nohca/base/list.hpp>

#include "board.hpp"

namespace nohca::firmware {

/// A base class that gives an object one timer.
class Timer : public Link<Timer> {
public:
    bool timer_running() const { return linked(); }
    Time timer_due() const { return due_; }
    void cancel_timer() { unlink(); }

private:
    template <class>
    friend class Timers;

    Time due_ = 0;
};

/// One sorted list for each power of two of delay. Timers of equal delay are set in the order in
/// which they expire, so a new one nearly always belongs at the end of its list.
template <class Owner>
class Timers {
public:
    void set(Owner& owner, Time now, Time delay) {
        Timer& timer = owner;
        timer.unlink();
        timer.due_ = now + delay;
        auto& list = lists_[std::min<size_t>(std::bit_width(delay >> 12), lists_.size() - 1)];
        Timer* place = list.back();
        while (place && place->due_ > timer.due_)
            place = list.before(*place);
        if (place)
            list.insert_after(*place, timer);
        else
            list.push_front(timer);
        earliest_ = std::min(earliest_, timer.due_);
    }

    /// No timer is due before this. It may be early, since cancelling does not correct it.
    Time earliest() const { return earliest_; }

    /// Takes one timer that is due, if there is one.
    Owner* take_expired(Time now) {
        if (now < earliest_)
            return nullptr;
        Time earliest = never;
        for (auto& list : lists_) {
            const Timer* first = list.front();
            if (first && first->due_ <= now)
                return static_cast<Owner*>(list.pop_front());
            if (first)
                earliest = std::min(earliest, first->due_);
        }
        earliest_ = earliest;
        return nullptr;
    }

private:
    std::array<List<Timer>, 33> lists_;
    Time earliest_ = never;
};

} // namespace nohca::firmware
