// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One function for each diagnostic command.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "memory.hpp"

namespace nohca::firmware {

struct Adapter;

Outcome<> run(Adapter& adapter, const hw::SetCreator& command);
Outcome<hw::Incident> run(Adapter& adapter, const hw::QueryIncident& command);
Outcome<> run(Adapter& adapter, const hw::ReportIncident& command);
Outcome<hw::QpSummary> run(Adapter& adapter, const hw::ListQp& command);
Outcome<le32> run(Adapter& adapter, const hw::SetFault& command);
Outcome<> run(Adapter& adapter, const hw::ClearFault& command);
Outcome<hw::Fault> run(Adapter& adapter, const hw::QueryFault& command);

} // namespace nohca::firmware
