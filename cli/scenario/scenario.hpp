// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A scenario: faults over time, as a file gives them.
#pragma once

#include <nohca/hw/faults.hpp>

#include "cli/command_line.hpp"

namespace nohca::cli {

/// One time that a line strikes.
struct Event {
    u32 line;
    u64 at;                   ///< nanoseconds from the start
    std::optional<u64> until; ///< without it, for good
    // What it is aimed at. Without one of these, at all.
    std::optional<u32> guest;
    std::optional<u32> rail;
    Typed adapter;
    std::optional<hw::Fault> fault; ///< without one, the guest crashes
};

struct Scenario {
    /// An event's beginning or end.
    struct Step {
        u64 at;
        size_t event;
        bool begins;
    };

    /// Throws std::invalid_argument, with the file's name and that line.
    [[noreturn]] void refuse(u32 line, const std::string& complaint) const;
    /// In their order. At one time, ends come first.
    std::vector<Step> steps() const;

    std::string file;
    std::vector<Event> events;
};

/// The same file gives the same events.
Scenario read_scenario(const std::string& file);

} // namespace nohca::cli
