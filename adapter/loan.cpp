// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Handing adapters to a thread, and taking them back.
#include "loan.hpp"

#include <sys/eventfd.h>

namespace nohca::adapter {
namespace {

fabric::MacTable addresses_of(const std::vector<Slot*>& slots, fabric::MacTable table) {
    table.forget_if([&](const fabric::Port& port) {
        return std::ranges::none_of(slots, [&](const Slot* slot) { return &slot->card == &port; });
    });
    return table;
}

} // namespace

Loan::Loan(std::vector<Slot*> slots, Engine& lender, const fabric::Switch& fabric,
           const os::RunQueue& run_queue)
    : slots_(std::move(slots)), lender_(lender), island_(addresses_of(slots_, fabric.table())),
      engine_(run_queue), end_(os::check(eventfd(0, EFD_CLOEXEC), "eventfd")),
      own_watch_(engine_.poller(), end_.get(), [](u32) {}),
      lenders_watch_(std::in_place, lender.poller(), end_.get(), [this](u32) { recall(); }) {
    for (Slot* slot : slots_) {
        lender_.give_up(*slot);
        fabric::Switch::set_away(slot->card, this);
    }
    try {
        const pci::StopsUnheard unheard;
        outcome_ = std::async(std::launch::async, &Loan::run, this);
    } catch (const std::system_error&) {
        take_back();
        throw;
    }
}

Loan::~Loan() {
    recalled_ = true;
    eventfd_write(end_.get(), 1);
}

void Loan::run() {
    const auto finish = [](Loan* loan) {
        while (!loan->engine_.slots().empty())
            loan->engine_.give_up(*loan->engine_.slots().back());
        eventfd_write(loan->end_.get(), 1);
    };
    const std::unique_ptr<Loan, decltype(finish)> finisher(this);
    const pci::StopWatch stop_watch;
    for (Slot* slot : slots_)
        engine_.take(*slot, &island_);
    while (!recalled_.load(std::memory_order_relaxed)) {
        const bool again = engine_.round([] {}) || engine_.has_work();
        if (island_.is_stranded())
            return;
        if (again)
            engine_.spin();
        else
            engine_.sleep();
    }
}

void Loan::recall() {
    if (is_over())
        return;
    recalled_ = true;
    eventfd_write(end_.get(), 1);
    outcome_.wait();
    take_back();
    outcome_.get();
}

void Loan::take_back() {
    lenders_watch_.reset();
    for (Slot* slot : slots_) {
        fabric::Switch::set_away(slot->card, nullptr);
        lender_.take(*slot);
        slot->card.resume();
    }
}

} // namespace nohca::adapter
