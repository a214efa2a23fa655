// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Whose turn it is: the QPs that have work or are being watched, and those that wait for a wire.
#pragma once

#include "device.hpp"
#include "qp.hpp"

namespace nohca::firmware {

/// A QP that is asleep is in no list, so idle QPs cost nothing.
class Scheduler {
public:
    Scheduler(Board& board, Counters& counters) : board_(board), counters_(counters) {}

    void wake(Qp& qp) {
        woken_ = true;
        if (!qp.Link<Scheduled>::linked())
            awake_.push_back(qp);
    }

    /// Gives the stalled QPs the next turns, longest waiting first.
    void resume();
    u32 resumptions() const { return resumptions_; }

    /// Gives some QPs a turn each. A QP sleeps when it has done nothing for the watch's time.
    Activity run(Watch watch);
    bool has_work() const { return woken_ || !awake_.empty(); }

private:
    bool take_turn(Qp& qp, Watch watch);

    Board& board_;
    Counters& counters_;
    List<Qp, Scheduled> awake_;
    List<Qp, Stalled> stalled_;
    u32 resumptions_ = 0;
    bool woken_ = false;
};

} // namespace nohca::firmware
