// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Failing a send request, and recording why.
#include "firmware/wire/aeth.hpp"
#include "qp.hpp"

namespace nohca::firmware {

using hw::CompletionStatus;
using hw::SendOpcode;

namespace {

/// The status of a request that this adapter itself finds fault with.
CompletionStatus local_status(SendOpcode opcode, Cause cause) {
    switch (cause) {
    case Cause::message_too_long:
    case Cause::bad_atomic_length:
        return CompletionStatus::local_length;
    case Cause::bad_opcode:
    case Cause::wqe_changed:
    case Cause::bad_source_gid:
    case Cause::cannot_segment:
    case Cause::no_reads_allowed:
        return CompletionStatus::local_qp_operation;
    default:
        if (hw::is_local(opcode) && !hw::changes_tags(opcode))
            return CompletionStatus::bind;
        return cause == Cause::bad_wqe ? CompletionStatus::local_qp_operation
                                       : CompletionStatus::local_protection;
    }
}

} // namespace

hw::Incident Requester::failure_of(const SendWqe& wqe, const Request& request,
                                   const hw::Finding& finding) const {
    const hw::SendHeader& header = wqe.header();
    hw::Incident failure = qp_.incident(hw::IncidentKind::request_failed, finding);
    failure.action = hw::action_of(request.opcode);
    failure.status = request.status;
    failure.address = header.address;
    failure.length = request.length;
    failure.psn = request.first_psn;
    if (hw::is_datagram(qp_.type))
        failure.peer_qp = header.remote_qp;
    return failure;
}

void Requester::fail_request(const SendWqe& wqe, Request& request, const WorkError& error) {
    const Cause cause = error.cause;
    request.status = local_status(request.opcode, cause);
    request.cause = cause;
    halted_ = true;

    hw::Finding finding = adapter_.keys.explain(error);
    if (cause == Cause::message_too_long)
        finding.expected = hw::is_datagram(qp_.type) ? adapter_.port.max_datagram() : 0;
    adapter_.journal.record(failure_of(wqe, request, finding));
}

void Requester::offer_to_faults(const SendWqe& wqe, Request& request) {
    using enum hw::FaultKind;
    const Faults::Entry* fault = nullptr;
    for (const hw::FaultKind kind : {fail_late, hw::FaultKind::fail_request, fatal}) {
        if (const Faults::Entry* struck = adapter_.faults.offer(kind, qp_.name(), qp_.type))
            fault = struck;
    }
    if (!fault)
        return;
    request.status = fault->fault.kind == fatal ? CompletionStatus::flushed : fault->fault.status;
    request.cause = Cause::injected;
    halted_ = true;
    adapter_.journal.record(failure_of(wqe, request, fault->finding()));
    if (fault->fault.kind == fail_late)
        late_status_ = std::exchange(request.status, CompletionStatus::success);
}

void Requester::give_up(Turn turn, CompletionStatus status, Cause cause, const Burst* response) {
    Request& request = queue_.oldest();
    request.status = status;
    request.cause = cause;

    hw::Finding finding{cause};
    if (cause == Cause::peer_silent)
        finding.seen = recovery_.has_been_answered() ? 1 : 0;
    if (response && response->operation == Operation::read_response &&
        request.opcode == SendOpcode::read) {
        finding = {.cause = Cause::wrong_mtu,
                   .seen = std::min(response->length, response->mtu),
                   .expected = qp_.mtu()};
    }
    const bool fetched = refetch(turn, queue_.completed(), request).has_value();
    hw::Incident failure = failure_of(turn.scratch.wqe, request, finding);
    if (!fetched)
        failure.address = 0;
    if (!response)
        adapter_.journal.take_reason(failure, distance(request.first_psn, next_psn_));
    adapter_.journal.record(failure);
    turn.budget.spend(cost::incident);
    retire();
}

void Requester::drop(const Burst& response, Counter counter, Cause cause) {
    adapter_.counters.add(counter, response.packets);
    hw::Finding finding{.cause = cause, .seen = raw(response.psn), .expected = raw(unacked_)};
    // While nothing has been acknowledged, no answer can be late.
    if (cause == Cause::stray_answer && response.operation == Operation::acknowledge &&
        !recovery_.has_been_answered()) {
        const bool accepts = aeth::kind_of(response.syndrome) == aeth::Kind::ack;
        finding = {.cause = Cause::first_psn_refused,
                   .seen = raw(unacked_),
                   .expected = raw(response.psn + (accepts ? 1U : 0U))};
    }
    qp_.drop(response, finding);
}

hw::Stall Requester::stall() const {
    if (qp_.sending() && pacer_.holds_back(adapter_.board.now()))
        return hw::Stall::rate_limit;
    if (qp_.receiving() && qp_.congestion.is_in_debt())
        return hw::Stall::congestion;
    if (queue_.idle() || !qp_.sending())
        return hw::Stall::none;
    if (recovery_.waiting_after_rnr())
        return hw::Stall::rnr;
    return window_room() == 0 ? hw::Stall::window : hw::Stall::answer;
}

} // namespace nohca::firmware
