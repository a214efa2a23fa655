// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Paths, and small files.
#pragma once

#include <string>
#include <vector>

#include "descriptor.hpp"

namespace nohca::os {

/// Without `.` and `..`. An empty path stays empty.
std::string absolute(const std::string& path);

/// The paths that match a shell pattern, in order.
std::vector<std::string> matching(const std::string& pattern);

// A file that cannot be read counts as empty, which suits /proc and /sys.
std::vector<std::string> lines_of(const std::string& path);
std::string first_line(const std::string& path);

/// Up to the end of the file. Throws, with `name`, if that fails or takes more than `most` bytes.
std::string read_to_end(const Descriptor& file, const std::string& name, size_t most);

} // namespace nohca::os
