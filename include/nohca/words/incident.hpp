// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An incident in words: what happened, a colon, and why.
#pragma once

#include <cerrno>
#include <cstring>

#include "text.hpp"

namespace nohca::words {

class Explanation : public Text {
public:
    explicit Explanation(const hw::Incident& incident)
        : incident_(incident), finding_(incident.finding) {
        add_event();
        add(": ");
        if (!add_key_cause() && !add_request_cause() && !add_packet_cause() && !add_verb_cause() &&
            !add_connection_cause())
            add("cause %#x", raw(finding_.cause));
        add_note_on_gids();
    }

private:
    using Cause = hw::Cause;
    using Kind = hw::IncidentKind;
    using Wide = unsigned long long;

    static Wide wide(u64 value) { return value; }
    static u32 number(hw::QpNum qp) { return raw(qp); }
    bool at_peer() const { return incident_.at_peer != 0; }
    bool is_own() const {
        return incident_.kind == Kind::request_failed || at_peer() || incident_.outgoing != 0;
    }

    /// The QP at which the finding was made.
    Text& add_finder() {
        return at_peer() ? add("the peer QP %u", number(incident_.peer_qp))
                         : add("QP %u", number(incident_.qp));
    }

    void add_message() {
        using Op = hw::SendOpcode;
        const Op opcode{raw(incident_.action)};
        const bool sends =
            opcode == Op::send || opcode == Op::send_immediate || opcode == Op::send_invalidate;
        const bool is_request = incident_.action < hw::Action::answer && !hw::is_local(opcode);
        if (is_own())
            add("QP %u's %s", number(incident_.qp), name_of(incident_.action));
        else
            add("%s %s", incident_.action == hw::Action::answer ? "an" : "a",
                name_of(incident_.action));
        if (is_request)
            add(" of %u bytes", incident_.length.get());
        if (is_request && !sends && incident_.address != 0)
            add(" at %#llx", wide(incident_.address));
        if (incident_.peer_gid != hw::Gid{} && !hw::is_local(opcode))
            add(is_own() ? " to " : " from ").add_gid(incident_.peer_gid);
    }

    void add_connection() {
        if (incident_.qp != hw::QpNum::none)
            add("QP %u's ", number(incident_.qp));
        else
            add("a ");
        add("%s %s ", name_of(incident_.action), is_own() ? "to" : "from")
            .add_gid(incident_.peer_gid);
        // rdma_cm makes a service ID of a 1, a byte for the port space, and the port.
        if (const u64 service = finding_.address; service >> 24 == 1)
            add(is_own() ? " port %llu" : " to port %llu", wide(service & 0xffff));
        else if (service != 0)
            add(" for service %#llx", wide(service));
        if (incident_.action == hw::Action::disconnect)
            add(" (QP %u there)", number(incident_.peer_qp));
    }

    void add_event() {
        const bool has_qp = incident_.qp != hw::QpNum::none;
        const bool is_lost_cqe = finding_.cause == Cause::completion_lost;
        switch (is_lost_cqe ? Kind::queue_failed : incident_.kind) {
        case Kind::request_failed:
            add_message();
            add(" failed with %s", name_of(incident_.status));
            break;
        case Kind::request_refused:
        case Kind::dropped:
            add_message();
            if (has_qp && !is_own())
                add(" for QP %u", number(incident_.qp));
            add(incident_.kind == Kind::dropped ? " was dropped" : " was refused");
            if (incident_.status != hw::CompletionStatus::success)
                add(", and its receive failed with %s", name_of(incident_.status));
            break;
        case Kind::flushed:
            add("QP %u flushed %u work request%s", number(incident_.qp), incident_.count.get(),
                incident_.count == 1 ? "" : "s");
            return;
        case Kind::connection_failed:
            add_connection();
            if (finding_.cause == Cause::cm_unanswered)
                add(" is not answered");
            else
                add(" was rejected %s", finding_.expected != 0 ? "here" : "by the peer");
            break;
        case Kind::queue_failed:
            add(is_lost_cqe ? "QP %u lost a completion" : "QP %u failed", number(incident_.qp));
            break;
        case Kind::command_refused:
            add("the adapter refused to %s", name_of(hw::Opcode(finding_.seen.get())));
            if (has_qp)
                add(" (QP %u)", number(incident_.qp));
            break;
        default:
            add("%s", name_of(incident_.action));
            if (has_qp)
                add(" on QP %u", number(incident_.qp));
            add(" failed (%s)", std::strerror(incident_.error));
        }
        if (incident_.count > 1)
            add(" (%u times)", incident_.count.get());
    }

    void add_overstep(const char* region) {
        const u64 address = finding_.address;
        const u64 length = finding_.length;
        const u64 end = finding_.base + finding_.size;
        add("the range of %llu bytes at %#llx ", wide(length), wide(address));
        if (address < finding_.base)
            add("starts %llu bytes before", wide(finding_.base - address));
        else if (address > end)
            add("starts %llu bytes past", wide(address - end));
        else
            add("ends %llu bytes past", wide(address + length - end));
        add(" %s, which has %llu bytes at %#llx", region, wide(finding_.size), wide(finding_.base));
    }

    void add_lacking_rights() {
        const u16 granted = finding_.granted.get().bits();
        add(" lacks ").add_bits(finding_.needed.get().bits() & ~u32{granted}, access_names);
        if (granted != 0)
            add(" (it has ").add_bits(granted, access_names).add(")");
    }

    bool add_key_cause() {
        const char* whose = at_peer() ? "the peer's " : "";
        Text key;
        key.add("%skey %#x", whose, raw(finding_.key.get()));
        Text region;
        region.add("%sregion %#x", whose, raw(finding_.key.get()));
        const auto say = [&](const char* text) { return add("%s %s", key.c_str(), text), true; };
        switch (finding_.cause) {
        case Cause::unknown_key:
            return say("does not exist");
        case Cause::key_destroyed:
            say("was deregistered ");
            return add_duration(finding_.since).add(" before"), true;
        case Cause::stale_key:
            return say("has the wrong low byte: it is mistyped, or has been bound anew since");
        case Cause::key_not_valid:
            return say("has been invalidated, or was never bound");
        case Cause::wrong_pd:
            return say("belongs to another PD than the QP or its SRQ");
        case Cause::wrong_kind_of_key:
            return say("is not of the kind that this needs");
        case Cause::window_of_other_qp:
            return say("is a window that is bound to another QP");
        case Cause::key_in_use:
            return say("is still valid, and has to be invalidated first");
        case Cause::bad_page_list:
            return say("cannot take that list of pages");
        case Cause::broken_range:
            return say("is indirect, and a key under it has gone or changed");
        case Cause::too_many_ranges:
            return say("has more ranges than it has room for, or nests too deeply");
        case Cause::page_absent:
            return add("a page of its on-demand buffer was not resident, and is being brought in"),
                   true;
        case Cause::page_unavailable:
            add("%s is paged on demand, and its %llu bytes at %#llx cannot be brought in",
                region.c_str(), wide(finding_.length), wide(finding_.address));
            return add(": they are not mapped with the rights needed, or the QP is a raw one"),
                   true;
        case Cause::out_of_bounds:
            return add_overstep(region.c_str()), true;
        case Cause::key_lacks_access:
            add("%s", region.c_str());
            return add_lacking_rights(), true;
        default:
            return false;
        }
    }

    bool add_request_cause() {
        const auto say = [&](const char* text) { return add("%s", text), true; };
        const u32 seen = finding_.seen;
        const u32 expected = finding_.expected;
        switch (finding_.cause) {
        case Cause::unreachable_memory:
            return say("the adapter cannot reach the memory");
        case Cause::bad_opcode:
            return say("the QP does not offer that operation");
        case Cause::bad_wqe:
            return say("the work request is malformed");
        case Cause::wqe_changed:
            return say("the work request was overwritten while it was outstanding");
        case Cause::broken_ring:
            return say("the index of its send ring has been overwritten");
        case Cause::cannot_segment:
            return say("only TCP over IP can be segmented, with an MSS that fits a frame");
        case Cause::wrong_srq:
            add("there is no SRQ %u in the XRC domain of ", seen);
            return add_finder(), true;
        case Cause::message_too_long:
            if (expected == 0)
                return say("the message is longer than the device allows");
            return add("a datagram cannot be longer than the port's MTU of %u", expected), true;
        case Cause::bad_atomic_length:
            return say("an atomic operation needs a buffer of exactly 8 bytes");
        case Cause::misaligned_atomic:
            return say("the address of an atomic operation must be aligned to 8 bytes");
        case Cause::bad_source_gid:
            return say("the source GID is gone, or is of the other IP version");
        case Cause::no_reads_allowed:
            return say("the QP's max_rd_atomic is 0, so it may not read or use atomics");
        case Cause::too_many_reads:
            add("more reads and atomics are in flight than the max_dest_rd_atomic of ");
            return add_finder().add(" allows, which is %u", expected), true;
        case Cause::receive_too_short:
            add("the receive posted on ");
            add_finder().add(" holds %llu bytes, and the message needs %llu", wide(finding_.size),
                             wide(finding_.length));
            return say(seen == 0 ? "" : " with the 40 bytes of its GRH");
        case Cause::qp_lacks_access:
            add("the qp_access_flags of ");
            add_finder();
            return add_lacking_rights(), true;
        case Cause::bad_sequence_of_opcodes:
            return say("the packet does not continue a message that has begun");
        case Cause::bad_packet_length:
            return say("the length of a packet does not fit its message");
        case Cause::wrong_mtu:
            add("the two ends disagree on the MTU: a packet has %u bytes, and the path MTU of ",
                seen);
            return add_finder().add(" is %u", expected), true;
        case Cause::peer_refused:
            return say("the peer refused it; if that is a nohca, `nohca why` there says more");
        case Cause::peer_silent:
            add("no answer came from QP %u", number(incident_.peer_qp));
            if (seen != 0)
                add(", which had answered before: it may have been destroyed, or its machine lost");
            return say("; if the peer is a nohca, `nohca why` there says what it dropped");
        case Cause::peer_not_ready:
            add("no receive was posted on the peer QP %u", number(incident_.peer_qp));
            return say(", or it was waiting for a page");
        case Cause::unexpected_response:
            return say("the peer's answer does not fit the request");
        case Cause::qp_in_error:
            return add("it is in %s, by a failure or by ibv_modify_qp", name_of(finding_.state)),
                   true;
        case Cause::cq_overrun:
        case Cause::completion_lost:
            if (finding_.size == 0)
                return say("its CQ has overrun");
            return add("CQ %u has overrun: it holds %llu completions, and was not polled in time",
                       seen, wide(finding_.size)),
                   true;
        case Cause::injected:
            if (expected == 0)
                return say("too many packets wait for injected faults");
            return add("%s fault \"%s\" was injected", at_peer() ? "the peer's" : "the",
                       name_of(hw::FaultKind(expected))),
                   true;
        default:
            return false;
        }
    }

    bool add_packet_cause() {
        const auto say = [&](const char* text) { return add("%s", text), true; };
        const u32 seen = finding_.seen;
        const u32 expected = finding_.expected;
        const auto psns = [&](const char* text) {
            add("%s: the packet has PSN %#x, and ", text, seen);
            return add_finder().add(" expects %#x", expected), true;
        };
        switch (finding_.cause) {
        case Cause::no_such_qp:
            add_finder();
            return say(" does not exist; is the destination QP number right?");
        case Cause::no_such_process:
            return add("no process on this fabric has QP %u; is the destination QP number right?",
                       number(incident_.peer_qp)),
                   true;
        case Cause::process_ended:
            return add("the process that had QP %u has ended", number(incident_.peer_qp)), true;
        case Cause::process_stopped:
            return say("the receiving process is stopped or behind, and its ring is full");
        case Cause::qp_destroyed:
            add_finder().add(" was destroyed ").add_duration(finding_.since);
            return say(" before, by its program or at that program's end");
        case Cause::qp_not_ready:
            add_finder();
            return add(" is %sin %s", finding_.state < hw::QpState::rtr ? "still " : "",
                       name_of(finding_.state)),
                   true;
        case Cause::wrong_service:
            return add_finder().add(" is of another type, %s", name_of(hw::QpType(expected))), true;
        case Cause::wrong_address:
            add("the two ends disagree on their GIDs or VLAN: ");
            add_finder().add(" is ").add_gid(finding_.gids[0]).add(", and takes packets from ");
            return add_gid(finding_.gids[1]), true;
        case Cause::wrong_peer_qp:
            add("the two ends disagree on the destination QP: ");
            return add_finder().add(" answers to QP %u, not to QP %u", expected, seen), true;
        case Cause::wrong_first_psn:
            return psns("the two ends disagree on the PSN");
        case Cause::first_psn_refused:
            add("the two ends disagree on the PSN: QP %u began with PSN %#x", number(incident_.qp),
                seen);
            return add(", and its peer expects %#x", expected), true;
        case Cause::stray_answer:
            return psns("the answer is late, or a repeat");
        case Cause::out_of_sequence:
            return psns("an earlier packet is missing");
        case Cause::duplicate:
            return psns("it has arrived before, so its answer is late or lost");
        case Cause::wrong_qkey:
            add("its Q_Key %#x is not that of ", seen);
            add_finder();
            return at_peer() || (add(", %#x", expected), true);
        case Cause::wrong_pkey:
            return add("its P_Key %#x is not the default one", seen), true;
        case Cause::no_receive:
            add("no receive was posted on ");
            return add_finder(), true;
        case Cause::not_addressed:
            return say("the port that got it does not have its destination GID");
        case Cause::forged_source:
            return say("its source is a local address, but no adapter on this machine sent it");
        case Cause::bad_icrc:
            return say("its ICRC is wrong");
        case Cause::malformed:
            return say("it is malformed");
        case Cause::port_down:
            return say(at_peer() ? "the peer's port is down" : "the port is down");
        case Cause::packet_too_big:
            add("a packet of %u bytes does not fit the MTU of %s interface, %u", seen,
                at_peer() ? "the peer's" : "the", expected);
            return say("; path_mtu must not be above the active_mtu of either port");
        case Cause::no_neighbour:
            return say("the next hop does not answer ARP or neighbour discovery");
        case Cause::host_refused:
            add("the host's network stack refused it (%s)", std::strerror(static_cast<int>(seen)));
            return say(seen == EPERM ? "; look at the firewall" : "");
        case Cause::host_stuck:
            return say("nothing for that destination leaves the interface's queue");
        case Cause::arrivals_full:
            return say("packets arrive faster than the adapter takes them, and its queue is full");
        default:
            return false;
        }
    }

    void add_transition() {
        const hw::QpType type{static_cast<u8>(finding_.size)};
        const hw::QpState to{static_cast<u8>(finding_.expected)};
        const auto given = Flags<hw::QpField>::from_bits(finding_.seen);
        const auto move = hw::transition(type, finding_.state, to);
        add("a QP of type %s %s from %s to %s", name_of(type), move ? "that moves" : "cannot move",
            name_of(finding_.state), name_of(to));
        if (!move)
            return;
        const auto missing = move->required.without(given);
        const auto extra = given.without(move->required | move->optional | hw::QpField::state);
        if (!missing.empty())
            add(" needs ").add_bits(missing.bits(), qp_field_names);
        if (!extra.empty())
            add("%s does not take ", missing.empty() ? "" : ", and")
                .add_bits(extra.bits(), qp_field_names);
    }

    bool add_verb_cause() {
        const auto say = [&](const char* text) { return add("%s", text), true; };
        const u32 seen = finding_.seen;
        const u32 expected = finding_.expected;
        switch (finding_.cause) {
        case Cause::command:
            return say(name_of(hw::Detail(expected)));
        case Cause::verb:
            return say("an argument is wrong, or out of the device's range");
        case Cause::bad_transition:
            return add_transition(), true;
        case Cause::no_grh:
            return say("RoCE needs a GRH: set is_global, the destination GID and a source index");
        case Cause::no_source_gid:
            return add("the port has no GID with the index %u", seen), true;
        case Cause::no_route:
            return add("nothing leads from ")
                       .add_gid(incident_.own_gid)
                       .add(" to ")
                       .add_gid(incident_.peer_gid),
                   true;
        case Cause::needs_local_write:
            return say("remote write and remote atomic access need local write too");
        case Cause::cannot_pin:
            add("%llu bytes at %#llx cannot be pinned", wide(finding_.length),
                wide(finding_.address));
            return say("; are they all mapped, and writable if they need to be?");
        case Cause::memlock_limit:
            return add("%llu more bytes cannot be pinned; the memlock limit (ulimit -l) is %llu "
                       "bytes",
                       wide(finding_.length), wide(finding_.size)),
                   true;
        case Cause::queue_full:
            add("the queue is full with %u requests", expected);
            return say(incident_.action == hw::Action::post_send
                           ? "; only polling a signalled completion frees their slots"
                           : "");
        case Cause::too_many_sges:
            return add("the request has %u SGEs, and the QP takes %u", seen, expected), true;
        case Cause::inline_too_long:
            return add("the request has %u bytes inline, and the QP takes %u", seen, expected),
                   true;
        case Cause::queue_not_ready:
            return add("the QP is still in %s", name_of(finding_.state)), true;
        default:
            return false;
        }
    }

    bool add_connection_cause() {
        const u32 seen = finding_.seen;
        if (finding_.cause == Cause::cm_rejected)
            return add("%s (reason %u)", reject_reason(seen), seen), true;
        if (finding_.cause != Cause::cm_unanswered)
            return false;
        if (seen != 0)
            return add("the peer has it, but its program has neither accepted nor rejected it"),
                   true;
        add("the peer is down or has no RDMA device, or UDP port 4791 is blocked");
        if (incident_.action == hw::Action::disconnect)
            add(", or its program has not called rdma_disconnect");
        if (incident_.action == hw::Action::connect)
            add(", or its program is slow to accept");
        return true;
    }

    /// GID 0 is link-local, and many programs take it without asking.
    void add_note_on_gids() {
        const auto is_link_local = [](const hw::Gid& gid) {
            return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
        };
        const Cause cause = finding_.cause;
        if (cause != Cause::no_route && cause != Cause::wrong_address &&
            cause != Cause::peer_silent)
            return;
        const bool sent = is_own() || cause == Cause::no_route;
        const hw::Gid& source = sent ? incident_.own_gid : incident_.peer_gid;
        const hw::Gid& destination = sent ? incident_.peer_gid : incident_.own_gid;
        if (is_link_local(source) && !is_link_local(destination))
            add("; the source GID ")
                .add_gid(source)
                .add(" is link-local and the destination is not");
        else if (hw::is_ipv4(source) != hw::is_ipv4(destination))
            add("; the two GIDs are of different IP versions");
    }

    hw::Incident incident_;
    hw::Finding finding_;
};

} // namespace nohca::words
