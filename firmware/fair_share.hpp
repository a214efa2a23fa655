// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How much a loop may send before it lets others have their turn.
#pragma once

#include "burst.hpp"
#include "counters.hpp"

namespace nohca::firmware {

/// Counts from its construction.
class FairShare {
public:
    explicit FairShare(const Counters& counters)
        : counters_(counters), enough_(counters[Counter::tx_bytes] + fair_burst_bytes) {}

    bool used_up() const { return counters_[Counter::tx_bytes] >= enough_; }

private:
    const Counters& counters_;
    u64 enough_;
};

} // namespace nohca::firmware
