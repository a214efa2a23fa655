// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the commands print with --json. Each call prints one line.
#pragma once

#include "scenario/scenario.hpp"
#include "snapshot.hpp"

namespace nohca::cli {

void print_json(const Snapshot& snapshot);
void print_json(const std::vector<Found<hw::Fault>>& faults);
void print_json(const Found<hw::Incident>& record);
void print_json(const Scenario& scenario);

} // namespace nohca::cli
