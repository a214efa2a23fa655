// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Runs another program to its end.
#pragma once

#include <string>
#include <vector>

namespace nohca::cli {

struct Finished {
    bool succeeded;
    std::string output;
    std::string errors;
};

/// Looks for it in PATH, and uses no shell. Throws std::system_error if it cannot be started.
Finished run_program(const std::vector<std::string>& words);

} // namespace nohca::cli
