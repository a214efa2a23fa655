// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Devices and link rates as people state them.
#pragma once

#include "command_line.hpp"
#include "process/common/topology.hpp"

namespace nohca::cli {

// These throw std::invalid_argument.

hw::LinkRate parse_link_rate(const std::string& speed, const Typed& width, bool enforced);
/// One text for each device, such as "name=mlx5_0,numa=1,pci=3b:00.0,speed=100G,width=4,enforce".
process::Topology parse_topology(const std::vector<std::string>& devices);

/// The texts of all devices in one, and back.
std::string topology_text(const process::Topology& topology);
process::Topology parse_topology_text(const std::string& text);

} // namespace nohca::cli
