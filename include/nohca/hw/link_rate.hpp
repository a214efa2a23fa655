// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The rate of a port's link, which verbs states as a number of lanes and the speed of each.
#pragma once

#include <algorithm>
#include <array>

#include <nohca/hw/names.hpp>

namespace nohca::hw {

struct LaneSpeed {
    u32 mbps;
    u8 code; ///< as active_speed has it
    const char* name;
};

inline constexpr auto lane_speeds = std::to_array<LaneSpeed>({{2'500, 1, "SDR"},
                                                              {5'000, 2, "DDR"},
                                                              {10'000, 4, "QDR"},
                                                              {14'000, 16, "FDR"},
                                                              {25'000, 32, "EDR"},
                                                              {50'000, 64, "HDR"},
                                                              {100'000, 128, "NDR"}});

/// Bit i of active_width stands for entry i.
inline constexpr std::array<u8, 5> link_widths{1, 4, 8, 12, 2};

struct LinkRate {
    /// These two give null and 0 for a rate that verbs cannot state.
    constexpr const LaneSpeed* lane_speed() const {
        const auto* found = std::ranges::find_if(
            lane_speeds, [this](const LaneSpeed& each) { return each.mbps * lanes == mbps; });
        return found == lane_speeds.end() ? nullptr : found;
    }
    constexpr u8 width_code() const {
        const auto* found = std::ranges::find(link_widths, lanes);
        return found == link_widths.end() ? 0 : static_cast<u8>(1 << (found - link_widths.begin()));
    }
    constexpr bool is_valid() const { return lane_speed() && width_code() != 0 && enforced <= 1; }

    le32 mbps;
    u8 lanes;
    u8 enforced; ///< 1: RoCE packets go no faster, either way
    le16 reserved;
};

inline constexpr LinkRate default_link_rate{.mbps = 200'000, .lanes = 4};

} // namespace nohca::hw
