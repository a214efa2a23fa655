// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Paths, and small files.
#include "file.hpp"

#include <array>
#include <filesystem>
#include <fstream>

#include <glob.h>

namespace nohca::os {

std::string absolute(const std::string& path) {
    return path.empty() ? path : std::filesystem::absolute(path).lexically_normal().string();
}

std::vector<std::string> matching(const std::string& pattern) {
    glob_t found{};
    glob(pattern.c_str(), 0, nullptr, &found);
    std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return paths;
}

std::vector<std::string> lines_of(const std::string& path) {
    std::vector<std::string> lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
        lines.push_back(line);
    return lines;
}

std::string first_line(const std::string& path) {
    std::string line;
    std::getline(std::ifstream(path), line);
    return line;
}

std::string read_to_end(const Descriptor& file, const std::string& name, size_t most) {
    std::string text;
    std::array<char, 4096> block;
    while (const int count = check(read(file.get(), block.data(), block.size()), name)) {
        text.append(block.data(), count);
        if (text.size() > most)
            throw std::runtime_error(name + " has more than " + std::to_string(most) + " bytes");
    }
    return text;
}

} // namespace nohca::os
