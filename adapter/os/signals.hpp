// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sets of signals.
#pragma once

#include <csignal>
#include <initializer_list>

namespace nohca::os {

inline sigset_t signal_set(std::initializer_list<int> signals) {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals)
        sigaddset(&set, signal);
    return set;
}

} // namespace nohca::os
