// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Admitting send WQEs, and completing them in order.
#include "qp.hpp"

namespace nohca::firmware {

using hw::CompletionStatus;
using hw::SendOpcode;

namespace {

constexpr u32 steps_per_turn = 32;

} // namespace

void Requester::start(hw::Psn psn) {
    unacked_ = cursor_psn_ = unsent_ = next_psn_ = psn;
    recovery_.restart(qp_.mtu());
}

void Requester::reset() {
    cancel_timer();
    flow_.withdraw();
    if (qp_.has_tags)
        abandon_rendezvous();
    queue_.reset();
    awaits_page_ = false;
    limit_rate(0, 0);
    to_discard_ = 0;
    halted_ = false;
    start(hw::Psn{});
}

void Requester::limit_rate(u32 kbit_per_second, u32 max_burst) {
    pacer_.set(kbit_per_second, max_burst, adapter_.board.now());
    note_restraints();
}

void Requester::note_restraints() {
    is_restrained_ = awaits_page_ || pacer_.is_on() || qp_.congestion.slows();
}

void Requester::resume() {
    // The wait is not to count against the peer.
    if (std::exchange(awaits_page_, false) && !recovery_.waiting_after_rnr())
        restart_timer();
    note_restraints();
}

u32 Requester::restrained_room() {
    if (awaits_page_)
        return 0;
    const Time now = adapter_.board.now();
    if (pacer_.holds_back(now)) {
        adapter_.run_list.wake_at(qp_, pacer_.next_turn(), now);
        return 0;
    }
    const u32 room = qp_.congestion.allowance();
    note_restraints();
    return pacer_.is_on() ? std::min(room, pacer_.packets(qp_.mtu(), now)) : room;
}

Progress Requester::run(Turn turn) {
    if (to_discard_ != 0) [[unlikely]]
        return flush(turn);
    // The producer index is on the poster's cache line, so a turn reads it only once.
    bool looked = queue_.idle() && queue_.waiting() == 0;
    if (looked && !can_admit())
        return {};
    Progress progress;
    for (u32 steps = 0; steps < steps_per_turn; ++steps) {
        const bool caught_up = queue_.cursor() == queue_.admitted() && queue_.waiting() == 0;
        if (caught_up && std::exchange(looked, true))
            break;
        if (!qp_.sending() || recovery_.waiting_after_rnr() || turn.budget.used_up())
            break;
        const Step result = step(turn);
        if (result != Step::done) {
            progress.stalled = result == Step::stalled;
            break;
        }
        progress.worked = true;
    }
    if (progress.worked && qp_.reliable)
        claim_window();
    // What the peer has had at once is usually acknowledged before the next turn, which a QP that
    // has worked always gets.
    if (!queue_.idle() && !timer_running() && !(progress.worked && flow_.exempt()))
        restart_timer();
    progress.served = progress.worked;
    return progress;
}

Requester::Step Requester::step(Turn turn) {
    if (is_restrained_ && restrained_room() == 0) [[unlikely]]
        return Step::waiting;
    const bool fresh = queue_.cursor() == queue_.admitted();
    if (fresh) {
        if (!can_admit())
            return Step::waiting;
        if (adapter_.faults.any()) [[unlikely]] {
            if (qp_.shuffle.holds_wqe(queue_))
                return Step::waiting;
        } else if (queue_.waiting() > 1 && qp_.type == hw::QpType::rc && !is_restrained_) {
            if (const std::optional<Step> result = transmit_batch(turn))
                return *result;
        }
        if (!admit(turn))
            return Step::waiting;
    }

    Request& request = queue_.current();
    if (!request.failed() && request.packets != 0) {
        u32 room = qp_.reliable ? window_room() : request.packets;
        if (room == 0) {
            adapter_.counters.add(Counter::window_stalls);
            return Step::waiting;
        }
        if (is_restrained_) [[unlikely]]
            room = std::min(room, restrained_room());
        if (fresh)
            return transmit(turn, request, room);
        const WorkResult<> fetched = refetch(turn, queue_.cursor(), request);
        if (fetched)
            return transmit(turn, request, room);
        fail_request(turn.scratch.wqe, request, fetched.error());
    }
    if (!request.failed())
        queue_.advance();
    else if (queue_.cursor() != queue_.completed())
        return Step::waiting;
    retire();
    return Step::done;
}

[[gnu::always_inline]] inline bool Requester::can_admit() {
    if (halted_ || qp_.state() != hw::QpState::rts || queue_.room() == 0)
        return false;
    if (queue_.waiting() == 0 && !queue_.refresh()) [[unlikely]]
        qp_.fail_queue({Cause::broken_ring});
    return queue_.waiting() != 0;
}

[[gnu::always_inline]] inline bool Requester::admit(Turn turn) {
    SendWqe& wqe = turn.scratch.wqe;
    const hw::SendHeader& header = wqe.header();
    turn.budget.spend(cost::wqe);
    WorkResult<> checked = wqe.fetch(queue_.ring(), queue_.admitted(), qp_.type);
    if (checked)
        checked = check_wqe(wqe);
    if (checked && must_wait(header))
        return false;

    Request& request = queue_.admit(
        {.first_psn = next_psn_,
         .length = wqe.length(),
         .opcode = hw::allowed_on(qp_.type, header.opcode) ? header.opcode : SendOpcode::send,
         .signalled = header.flags.has(hw::SendFlag::signalled)});
    if (adapter_.faults.any() && checked) [[unlikely]] {
        offer_to_faults(wqe, request);
        if (request.failed())
            return true;
    }
    if (checked && hw::is_local(header.opcode))
        checked = qp_.type == hw::QpType::tag_list ? change_tags(turn, request) : change_key(turn);
    if (!checked) {
        fail_request(wqe, request, checked.error());
    } else if (!hw::is_local(request.opcode)) {
        request.packets = is_connected() ? qp_.packets_for(request.length) : 1;
        segments_sent_ = 0;
    }
    next_psn_ = next_psn_ + request.packets;
    return true;
}

WorkResult<> Requester::check_wqe(const SendWqe& wqe) const {
    if (hw::fetches(wqe.header().opcode) && qp_.attributes().max_reads_out == 0)
        return fail(Cause::no_reads_allowed);
    if (is_connected())
        return {};
    const bool segmented = wqe.header().opcode == SendOpcode::segment;
    if (wqe.length() > (hw::is_datagram(qp_.type) ? adapter_.port.max_datagram()
                        : segmented               ? hw::max_segmented
                                                  : limits::frame))
        return fail(Cause::message_too_long);
    return {};
}

inline bool Requester::is_connected() const {
    return qp_.reliable || qp_.type == hw::QpType::uc;
}

bool Requester::must_wait(const hw::SendHeader& header) const {
    if (header.flags.has(hw::SendFlag::fence) && queue_.fetches() != 0)
        return true;
    // An earlier request may have to be sent again, and then needs its keys.
    if (header.opcode == SendOpcode::local_invalidate)
        return !queue_.idle();
    return hw::fetches(header.opcode) && queue_.fetches() >= qp_.attributes().max_reads_out;
}

WorkResult<> Requester::change_key(Turn turn) {
    const SendWqe& wqe = turn.scratch.wqe;
    const hw::SendHeader& header = wqe.header();
    Keys& keys = adapter_.keys;
    switch (header.opcode) {
    case SendOpcode::bind_window:
        return keys.bind(header, wqe.segment<hw::BindSegment>(), qp_.use(turn));
    case SendOpcode::fast_register:
        return keys.fast_register(header, wqe.segment<hw::FastRegisterSegment>(), qp_.use(turn));
    case SendOpcode::make_key:
        return keys.make_indirect(header.key, wqe.segment<hw::MakeKeySegment>(), wqe.sges(),
                                  wqe.skips(), qp_.use(turn));
    default:
        return keys.invalidate(header.key, qp_.use(turn), false);
    }
}

WorkResult<> Requester::refetch(Turn turn, u32 index, const Request& request) {
    SendWqe& wqe = turn.scratch.wqe;
    turn.budget.spend(cost::wqe);
    if (!wqe.fetch(queue_.ring(), index, qp_.type) || wqe.length() != request.length ||
        wqe.header().opcode != request.opcode) [[unlikely]]
        return fail(Cause::wqe_changed);
    return {};
}

void Requester::retire() {
    while (!queue_.idle() && qp_.sending()) {
        Request& request = queue_.oldest();
        if (request.failed()) [[unlikely]] {
            complete();
            rewind();
            // The PSNs that it has not sent go to the next request.
            if (!qp_.reliable)
                next_psn_ = unacked_;
            halted_ = false;
            qp_.send_failed();
        } else if (distance(request.first_psn, unacked_) >= request.packets) {
            if (request.cause == Cause::injected) [[unlikely]] {
                request.status = late_status_;
                continue;
            }
            qp_.tally.sent_bytes += request.length;
            complete();
        } else {
            break;
        }
    }
    if (qp_.state() == hw::QpState::sqd)
        qp_.check_drained();
}

/// Completes the oldest request.
void Requester::complete(ConstBytes payload) {
    const Request& request = queue_.oldest();
    const u32 index = queue_.complete();
    if (request.signalled || request.failed())
        write_cqe(request, index, payload);
}

void Requester::write_cqe(const Request& request, u32 index, ConstBytes payload) {
    if (qp_.has_tags) [[unlikely]]
        return write_tag_cqe(request, index);
    hw::Completion completion{.byte_count = request.length,
                              .index = static_cast<u16>(index),
                              .opcode = hw::completion_of(request.opcode),
                              .status = request.status,
                              .cause = request.cause};
    completion.flags.set(hw::CompletionFlag::payload, !payload.empty());
    qp_.complete_send(completion, payload);
}

Progress Requester::flush(Turn turn) {
    cancel_timer();
    flow_.withdraw();
    if (!qp_.sending()) {
        queue_.refresh();
        to_discard_ = queue_.outstanding() + queue_.waiting();
    }
    u32 count = 0;
    for (; to_discard_ != 0 && !turn.budget.used_up(); --to_discard_, ++count) {
        Request& request =
            queue_.idle() ? queue_.admit({.opcode = SendOpcode::send}) : queue_.oldest();
        request.status = CompletionStatus::flushed;
        request.cause = Cause::qp_in_error;
        complete();
        turn.budget.spend(cost::flush);
    }
    qp_.report_flush(count);
    return {.worked = count != 0 || to_discard_ != 0};
}

} // namespace nohca::firmware
