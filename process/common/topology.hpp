// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The devices that a fabric is to have, as its first command states them.
#pragma once

#include <span>
#include <string_view>

#include <nohca/hw/link_rate.hpp>

namespace nohca::process {

inline constexpr u32 max_devices = 16;

struct DeviceSpec {
    std::string_view name() const { return {letters.begin(), std::ranges::find(letters, '\0')}; }

    std::array<char, 32> letters;
    int numa_node = -1;
    u32 pci_bus; ///< or 0 for a device that is on none
    hw::LinkRate rate = hw::default_link_rate;
};

struct Topology {
    std::span<const DeviceSpec> devices() const { return std::span(specs).first(count); }
    bool operator==(const Topology& other) const {
        return std::ranges::equal(std::as_bytes(devices()), std::as_bytes(other.devices()));
    }

    u32 count; ///< 0: whatever the fabric has, or else one nohca0
    std::array<DeviceSpec, max_devices> specs;
};

} // namespace nohca::process
