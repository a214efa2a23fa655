// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Setting and clearing a scenario's faults.
#include "player.hpp"

#include <fmt/format.h>

#include "adapter/values.hpp"
#include "cli/fault_text.hpp"

namespace nohca::cli {

Player::Player(Scenario scenario, Selection selection, bool aloud)
    : scenario_(std::move(scenario)), selection_(std::move(selection)), aloud_(aloud) {
    const Site site = look_at(selection_);
    for (const Event& event : scenario_.events) {
        if (!event.fault)
            scenario_.refuse(event.line, "only a guest of the lab can crash");
        if (event.guest && site.is_server)
            scenario_.refuse(event.line, "a server knows no guests: name an adapter");
        if (targets_of(event, site).empty())
            scenario_.refuse(event.line,
                             event.rail ? fmt::format("there is no rail {}; they count from 0, and "
                                                      "there are {}",
                                                      *event.rail, site.adapters.size())
                                        : "there is no adapter " + event.adapter.value_or(""));
    }
}

/// Outside the lab there is one machine, which stands for each guest.
std::vector<Adapter> Player::targets_of(const Event& event, const Site& site) {
    std::vector<Adapter> targets;
    for (u32 rail = 0; rail < site.adapters.size(); ++rail) {
        const Adapter& adapter = site.adapters[rail];
        if (event.rail.value_or(rail) == rail &&
            (!event.adapter || adapter.goes_by(*event.adapter)))
            targets.push_back(adapter);
    }
    return targets;
}

void Player::begin(size_t index) {
    const Event& event = scenario_.events[index];
    for (const Adapter& adapter : targets_of(event, look_at(selection_))) {
        // An adapter that is dead or stopped has no use for a fault.
        if (!adapter.call)
            continue;
        const u32 id = add_fault(adapter, event.fault.value());
        if (event.until)
            set_.emplace(index, Found<u32>{adapter.name, id});
        if (aloud_)
            fmt::print("{}: {}: {}\n", event.at == 0 ? "0s" : values::time_text(event.at),
                       adapter.name, fault_text(event.fault.value()));
    }
}

/// A reset, or the user, may have cleared it already.
void Player::end(size_t index) {
    const auto [first, last] = set_.equal_range(index);
    for (const Adapter& adapter : look_at(selection_).adapters) {
        for (auto each = first; each != last; ++each) {
            const hw::ClearFault clear{.id = each->second.item};
            if (adapter.name == each->second.adapter && adapter.call)
                adapter.call(hw::opcode_of<hw::ClearFault>, bytes_of(clear), {});
        }
    }
    set_.erase(first, last);
}

u64 Player::run(u64 now) {
    for (; next_ < steps_.size() && steps_[next_].at <= now; ++next_) {
        const Scenario::Step& step = steps_[next_];
        try {
            step.begins ? begin(step.event) : end(step.event);
        } catch (const std::exception& failure) {
            finish();
            throw std::runtime_error(fmt::format(
                "{}:{}: {}", scenario_.file, scenario_.events[step.event].line, failure.what()));
        }
    }
    std::fflush(stdout);
    return next_ < steps_.size() ? steps_[next_].at : done;
}

void Player::finish() {
    while (!set_.empty())
        end(set_.begin()->first);
}

} // namespace nohca::cli
