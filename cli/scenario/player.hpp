// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Committing a scenario's faults at their times, on the adapters of one machine or server.
#pragma once

#include <map>

#include "cli/adapters.hpp"
#include "cli/companion.hpp"
#include "scenario.hpp"

namespace nohca::cli {

class Player final : public Companion {
public:
    /// Refuses a scenario that asks for what is not there.
    Player(Scenario scenario, Selection selection, bool aloud = false);

    u64 run(u64 now) override;
    /// Clears the faults that were to end.
    void finish() override;

private:
    static std::vector<Adapter> targets_of(const Event& event, const Site& site);
    void begin(size_t event);
    void end(size_t event);

    Scenario scenario_;
    Selection selection_;
    bool aloud_;
    std::vector<Scenario::Step> steps_ = scenario_.steps();
    size_t next_ = 0;
    std::multimap<size_t, Found<u32>> set_; ///< the ids of faults that are to end, by event
};

} // namespace nohca::cli
