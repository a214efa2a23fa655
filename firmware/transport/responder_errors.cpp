// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Refusing or dropping a request, and recording why.
#include "qp.hpp"

namespace nohca::firmware {

using hw::CompletionStatus;

namespace {

Flags<Access> right_for(Operation operation) {
    if (operation == Operation::compare_swap || operation == Operation::fetch_add)
        return Access::remote_atomic;
    if (operation == Operation::flush)
        return Access::flush;
    return operation == Operation::read_request ? Access::remote_read : Access::remote_write;
}

} // namespace

std::unexpected<Responder::RequestError> Responder::not_mapped(Turn turn, Nak otherwise,
                                                               WorkError error, u32 ahead) {
    const bool waits = qp_.paging.waits_for(error, turn.scratch.inbound, ahead);
    return fail(RequestError{waits ? Nak::not_ready : otherwise, error});
}

hw::Finding Responder::explain(const Burst& request, const RequestError& error) const {
    hw::Finding finding = adapter_.keys.explain(error);
    switch (error.cause) {
    case Cause::receive_too_short:
        // A sender on this machine tells the whole length; a wire only what has come so far.
        finding.length =
            std::max(request.total_length, (message_ ? message_->received : 0) + request.length) +
            (request.service == Service::ud ? hw::grh_size : 0);
        for (const hw::Sge& sge : receive_.sges())
            finding.size = finding.size + sge.length;
        finding.seen = request.service == Service::ud ? hw::grh_size : 0;
        break;
    case Cause::bad_packet_length:
        if (const u32 bytes = std::min(request.length, request.mtu);
            bytes > qp_.mtu() || (bytes < qp_.mtu() && (request.packets > 1 || !request.last())))
            finding = {.cause = Cause::wrong_mtu, .seen = bytes, .expected = qp_.mtu()};
        break;
    case Cause::qp_lacks_access:
        finding.needed = right_for(request.operation);
        finding.granted = qp_.attributes().access;
        break;
    case Cause::wrong_srq:
        finding.seen = raw(request.srq);
        break;
    case Cause::too_many_reads:
        finding.expected = qp_.attributes().max_reads_in;
        break;
    case Cause::injected:
        finding.expected = raw(hw::FaultKind::rnr);
        break;
    default:
        break;
    }
    return finding;
}

/// Records the refusal, and completes the receive that the request was using. False if there is
/// none.
bool Responder::abandon(const Burst& request, const RequestError& error) {
    CompletionStatus status = CompletionStatus::local_protection;
    if (!receive_.held)
        status = CompletionStatus::success;
    else if (error.cause == Cause::receive_too_short)
        status = CompletionStatus::local_length;
    else if (error.cause == Cause::bad_wqe)
        status = CompletionStatus::local_qp_operation;
    else if (error.nak == Nak::access)
        status = CompletionStatus::local_access;
    else if (error.nak == Nak::invalid)
        status = CompletionStatus::remote_invalid_request;
    qp_.report(request, hw::IncidentKind::request_refused, explain(request, error), status);
    if (!receive_.held)
        return false;
    complete({.opcode = hw::CompletionOpcode::receive, .status = status, .cause = error.cause}, {},
             false);
    return true;
}

void Responder::refuse(const Burst& request, const RequestError& error) {
    if (error.nak == Nak::not_ready) {
        adapter_.counters.add(Counter::tx_rnr_naks);
        ++qp_.tally.rnr_naks_sent;
        qp_.drop(request, explain(request, error));
        replies.acknowledge(aeth::rnr_nak(qp_.attributes().min_rnr_timer), expected_, msn_);
        strayed_ = 0;
        not_ready_ = true;
        return;
    }

    struct Answer {
        aeth::Nak nak;
        hw::EventType event;
    };
    const Answer answer = error.nak == Nak::invalid
                              ? Answer{aeth::Nak::invalid_request, hw::EventType::qp_request_error}
                          : error.nak == Nak::access
                              ? Answer{aeth::Nak::remote_access, hw::EventType::qp_access_error}
                              : Answer{aeth::Nak::remote_operation, hw::EventType::qp_fatal};
    replies.acknowledge(aeth::nak(answer.nak), expected_, msn_);
    // The owner learns of it once: by the receive that failed, or else by an event.
    qp_.fail_request(abandon(request, error) ? std::nullopt : std::optional(answer.event));
}

void Responder::discard(const Burst& request, const RequestError& error, bool fatal) {
    if (fatal)
        qp_.fail(abandon(request, error) ? std::nullopt : std::optional(hw::EventType::qp_fatal));
    else
        qp_.drop(request, explain(request, error));
}

void Responder::drop_for_psn(const Burst& request, Counter counter) {
    adapter_.counters.add(counter, request.packets);
    hw::Finding finding{.cause = counter == Counter::rx_duplicates ? Cause::duplicate
                                                                   : Cause::out_of_sequence,
                        .seen = raw(request.psn),
                        .expected = raw(expected_)};
    const hw::QpNum peer = qp_.attributes().remote_qp;
    if (const hw::QpNum sender = request.route->sender; sender != hw::QpNum::none && sender != peer)
        finding = {.cause = Cause::wrong_peer_qp, .seen = raw(sender), .expected = raw(peer)};
    else if (not_ready_)
        return; // it merely follows a message that found no receive
    else if (msn_ == 0 && !message_ && finding.cause == Cause::duplicate)
        finding.cause = Cause::wrong_first_psn; // a loss could only have put it ahead
    qp_.drop(request, finding);
}

} // namespace nohca::firmware
