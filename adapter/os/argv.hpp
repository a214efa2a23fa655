// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A command line as exec and posix_spawn take it.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace nohca::os {

/// It points into `words`, and ends with a null pointer.
inline std::vector<char*> argv_of(const std::vector<std::string>& words) {
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(),
                           [](const std::string& word) { return const_cast<char*>(word.c_str()); });
    return argv;
}

} // namespace nohca::os
