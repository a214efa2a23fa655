// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a QP tells of itself: its incidents, and its summary.
#include "qp.hpp"

namespace nohca::firmware {

using hw::IncidentKind;

hw::Incident Qp::incident(IncidentKind kind, const hw::Finding& finding) const {
    return {.creator = context().creator,
            .qp = name(),
            .peer_qp = attributes_.remote_qp,
            .own_gid = route_.source,
            .peer_gid = route_.destination,
            .kind = kind,
            .action = hw::Action::packet,
            .finding = finding};
}

void Qp::report(const Burst& packet, IncidentKind kind, const hw::Finding& finding,
                hw::CompletionStatus status) const {
    hw::Incident incident = incident_about(packet, kind, finding);
    incident.creator = context().creator;
    incident.qp = name();
    incident.status = status;
    if (incident.peer_qp == hw::QpNum::none)
        incident.peer_qp = attributes_.remote_qp;
    // So that a failure of the request that waited for it finds it.
    if (is_response(packet.operation))
        incident.psn = requester_.unacknowledged();
    adapter_.journal.record(incident);
    adapter_.diversions.notify_sender(*packet.route, incident);
}

void Qp::hear_from_peer(hw::Incident incident, bool local) const {
    const hw::Creator creator = context().creator;
    const bool has_original = local && incident.creator.user == creator.user;
    incident.creator = creator;
    incident.peer_qp = std::exchange(incident.qp, name());
    std::swap(incident.own_gid, incident.peer_gid);
    incident.status = hw::CompletionStatus::success;
    incident.at_peer = 1;
    // A Q_Key is the receiver's secret.
    if (incident.finding.cause == Cause::wrong_qkey)
        incident.finding.expected = 0;
    adapter_.journal.record(incident, has_original);
}

void Qp::report_lost(const Burst& sent, const hw::Finding& finding) const {
    hw::Incident lost = incident_about(sent, IncidentKind::dropped, finding);
    lost.creator = context().creator;
    lost.peer_qp = std::exchange(lost.qp, name());
    std::swap(lost.own_gid, lost.peer_gid);
    lost.outgoing = 1;
    adapter_.journal.record(lost);
}

void Qp::report_flush(u32 requests) const {
    if (requests == 0)
        return;
    hw::Incident flush = incident(IncidentKind::flushed, {Cause::qp_in_error, state()});
    flush.count = requests;
    adapter_.journal.record(flush);
}

void Qp::fail_queue(const hw::Finding& finding) {
    if (state() != hw::QpState::error)
        adapter_.journal.record(incident(IncidentKind::queue_failed, finding));
    fail(hw::EventType::qp_fatal);
}

hw::QpSummary Qp::summary() const {
    const Recovery& recovery = requester_.recovery();
    const Srq* shared = srq_.get();
    const auto summary_of = [](const Cq* cq) { return cq ? cq->summary() : hw::CqSummary{}; };
    return {.qp = name(),
            .remote_qp = attributes_.remote_qp,
            .creator = context().creator,
            .peer_gid = route_.destination,
            .sent_bytes = tally.sent_bytes,
            .received_bytes = tally.received_bytes,
            .sent_messages = requester_.queue().completed(),
            .retransmitted_packets = tally.retransmitted_packets,
            .rnr_naks_received = tally.rnr_naks_received,
            .rnr_naks_sent = tally.rnr_naks_sent,
            .outstanding = requester_.queue().outstanding(),
            .type = type,
            .state = state(),
            .path_mtu = attributes_.path_mtu,
            .stall = paging.is_waiting() ? hw::Stall::page_fault
                     : stalled()         ? hw::Stall::wire
                                         : requester_.stall(),
            .send_cq = summary_of(send_cq_.get()),
            .receive_cq = summary_of(receive_cq_.get()),
            .srq = shared ? hw::SrqNum{shared->number} : hw::SrqNum::none,
            .receives = (shared ? shared->queue() : responder_.queue()).peek_waiting(),
            .timeout_ns =
                attributes_.timeout == 0 ? 0 : Recovery::nominal_timeout(attributes_.timeout),
            .retry_count = attributes_.retry_count,
            .retries_used = std::min(recovery.retries_used(), attributes_.retry_count),
            .rnr_retry = attributes_.rnr_retry,
            .rnr_retries_used = std::min(recovery.rnr_retries_used(), attributes_.rnr_retry),
            .transmitted_bytes = tally.transmitted_bytes};
}

} // namespace nohca::firmware
