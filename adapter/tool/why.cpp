// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca why`: the adapters' incidents, in words.
#include <map>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include <nohca/words/incident.hpp>

#include "adapter/values.hpp"
#include "fault_text.hpp"
#include "json.hpp"

namespace nohca::tool {
namespace {

using Records = std::vector<Found<hw::Incident>>;

/// More than an adapter keeps. It ends a reading that new incidents would outrun.
constexpr size_t most_incidents = 1024;
constexpr useconds_t follow_interval_us = 500'000;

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

/// `seen` has the last sequence number of each adapter.
Records news(const Selection& selection, std::map<std::string, u64>& seen) {
    Records found;
    const std::map<std::string, u64> before = std::exchange(seen, {});
    for (const Adapter& adapter : look_at(selection).answering()) {
        const std::vector<hw::Incident> all = incidents_of(adapter);
        const u64 latest = seen[adapter.name] = all.empty() ? 0 : all.back().sequence.get();
        // After a reset, the numbers start again.
        const auto known = before.find(adapter.name);
        const u64 after = known != before.end() && known->second <= latest ? known->second : 0;
        Records fresh;
        for (const hw::Incident& incident : all) {
            if (incident.sequence > after)
                fresh.push_back({adapter.name, incident});
        }
        found = interleaved(found, fresh);
    }
    return found;
}

void print_line(const Found<hw::Incident>& record) {
    const hw::Creator& creator = record.item.creator;
    fmt::print("{}, {} ago{}: {}\n", record.adapter,
               words::Text().add_duration(record.item.age).c_str(),
               creator.user == hw::no_user ? "" : fmt::format(", pid {}", creator.process.get()),
               words::Explanation(record.item).c_str());
}

} // namespace

void why(const Selection& selection, const WhyArguments& arguments) {
    const hw::QpNum qp = arguments.qp ? parse_qp(*arguments.qp) : hw::QpNum::none;
    const u64 pid = arguments.pid ? values::parse_number("--pid", *arguments.pid, 1, INT32_MAX) : 0;
    size_t last = arguments.last ? values::parse_number("--last", *arguments.last, 0) : SIZE_MAX;
    const auto is_unwanted = [&](const Found<hw::Incident>& each) {
        return (qp != hw::QpNum::none && each.item.qp != qp) ||
               (pid != 0 && each.item.creator.process != pid);
    };

    for (std::map<std::string, u64> seen;; last = SIZE_MAX) {
        Records records = news(selection, seen);
        std::erase_if(records, is_unwanted);
        if (records.empty() && !arguments.follow && !arguments.json)
            fmt::print(stderr, "nohca: no incident is on record\n");
        for (const auto& record : std::span(records).last(std::min(last, records.size())))
            arguments.json ? print_json(record) : print_line(record);
        if (!arguments.follow)
            return;
        std::fflush(stdout);
        usleep(follow_interval_us);
    }
}

} // namespace nohca::tool
