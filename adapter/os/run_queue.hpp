// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How many threads want the machine's cores.
#pragma once

#include <array>
#include <cstdlib>
#include <string_view>

#include <fcntl.h>

#include <nohca/base/types.hpp>

#include "descriptor.hpp"

namespace nohca::os {

/// To be made before the sandbox is entered. Any thread may ask it.
class RunQueue {
public:
    /// Whether a thread is waiting for a core at this instant. False where /proc does not say.
    bool is_waiting() const {
        std::array<char, 128> text{};
        if (pread(file_.get(), text.data(), text.size() - 1, 0) <= 0)
            return false;
        // "0.20 0.18 0.12 1/80 11206", where 1 of 80 threads is runnable.
        const std::string_view line(text.data());
        return std::strtol(&text[line.rfind(' ', line.find('/')) + 1], nullptr, 10) > cores_;
    }

private:
    Descriptor file_{open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    long cores_ = sysconf(_SC_NPROCESSORS_ONLN);
};

} // namespace nohca::os
