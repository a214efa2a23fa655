// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Taking turns, and putting idle QPs to sleep.
#include "scheduler.hpp"

namespace nohca::firmware {

namespace {

constexpr u32 turns_per_run = 64;

} // namespace

void Scheduler::resume() {
    ++resumptions_;
    while (Qp* qp = stalled_.back()) {
        qp->Link<Stalled>::unlink();
        awake_.push_front(*qp);
        woken_ = true;
    }
}

bool Scheduler::take_turn(Qp& qp, Time watch_time) {
    // Out of the list during its turn, so that a wake-up meanwhile, which a QP connected to itself
    // can cause, puts it back.
    const Turn turn = qp.run();
    const Time now = board_.now();
    if (turn.worked) {
        qp.last_worked = now;
        if (watch_time != 0)
            qp.announce_awake();
        // Having had its share, it lines up behind the others if the wire is still full.
        qp.Link<Stalled>::unlink();
    } else if (turn.stalled && !qp.Link<Stalled>::linked()) {
        counters_.add(Counter::wire_stalls);
        stalled_.push_back(qp);
    }
    if (turn.worked || now - qp.last_worked < watch_time || !qp.fall_asleep())
        awake_.push_back(qp);
    return turn.worked;
}

Activity Scheduler::run(Time watch_time) {
    woken_ = false;
    bool worked = false;
    const Qp* last = awake_.back();
    const u64 enough = counters_[Counter::tx_bytes] + max_burst_bytes;
    for (u32 turns = 0; turns < turns_per_run && counters_[Counter::tx_bytes] < enough; ++turns) {
        Qp* qp = awake_.pop_front();
        if (!qp)
            break;
        worked |= take_turn(*qp, watch_time);
        if (qp == last)
            break;
    }
    if (worked || woken_)
        return Activity::busy;
    return awake_.empty() ? Activity::asleep : Activity::watching;
}

} // namespace nohca::firmware
