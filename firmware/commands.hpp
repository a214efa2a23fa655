// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Running mailbox commands.
#pragma once

#include <nohca/hw/mailbox.hpp>

namespace nohca::firmware {

struct Adapter;

/// Fills in the payload, status and detail of an answer that starts zeroed.
void execute(Adapter& adapter, const hw::Request& request, hw::Answer& answer);

} // namespace nohca::firmware
