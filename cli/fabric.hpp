// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Preparing a fabric for a command, and becoming that command.
#pragma once

#include <string>
#include <vector>

#include <nohca/hw/faults.hpp>

#include "command_line.hpp"

namespace nohca::cli {

struct Run {
    std::vector<std::string> command;
    std::vector<hw::Fault> faults;
    bool checks = false;
    std::vector<std::string> devices; ///< for parse_topology
};

/// The fabric has a hub for as long as this process lives, and its children will be on it.
void enter_fabric(const std::string& fabric, const Run& run, const Typed& capture = {});
/// With the exit status of a shell, if the command cannot be run.
[[noreturn]] void become(const std::vector<std::string>& command);

} // namespace nohca::cli
