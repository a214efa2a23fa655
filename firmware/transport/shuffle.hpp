// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the shuffle fault delays on one QP. Documentation/checker.md has the rule that permits each.
#pragma once

#include "firmware/queues/send_queue.hpp"
#include "resources.hpp"

namespace nohca::firmware {

class Qp;

/// Call it only while the adapter has faults. It holds nothing back unless a shuffle aims at the
/// QP.
class Shuffle {
public:
    Shuffle(Resources& adapter, Qp& qp) : adapter_(adapter), qp_(qp) {}

    // After either of these two has said yes, the QP is woken when it may go on.
    /// Whether the next WQE has to wait, with its buffer still unread.
    [[gnu::cold]] bool holds_wqe(const SendQueue& queue);
    /// Whether read data or a late write keeps the replies back. Later requests go ahead.
    [[gnu::cold]] bool holds_replies(bool owes_data);

    /// A new delay, which may be 0.
    [[gnu::cold]] Time draw();

private:
    bool holds(Time& until, Time longest);

    Resources& adapter_;
    Qp& qp_;
    SplitMix random_{};
    Time sends_at_ = 0; ///< 0 while nothing waits
    Time replies_at_ = 0;
    u32 released_ = 0; ///< the WQEs before this index have had their wait
    u32 fault_id_ = 0; ///< of the one that has seeded `random_`
    bool is_quick_ = false;
};

} // namespace nohca::firmware
