// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Choosing the groups that are lent.
#include "lender.hpp"

#include <map>

#include <spdlog/spdlog.h>

namespace nohca::adapter {
namespace {

constexpr Time plan_interval = 2 * firmware::millisecond;
/// Adapters that no longer talk stay in one group for up to this long.
constexpr Time group_memory = 1000 * firmware::millisecond;
/// Since the last plan. A group with fewer is not worth a thread.
constexpr u64 least_busy_rounds = 4;

struct Load {
    void add(const Load& other) {
        busy_rounds += other.busy_rounds;
        slots.insert(slots.end(), other.slots.begin(), other.slots.end());
    }

    u64 busy_rounds = 0;
    std::vector<Slot*> slots;
};

} // namespace

void Lender::recall_all() {
    for (Loan& loan : loans_)
        loan.recall();
    loans_.clear();
    if (const Time now = main_.clock().now(); now >= next_regrouping_) {
        fabric_.forget_groups();
        next_regrouping_ = now + group_memory;
        next_plan_ = now + plan_interval;
    }
}

void Lender::plan() {
    next_plan_ = main_.clock().now() + plan_interval;
    loans_.remove_if([](const Loan& loan) { return loan.is_over(); });
    if (loans_.size() + 1 == threads_)
        return;

    std::map<const fabric::Port*, Load> groups;
    for (Slot* slot : main_.slots()) {
        Load& group = groups[&fabric::Switch::group_of(slot->card)];
        group.busy_rounds += std::exchange(slot->busy_rounds, 0);
        group.slots.push_back(slot);
    }
    std::vector<Load> shares(threads_ - loans_.size()); // the first is the main thread's
    std::vector<Load> movable;
    for (auto& [head, group] : groups) {
        if (fabric_.group_has_wire(*head))
            shares[0].add(group);
        else if (group.busy_rounds >= least_busy_rounds)
            movable.push_back(std::move(group));
    }
    std::ranges::sort(movable, std::greater(), &Load::busy_rounds);
    for (const Load& group : movable)
        std::ranges::min_element(shares, {}, &Load::busy_rounds)->add(group);

    try {
        for (Load& share : std::span(shares).subspan(1)) {
            if (!share.slots.empty())
                loans_.emplace_back(std::move(share.slots), main_, fabric_, run_queue_);
        }
    } catch (const std::system_error& error) {
        threads_ = loans_.size() + 1;
        spdlog::warn("cannot have more than {} threads: {}", threads_, error.what());
    }
}

} // namespace nohca::adapter
