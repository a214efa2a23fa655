// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The diagnostic commands: reading incidents, listing QPs, setting faults and the link's rate.
//
// A list is read one item at a time. Each command names where the last one ended.
#pragma once

#include <nohca/hw/commands.hpp>
#include <nohca/hw/completion.hpp>
#include <nohca/hw/faults.hpp>
#include <nohca/hw/incidents.hpp>

namespace nohca::hw {

/// Who asks. A driver fills it in for a process, whatever the process has put there.
struct Viewer {
    le32 user;
    le32 privileged; ///< 1: sees what belongs to others too
};

inline constexpr Viewer overseer{.user = no_user, .privileged = 1};

struct SetCreator {
    using Traits = CommandTraits<Opcode::set_creator>;
    Creator creator;
};

/// Gives the first incident with a later sequence number, or one of kind `none`.
struct QueryIncident {
    using Traits = CommandTraits<Opcode::query_incident, Incident>;
    Viewer viewer;
    le64 after;
    Le<ContextNum> context; ///< only this one's; with `kernel`, any. A driver turns all other
                            ///< values into the caller's own
    le32 reserved;
};

/// Records a refused verb, on behalf of `incident.creator.context`.
struct ReportIncident {
    using Traits = CommandTraits<Opcode::report_incident>;
    Incident incident;
};

/// Why a QP is not sending more.
enum class Stall : u8 { none, answer, window, wire, rnr, page_fault, rate_limit, congestion };

struct CqSummary {
    Le<CqNum> cq; ///< or `none`
    le32 unpolled;
    ArmKind armed;
    std::array<u8, 7> reserved;
};

struct QpSummary {
    /// Whether the QP sends again, so that the timeout and the retries count.
    constexpr bool retries() const { return type == QpType::rc || type == QpType::xrc_send; }

    le32 next;    ///< where to go on
    Le<QpNum> qp; ///< `none` after the last
    Le<QpNum> remote_qp;
    Creator creator;
    Gid peer_gid;
    le64 sent_bytes; ///< of completed requests, read data included
    le64 received_bytes;
    le32 sent_messages; ///< this and the rest wrap
    le32 retransmitted_packets;
    le32 rnr_naks_received;
    le32 rnr_naks_sent;
    le32 outstanding; ///< send requests that have begun and not completed
    QpType type;
    QpState state;
    Mtu path_mtu;
    Stall stall;
    CqSummary send_cq;
    CqSummary receive_cq;
    Le<SrqNum> srq;
    le32 receives;   ///< posted and unused, on the SRQ if there is one
    le64 timeout_ns; ///< 0 for none
    u8 retry_count;
    u8 retries_used; ///< since the peer last answered
    u8 rnr_retry;
    u8 rnr_retries_used;
    le32 reserved;
    le64 transmitted_bytes; ///< the payload of its packets, that of read responses too
};

struct ListQp {
    using Traits = CommandTraits<Opcode::list_qp, QpSummary>;
    Viewer viewer;
    le32 next; ///< 0 at first
    le32 reserved;
};

// Faults last until they are cleared, or the device is reset. A driver lets only privileged
// processes change them.

struct SetFault {
    using Traits = CommandTraits<Opcode::set_fault, le32>; ///< its id
    Fault fault;
};

struct ClearFault {
    using Traits = CommandTraits<Opcode::clear_fault>;
    le32 id; ///< 0 for all
};

/// Gives the first fault with a higher id, or one of kind `none`.
struct QueryFault {
    using Traits = CommandTraits<Opcode::query_fault, Fault>;
    le32 after;
};

/// It outlasts a reset. A driver lets only privileged processes send it.
struct SetLinkRate {
    using Traits = CommandTraits<Opcode::set_link_rate>;
    LinkRate rate;
};

/// The commands that others than the driver may send. They leave the driver's objects alone.
constexpr bool is_diagnostic(Opcode opcode) {
    return opcode == Opcode::query_counters || opcode == Opcode::query_port ||
           (opcode >= Opcode::query_incident && opcode <= Opcode::set_link_rate);
}

} // namespace nohca::hw
