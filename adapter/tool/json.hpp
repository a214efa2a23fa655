// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the commands print with --json. Each call prints one line.
#pragma once

#include "snapshot.hpp"

namespace nohca::tool {

void print_json(const Snapshot& snapshot);
void print_json(const std::vector<Found<hw::Fault>>& faults);
void print_json(const Found<hw::Incident>& record);

/// The argument of QEMU's -device. Throws std::invalid_argument for a path that JSON cannot hold.
std::string device_json(const std::string& id, const std::string& socket);

} // namespace nohca::tool
