// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Where a fabric is, and how its hub comes to run.
#pragma once

#include <string>

#include <sys/types.h>

#include "process/common/topology.hpp"

namespace nohca::process {

/// The one on which a user's commands meet.
std::string default_fabric();

// These throw an exception that says what is wrong.

/// Refuses a directory that is not the user's own. It need not exist.
void require_private(const std::string& fabric);

/// Makes the fabric's hub stay for as long as a process. False if no hub is there.
bool hold_hub(const std::string& fabric, pid_t holder, const Topology& topology);

/// The same, but if no hub is there, a child of this process becomes it, and this process ends.
void hold_or_become_hub(const std::string& fabric, pid_t holder, const Topology& topology);

} // namespace nohca::process
