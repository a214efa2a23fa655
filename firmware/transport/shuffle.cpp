// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Drawing a QP's delays, and waiting them out.
#include "qp.hpp"

namespace nohca::firmware {

Time Shuffle::draw() {
    Faults::Entry* entry = adapter_.faults.find(hw::FaultKind::shuffle, qp_.name(), qp_.type);
    if (!entry)
        return 0;
    // With numbers of its own, a QP's delays do not depend on how its turns fall among the others'.
    if (std::exchange(fault_id_, entry->fault.id) != entry->fault.id) {
        random_ = {entry->random.next()};
        is_quick_ = random_.next() % 4 == 0;
    }
    const Time delay = hw::draw_delay(random_, entry->fault.amount) / (is_quick_ ? 8 : 1);
    entry->fault.hits = entry->fault.hits + (delay != 0 ? 1 : 0);
    return delay;
}

bool Shuffle::holds(Time& until, Time longest) {
    const Time now = adapter_.board.now();
    if (until == 0)
        until = now + std::min(draw(), longest);
    if (until <= now) {
        until = 0;
        return false;
    }
    adapter_.run_list.wake_at(qp_, until, now);
    return true;
}

/// WQEs go in waves, so that a deep queue waits once and not for each.
bool Shuffle::holds_wqe(const SendQueue& queue) {
    if (released_ - queue.admitted() - 1 < queue.waiting())
        return false;
    if (holds(sends_at_, never))
        return true;
    released_ = queue.admitted() + (random_.next() % 4 == 0 ? 1 : queue.waiting());
    return false;
}

bool Shuffle::holds_replies(bool owes_data) {
    if (!owes_data && !adapter_.late_write.is_of(qp_.name()))
        return false;
    // The peer must not run out of retries. Its timeout is unknown, but usually this QP's too.
    constexpr u8 short_timeout = 10;
    const u8 timeout = qp_.attributes().timeout;
    if (holds(replies_at_, (Time{4096} << (timeout != 0 ? timeout : short_timeout)) / 4))
        return true;
    adapter_.late_write.finish_for(qp_.name());
    return false;
}

} // namespace nohca::firmware
