// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The diagnostic commands.
#include "diagnostic_commands.hpp"

#include "adapter.hpp"

namespace nohca::firmware {

namespace {

void follow_faults(Adapter& adapter) {
    adapter.set_link(
        {adapter.port.link().plugged, adapter.faults.has_struck(hw::FaultKind::link_down)});
}

} // namespace

CommandResult<> run(Adapter& adapter, const hw::SetCreator& command) {
    NOHCA_TRY(adapter.contexts.named(command.creator.context))->creator = command.creator;
    return {};
}

CommandResult<hw::Incident> run(Adapter& adapter, const hw::QueryIncident& command) {
    adapter.cm_watch.record_overdue(adapter.board.now());
    return adapter.journal.next(command);
}

CommandResult<> run(Adapter& adapter, const hw::ReportIncident& command) {
    hw::Incident incident = command.incident;
    incident.creator = NOHCA_TRY(adapter.contexts.named(incident.creator.context))->creator;
    incident.kind = hw::IncidentKind::verb_refused;
    incident.count = 1;
    incident.at_peer = incident.outgoing = incident.unreliable = 0;
    adapter.journal.record(incident);
    return {};
}

CommandResult<hw::QpSummary> run(Adapter& adapter, const hw::ListQp& command) {
    u32 place = command.next;
    while (const Qp* qp = adapter.qps.next_from(place)) {
        if (!may_see(command.viewer, qp->context().creator))
            continue;
        hw::QpSummary summary = qp->summary();
        summary.next = place;
        return summary;
    }
    return hw::QpSummary{};
}

CommandResult<le32> run(Adapter& adapter, const hw::SetFault& command, Heap heap) {
    NOHCA_TRY(Faults::check(command.fault));
    if (command.fault.process != 0)
        return refuse(hw::Status::unsupported, hw::Detail::attribute);
    if (hw::strikes_packets(command.fault.kind))
        NOHCA_TRY(adapter.packet_faults.prepare(heap));
    const u32 id = NOHCA_TRY(adapter.faults.add(command.fault));
    follow_faults(adapter);
    return id;
}

CommandResult<> run(Adapter& adapter, const hw::ClearFault& command) {
    NOHCA_TRY(adapter.faults.clear(command.id));
    adapter.late_write.finish();
    follow_faults(adapter);
    return {};
}

CommandResult<hw::Fault> run(Adapter& adapter, const hw::QueryFault& command) {
    return adapter.faults.next(command.after);
}

CommandResult<> run(Adapter& adapter, const hw::SetLinkRate& command, Heap heap) {
    if (!command.rate.is_valid())
        return bad_argument(hw::Detail::attribute);
    NOHCA_TRY(adapter.set_rate(command.rate, heap));
    adapter.events.raise(adapter.port_event, hw::EventType::port_changed);
    return {};
}

} // namespace nohca::firmware
