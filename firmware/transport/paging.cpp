// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reporting a page fault, and taking the host's answer.
#include "qp.hpp"

namespace nohca::firmware {

bool Paging::waits_for(WorkError& error, const Pieces& mapped, u32 ahead) {
    if (error.cause != Cause::page_absent)
        return false;
    const hw::PageFault& missing = mapped.missing;
    const bool has_failed = failed_.length != 0 && failed_.key == missing.key.get() &&
                            failed_.offset == missing.offset && failed_.writes == missing.writes;
    if (has_failed || qp_.type == hw::QpType::ethernet) {
        failed_ = {};
        error.cause = Cause::page_unavailable;
        return false;
    }
    if (is_waiting())
        return true;

    fault_ = missing;
    fault_.ahead = ahead;
    adapter_.counters.add(Counter::page_faults);
    Faults::Entry* slow = adapter_.faults.find(hw::FaultKind::slow_paging, qp_.name(), qp_.type);
    report_at_ =
        adapter_.board.now() + (slow && slow->strikes() ? slow->fault.amount.get() : 0) + 1;
    if (holds_report())
        qp_.note_chores();
    return true;
}

bool Paging::holds_report() {
    if (!is_waiting() || report_at_ == 0)
        return false;
    if (const Time now = adapter_.board.now(); report_at_ > now + 1) {
        adapter_.run_list.wake_at(qp_, report_at_, now);
        return true;
    }
    report_at_ = 0;
    qp_.raise(hw::EventType::page_fault);
    return false;
}

void Paging::resume(const hw::ResumeQp& command) {
    fault_ = {};
    if (command.failed == 0)
        return;
    failed_ = command.fault;
    adapter_.counters.add(Counter::failed_page_faults);
}

} // namespace nohca::firmware
