// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Verified verbs traffic that goes on until the device is lost.
#pragma once

#include <functional>

#include "rig.hpp"

namespace checks {

/// Calls `running` once traffic is under way, and `lost` once the device has failed cleanly. It
/// holds on to all that it has until `lost` returns, by when nothing may have written to its
/// memory.
void endure(const Rig& rig, u64 pause, const std::function<void()>& running,
            const std::function<void()>& lost);

} // namespace checks
