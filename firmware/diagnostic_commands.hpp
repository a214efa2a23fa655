// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One function for each diagnostic command.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "base/heap.hpp"

namespace nohca::firmware {

struct Adapter;

CommandResult<> run(Adapter& adapter, const hw::SetCreator& command);
CommandResult<hw::Incident> run(Adapter& adapter, const hw::QueryIncident& command);
CommandResult<> run(Adapter& adapter, const hw::ReportIncident& command);
CommandResult<hw::QpSummary> run(Adapter& adapter, const hw::ListQp& command);
CommandResult<le32> run(Adapter& adapter, const hw::SetFault& command, Heap heap);
CommandResult<> run(Adapter& adapter, const hw::ClearFault& command);
CommandResult<hw::Fault> run(Adapter& adapter, const hw::QueryFault& command);
CommandResult<> run(Adapter& adapter, const hw::SetLinkRate& command, Heap heap);

} // namespace nohca::firmware
