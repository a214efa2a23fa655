// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Decides what guests that poll are told of the machine.
#pragma once

#include <utility>

#include <nohca/hw/completion.hpp>

#include "firmware/base/board.hpp"

namespace nohca::adapter {

/// Guests that heed the advice end the crowding, and nothing tells whether it would come back. So
/// the advice lapses, and is soon given again if it is still due.
class CrowdGauge {
public:
    using Time = firmware::Time;

    bool wants_sample(Time now) const { return now - sampled_at_ >= sample_interval; }

    /// Whether any thread is waiting for a core. One sample may be chance.
    void sample(bool waiting, Time now) {
        sampled_at_ = now;
        if (std::exchange(was_waiting_, waiting) && waiting)
            crowded_until_ = now + crowd_memory;
    }

    void note_round(bool worked, Time now) {
        if (!worked)
            rested_at_ = now;
        else if (now - rested_at_ >= backlog)
            bulk_until_ = now + bulk_memory;
    }

    hw::Crowding advice(Time now) const {
        if (now >= crowded_until_)
            return hw::Crowding::none;
        return now < bulk_until_ ? hw::Crowding::bulk : hw::Crowding::crowded;
    }

private:
    static constexpr Time sample_interval = 1 * firmware::millisecond;
    static constexpr Time crowd_memory = 1000 * firmware::millisecond;
    /// Work without a break for longer than a poller's nap.
    static constexpr Time backlog = 300 * firmware::microsecond;
    static constexpr Time bulk_memory = 5 * firmware::millisecond;

    Time sampled_at_ = 0;
    Time crowded_until_ = 0;
    Time rested_at_ = 0;
    Time bulk_until_ = 0;
    bool was_waiting_ = false;
};

} // namespace nohca::adapter
