// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Spreads a server's adapters over threads, by who talks to whom.
#pragma once

#include <list>

#include "loan.hpp"

namespace nohca::adapter {

/// Adapters that talk to each other need one thread, since a burst is one copy from guest to guest.
/// So only whole groups are lent, and never one that uses a wire. A frame into or out of a group
/// brings it back to the main thread.
class Lender : Pinned {
public:
    /// `threads` counts the main one.
    Lender(Engine& main, fabric::Switch& fabric, const os::RunQueue& run_queue, u32 threads)
        : main_(main), fabric_(fabric), run_queue_(run_queue), threads_(threads) {}

    /// Between rounds.
    void consider() {
        if (threads_ > 1 && main_.clock().now() >= next_plan_) [[unlikely]]
            plan();
    }

    void recall_all();

private:
    void plan();

    Engine& main_;
    fabric::Switch& fabric_;
    const os::RunQueue& run_queue_;
    u32 threads_;
    Time next_plan_ = 0;
    Time next_regrouping_ = 0;
    std::list<Loan> loans_;
};

} // namespace nohca::adapter
