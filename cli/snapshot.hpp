// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// All that `nohca status` and `nohca top` show, read at one time.
#pragma once

#include <nohca/hw/counters.hpp>

#include "adapters.hpp"

namespace nohca::cli {

struct AdapterSnapshot {
    u64 counter(hw::Counter which) const { return counters[raw(which)]; }

    std::string name;
    u32 number;
    std::string mac;
    std::string state;
    bool mac_is_duplicate;
    bool answers; ///< without that, the rest is empty
    bool link_up;
    hw::LinkRate rate;
    std::array<u64, hw::counter_count> counters;
    std::vector<hw::Fault> faults;
    std::vector<hw::QpSummary> qps;
};

struct Snapshot {
    explicit Snapshot(const Selection& selection);

    bool is_of_server;
    u64 time; ///< nanoseconds, monotonic
    std::vector<AdapterSnapshot> adapters;
    std::vector<control::UplinkEntry> uplinks;
    control::CaptureState capture;
};

/// A total that has shrunk belongs to something that was reset.
constexpr u64 growth(u64 before, u64 now) {
    return now - (before <= now ? before : 0);
}

struct UplinkCounter {
    const char* name;
    u64 fabric::StagedPort::Counters::* member;
};

inline constexpr auto uplink_counters = [] {
    using Counters = fabric::StagedPort::Counters;
    return std::to_array<UplinkCounter>({
        {"frames_in", &Counters::frames_in},
        {"frames_out", &Counters::frames_out},
        {"stalls_full", &Counters::stalls_full},
        {"stalls_reserve", &Counters::stalls_reserve},
        {"stalls_turn", &Counters::stalls_turn},
        {"stalls_incoming", &Counters::stalls_incoming},
        {"dropped_stuck", &Counters::dropped_stuck},
        {"dropped_flood", &Counters::dropped_flood},
        {"dropped_size", &Counters::dropped_size},
        {"ecn_marked", &Counters::ecn_marked},
    });
}();

} // namespace nohca::cli
