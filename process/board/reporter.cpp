// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Asking the process's own firmware, and passing the answers on.
#include "reporter.hpp"

namespace nohca::process {

/// A refusal gives zeroes, which end each list.
template <hw::Command Command>
hw::ReplyTo<Command> Reporter::ask(const Command& command) {
    hw::Request request{.opcode = hw::opcode_of<Command>};
    store_to(request.payload.data(), command);
    return load_from<hw::ReplyTo<Command>>(device_.diagnose(request).payload.data());
}

void Reporter::report_incidents(u64 after) {
    failures_ = device_.failures();
    for (hw::Incident incident{.sequence = after};
         (incident = ask(hw::QueryIncident{.viewer = hw::overseer, .after = incident.sequence}))
             .kind != hw::IncidentKind::none;) {
        report(Word::incident, bytes_of(incident));
        reported_ = incident.sequence;
    }
}

void Reporter::report_all(u32 serial) {
    std::array<u64, hw::counter_count> counters{};
    for (u32 index = 0; index < counters.size(); ++index)
        counters[index] = device_.counter(static_cast<hw::Counter>(index));
    report(Word::report, bytes_of(counters));
    report_incidents(0);
    // Once the adapter has failed, the driver frees the rings that a summary would read.
    for (hw::QpSummary qp{};
         device_.state() == hw::DeviceState::running &&
         (qp = ask(hw::ListQp{.viewer = hw::overseer, .next = qp.next})).qp != hw::QpNum::none;)
        report(Word::qp, bytes_of(qp));
    for (const auto& [shared_id, own_id] : fault_ids_) {
        hw::Fault fault = ask(hw::QueryFault{.after = own_id - 1});
        fault.id = shared_id;
        report(Word::fault, bytes_of(fault));
    }
    hub_.send(Mail::Wait::yes, {Word::reported, serial});
}

void Reporter::take_up_faults() {
    if (device_.state() == hw::DeviceState::reset)
        return;
    if (const u64 rate = card_.rate_bits; std::exchange(rate_bits_, rate) != rate)
        ask(hw::SetLinkRate{std::bit_cast<hw::LinkRate>(rate)});
    const auto wanted = card_.faults;
    std::erase_if(fault_ids_, [&](const std::pair<const u32, u32>& ids) {
        const bool cleared = std::ranges::none_of(
            wanted, [&](const hw::Fault& each) { return each.id == ids.first; });
        if (cleared)
            ask(hw::ClearFault{.id = ids.second});
        return cleared;
    });
    for (hw::Fault fault : wanted) {
        const u32 process = std::exchange(fault.process, u16{0});
        if (fault.kind == hw::FaultKind::none || fault_ids_.contains(fault.id) ||
            (process != 0 && Slot{process} != slot_))
            continue;
        if (const u32 own_id = ask(hw::SetFault{.fault = fault}); own_id != 0)
            fault_ids_[fault.id] = own_id;
    }
}

} // namespace nohca::process
