// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Faults in the words of `nohca fault set`, both ways.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "command_line.hpp"

namespace nohca::cli {

struct FaultArguments {
    void describe(Command command);

    std::string kind;
    Typed value;
    Typed qp;
    Typed process;
    Typed peer;
    Typed direction;
    Typed odds;
    Typed hold;
    Typed status;
    Typed seed;
};

hw::Fault parse_fault(const FaultArguments& arguments, u64 default_seed = 1);
/// The same for all of them in one text.
hw::Fault parse_fault_line(const std::string& line, u64 default_seed = 1);
/// The arguments that would set it again.
std::string fault_text(const hw::Fault& fault);
/// The same, with its id and its hits.
std::string fault_line(const hw::Fault& fault);

bool has_seed(hw::FaultKind kind);
hw::QpNum parse_qp(const std::string& text);

} // namespace nohca::cli
