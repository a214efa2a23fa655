// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Adapters that the main thread has lent to another.
#pragma once

#include <future>

#include "engine.hpp"

namespace nohca::adapter {

/// The thread has an engine and a switch of its own, and reads one flag that the main thread can
/// set. Nothing else is shared, so there is nothing to lock.
///
/// All members are for the main thread.
class Loan final : fabric::Recall, Pinned {
public:
    /// Throws std::system_error, and has then lent nothing.
    Loan(std::vector<Slot*> slots, Engine& lender, const fabric::Switch& fabric,
         const os::RunQueue& run_queue);
    ~Loan();

    bool is_over() const { return !outcome_.valid(); }
    /// Waits for the end of the thread's round, and gives the adapters back to the lender.
    void recall() override;

private:
    void run();
    void take_back();

    std::vector<Slot*> slots_;
    Engine& lender_;
    fabric::Island island_;
    Engine engine_;
    std::atomic<bool> recalled_ = false;
    os::Descriptor end_; ///< either thread writes it, and so wakes the other
    os::Watch own_watch_;
    std::optional<os::Watch> lenders_watch_;
    std::future<void> outcome_;
};

} // namespace nohca::adapter
