// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How many threads want the machine's cores.
#pragma once

#include <cstdio>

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
        long runnable = 0;
        return pread(file_.get(), text.data(), text.size() - 1, 0) > 0 &&
               std::sscanf(text.data(), "%*s %*s %*s %ld", &runnable) == 1 && runnable > cores_;
    }

private:
    Descriptor file_{open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    long cores_ = sysconf(_SC_NPROCESSORS_ONLN);
};

} // namespace nohca::os
