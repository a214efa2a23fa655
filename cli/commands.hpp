// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The commands of the nohca program. Each has a file, with its arguments and what it does.
//
// A command throws std::invalid_argument for a wrong argument, before it changes anything.
#pragma once

#include "command_line.hpp"

namespace nohca::cli {

void describe_run(Command program);
void describe_serve(Command program);

// Looking into adapters.
void describe_why(Command program);
void describe_status(Command program);
void describe_top(Command program);
void describe_report(Command program);

// Changing adapters.
void describe_fault(Command program);
void describe_scenario(Command program);
void describe_link(Command program);

// Changing a running server.
void describe_capture(Command program);
void describe_add(Command program);
void describe_remove(Command program);

// Setting machines up.
void describe_qemu_args(Command program);
void describe_replug(Command program);
void describe_doctor(Command program);

} // namespace nohca::cli
