// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading incidents, and merging those of several adapters.
#include "incidents.hpp"

#include <utility>

namespace nohca::cli {
namespace {

/// More than an adapter keeps. It ends a reading that new incidents would outrun.
constexpr size_t most_incidents = 1024;

std::vector<hw::Incident> incidents_of(const Adapter& adapter) {
    std::vector<hw::Incident> all;
    while (all.size() < most_incidents) {
        const u64 after = all.empty() ? 0 : all.back().sequence.get();
        const auto next = adapter.ask(hw::QueryIncident{.viewer = hw::overseer, .after = after});
        if (next.kind == hw::IncidentKind::none)
            break;
        all.push_back(next);
    }
    return all;
}

/// The older comes first, but each list keeps its own order, in which a cause precedes its effects.
Records interleaved(const Records& one, const Records& other) {
    Records all;
    auto next = other.begin();
    for (const auto& record : one) {
        while (next != other.end() && next->item.age > record.item.age)
            all.push_back(*next++);
        all.push_back(record);
    }
    all.insert(all.end(), next, other.end());
    return all;
}

} // namespace

Records IncidentReader::news() {
    Records found;
    std::map<std::string, u64> latest;
    for (const Adapter& adapter : answering()) {
        const std::vector<hw::Incident> all = incidents_of(adapter);
        const u64 newest = latest[adapter.name] = all.empty() ? 0 : all.back().sequence.get();
        // After a reset, the numbers start again.
        const u64 seen = seen_[adapter.name] <= newest ? seen_[adapter.name] : 0;
        Records fresh;
        for (const hw::Incident& incident : all) {
            if (incident.sequence > seen)
                fresh.push_back({adapter.name, incident});
        }
        found = interleaved(found, fresh);
    }
    seen_ = std::move(latest);
    return found;
}

std::vector<Adapter> IncidentReader::answering() {
    Site site = look_at(selection_);
    const std::set<std::string> known = std::exchange(silent_, {});
    for (const Adapter& adapter : site.adapters) {
        if (!adapter.call)
            silent_.insert(adapter.name);
    }
    std::erase_if(site.adapters,
                  [&](const Adapter& each) { return !each.call && known.contains(each.name); });
    return site.answering();
}

} // namespace nohca::cli
