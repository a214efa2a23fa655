// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Changing a QP's state and attributes on the host's command.
#include "firmware/wire/ecn.hpp"
#include "qp.hpp"

namespace nohca::firmware {

using hw::QpField;
using hw::QpState;

CommandResult<> Qp::validate(Flags<QpField> fields, const hw::QpAttributes& wanted) const {
    const QpState next = fields.has(QpField::state) ? wanted.state : state();
    if (!hw::transition_allowed(type, state(), next, fields) ||
        (fields.has(QpField::current_state) && wanted.current_state != state()))
        return bad_argument(hw::Detail::transition);
    if (!hw::in_range(fields, wanted, limits::reads, limits::gids))
        return bad_argument(hw::Detail::attribute);
    if (fields.has(QpField::max_reads_in) && responder_.replies.owes_data())
        return refuse(hw::Status::busy, hw::Detail::in_use);
    return {};
}

void Qp::assign(Flags<QpField> fields, const hw::QpAttributes& wanted) {
    const auto take = [&](QpField field, auto member) {
        if (fields.has(field))
            attributes_.*member = wanted.*member;
    };
    using Attributes = hw::QpAttributes;
    take(QpField::access, &Attributes::access);
    take(QpField::qkey, &Attributes::qkey);
    take(QpField::path, &Attributes::path);
    take(QpField::path_mtu, &Attributes::path_mtu);
    take(QpField::timeout, &Attributes::timeout);
    take(QpField::retry_count, &Attributes::retry_count);
    take(QpField::rnr_retry, &Attributes::rnr_retry);
    take(QpField::min_rnr_timer, &Attributes::min_rnr_timer);
    take(QpField::max_reads_out, &Attributes::max_reads_out);
    take(QpField::max_reads_in, &Attributes::max_reads_in);
    take(QpField::remote_qp, &Attributes::remote_qp);
    attributes_.notify_drained = fields.has(QpField::notify_drained) ? wanted.notify_drained : 0;

    if (fields.has(QpField::rate_limit)) {
        attributes_.rate_limit = wanted.rate_limit;
        attributes_.max_burst = wanted.max_burst;
        requester_.limit_rate(wanted.rate_limit, wanted.max_burst);
        adapter_.run_list.wake(*this);
    }
    if (fields.has(QpField::path_mtu))
        mtu_shift_ = static_cast<u8>(std::countr_zero(hw::bytes_in(wanted.path_mtu)));
    // Programs pass random numbers as PSNs, and adapters keep the low bits.
    if (fields.has(QpField::receive_psn))
        responder_.start(wanted.receive_psn.get() + 0);
    if (fields.has(QpField::send_psn))
        requester_.start(wanted.send_psn.get() + 0);
}

CommandResult<> Qp::modify(Turn turn, Flags<QpField> fields, const hw::QpAttributes& wanted,
                           Replies::Storage replies) {
    const bool new_replies =
        fields.has(QpField::max_reads_in) && wanted.max_reads_in != attributes_.max_reads_in;
    NOHCA_TRY(validate(fields, wanted));
    if (fields.has(QpField::path)) {
        const auto& peer = fields.has(QpField::remote_qp) ? wanted : attributes_;
        const std::optional<Route> route = adapter_.port.route(wanted.path, name(), peer.remote_qp);
        if (!route)
            return bad_argument(hw::Detail::source_gid);
        route_ = *route;
        if ((route_.traffic_class & ecn::mask) == 0)
            route_.traffic_class |= ecn::capable;
        destination_ = &adapter_.windows.to(route_.destination);
    }
    assign(fields, wanted);
    if (new_replies)
        responder_.replies.restart(std::move(replies));
    if (fields.has(QpField::state))
        enter(turn, wanted.state);
    return {};
}

bool Qp::send_what_is_posted(Scratch& scratch) {
    constexpr u32 most_turns = 64;
    u32 turns = 0;
    for (; turns < most_turns && sending() && !context().is_kernel(); ++turns) {
        Budget budget;
        if (!requester_.run({scratch, budget}).worked)
            break;
        adapter_.run_list.wake(*this);
    }
    return turns != 0;
}

/// The owner may have seen a message arrive, so its peer is due the acknowledgement.
void Qp::send_replies(Turn turn) {
    adapter_.late_write.finish_for(name());
    responder_.replies.run(turn);
}

void Qp::enter(Turn turn, QpState next) {
    if (!reliable && (next == QpState::reset || next == QpState::error))
        send_what_is_posted(turn.scratch);
    if (next == QpState::reset)
        return reset(turn);
    if (next == QpState::error) {
        send_replies(turn);
        fail(std::nullopt);
        run(turn.scratch, turn.budget);
        return;
    }
    // What was posted before the move must not run after it. Later turns finish this flush.
    if (state() == QpState::sqe)
        requester_.flush(turn);
    // A CQ may have overrun in that flush.
    if (state() == QpState::error)
        return;
    if (next != state())
        attributes_.draining = next == QpState::sqd ? 1 : 0;
    attributes_.state = next;
    if (next == QpState::sqd)
        check_drained();
    if (next == QpState::rts)
        adapter_.run_list.wake(*this);
}

void Qp::reset(Turn turn) {
    send_replies(turn);
    congestion.reset();
    requester_.reset();
    responder_.reset();
    paging.reset();
    // The host is about to clean its CQs.
    adapter_.cq_services.end_holds();
    attributes_ = {};
    established_ = owes_nak_ = false;
    announce_receives_awake();
}

hw::QpAttributes Qp::query() const {
    hw::QpAttributes current = attributes_;
    current.current_state = state();
    current.send_psn = requester_.next_psn();
    current.receive_psn = responder_.expected_psn();
    return current;
}

} // namespace nohca::firmware
