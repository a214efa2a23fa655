// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Taking turns, and putting idle QPs to sleep.
#include "scheduler.hpp"

#include "fair_share.hpp"

namespace nohca::firmware {

namespace {

constexpr u32 turns_per_run = 64;
/// Each wake-up costs a look at all the QPs that doze.
constexpr u32 max_dozing = 8;

} // namespace

void Scheduler::resume() {
    ++resumptions_;
    while (Qp* qp = stalled_.back()) {
        qp->Link<Stalled>::unlink();
        awake_.push_front(*qp);
        woken_ = true;
    }
}

bool Scheduler::take_turn(Qp& qp, Watch watch) {
    const Turn turn = qp.run();
    const Time now = board_.now();
    if (turn.worked) {
        qp.last_worked = now;
        if (watch.time != 0)
            qp.announce(watch.dozes ? hw::Attention::dozing : hw::Attention::awake);
    }
    if (turn.served) {
        // Having had its share, it lines up behind the others if the wire is still full.
        qp.Link<Stalled>::unlink();
    } else if (turn.stalled && !qp.Link<Stalled>::linked()) {
        counters_.add(Counter::wire_stalls);
        stalled_.push_back(qp);
    }
    if (turn.worked || now - qp.last_worked < watch.time || !qp.fall_asleep())
        awake_.push_back(qp);
    return turn.worked;
}

Activity Scheduler::run(Watch watch) {
    woken_ = false;
    bool worked = false;
    const Qp* last = awake_.back();
    const FairShare share(counters_);
    for (u32 turns = 0; turns < turns_per_run && !share.used_up(); ++turns) {
        // Out of the list during its turn, so that a wake-up meanwhile, which a QP connected to
        // itself can cause, puts it back.
        Qp* qp = awake_.pop_front();
        if (!qp)
            break;
        // The kernel's queues have nobody who polls for them.
        const bool sleeps = watch.dozes && (turns >= max_dozing || qp->context().is_kernel());
        worked |= take_turn(*qp, sleeps ? Watch{} : watch);
        // Others may be waiting behind it, and no poll is about to follow.
        woken_ |= sleeps;
        if (qp == last)
            break;
    }
    if (worked || woken_)
        return Activity::busy;
    return awake_.empty() ? Activity::asleep : Activity::watching;
}

} // namespace nohca::firmware
