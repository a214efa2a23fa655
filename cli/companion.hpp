// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Work that goes on by the clock beside a command: playing a scenario, and recording a report.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <nohca/base/types.hpp>

namespace nohca::cli {

/// Times are nanoseconds since the start.
class Companion : Pinned {
public:
    static constexpr u64 done = ~u64{0};

    virtual ~Companion() = default;
    /// Returns when it is to run next.
    virtual u64 run(u64 now) = 0;
    virtual void finish() = 0;
};

/// Until it is done, the time is up, or SIGINT, SIGTERM or SIGHUP comes.
void run_alone(Companion& companion, u64 limit = Companion::done);
/// Until the command ends. Those signals pass through to it. Returns its status, as a shell has it.
int accompany(const std::vector<std::string>& command, std::span<Companion* const> companions);

int shell_status(int wait_status);

} // namespace nohca::cli
