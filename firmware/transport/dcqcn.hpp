// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// DCQCN's reaction point: the rate at which a QP sends while its peer reports congestion.
//
// As in the paper by Zhu and others (SIGCOMM 2015), a CNP cuts the rate by alpha / 2, and each
// period without one takes it half of the way back to a target, which then grows. A card's periods
// are microseconds long. Here queues are milliseconds long, and so are the periods.
#pragma once

#include "pacer.hpp"

namespace nohca::firmware {

class Dcqcn {
public:
    /// From a CNP on, until the rate is the link's again.
    bool is_on() const { return pacer.is_on(); }

    void hear_cnp(u32 link_mbps, Time now);
    /// Ends the periods that have passed, which may turn it off.
    void catch_up(Time now);

    Pacer pacer;

private:
    Time period() const;
    void increase();

    Time cut_at_ = 0;
    Time period_end_ = 0;
    u32 link_rate_ = 0; ///< kbit/s, as all rates here
    u32 target_ = 0;
    u32 alpha_ = 0;
    u32 quiet_periods_ = 0; ///< since the last cut
};

} // namespace nohca::firmware
