// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One seeded scenario: random hosts, connections and traffic, in random weather.
#pragma once

#include <nohca/hw/counters.hpp>

namespace nohca::sim {

using Counters = std::array<u64, hw::counter_count>;

/// Complains of whatever goes wrong. Returns the sums of the adapters' counters.
Counters run_scenario(u64 seed);

} // namespace nohca::sim
