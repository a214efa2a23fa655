// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca why`: the adapters' incidents, in words.
#include <thread>

#include <fmt/format.h>

#include <nohca/words/incident.hpp>

#include "adapter/values.hpp"
#include "commands.hpp"
#include "fault_text.hpp"
#include "incidents.hpp"
#include "json.hpp"

namespace nohca::cli {
namespace {

constexpr std::chrono::milliseconds follow_interval{500};
using values::second;
constexpr u64 year = second * 3600 * 24 * 365;

void print_line(const Found<hw::Incident>& record) {
    const hw::Creator& creator = record.item.creator;
    fmt::print("{}, {} ago{}: {}\n", record.adapter,
               words::Text().add_duration(record.item.age).c_str(),
               creator.user == hw::no_user ? "" : fmt::format(", pid {}", creator.process.get()),
               words::Explanation(record.item).c_str());
}

void require_none_failed(const Site& site) {
    for (const Adapter& adapter : site.adapters) {
        if (adapter.state == Adapter::State::failed)
            throw std::runtime_error(adapter.name + " has failed");
    }
}

struct WhyArguments {
    Selection selection;
    Typed qp;
    Typed pid;
    Typed last;
    Typed since;
    bool check = false;
    bool follow = false;
    bool json = false;
};

void why(const WhyArguments& typed) {
    const hw::QpNum qp = typed.qp ? parse_qp(*typed.qp) : hw::QpNum::none;
    const u64 pid = typed.pid ? values::parse_number("--pid", *typed.pid, 1, INT32_MAX) : 0;
    const size_t last = typed.last ? values::parse_number("--last", *typed.last, 0) : SIZE_MAX;
    const u64 since =
        typed.since ? values::parse_time("--since", *typed.since, year, second) : ~u64{0};

    if (typed.check)
        require_none_failed(look_at(typed.selection));

    IncidentReader reader(typed.selection);
    const auto wanted_news = [&] {
        Records records = reader.news();
        std::erase_if(records, [&](const Found<hw::Incident>& each) {
            return (qp != hw::QpNum::none && each.item.qp != qp) ||
                   (pid != 0 && each.item.creator.process != pid) || each.item.age > since ||
                   (typed.check && !hw::is_trouble(each.item));
        });
        return records;
    };
    const auto print = [&](std::span<const Found<hw::Incident>> records) {
        for (const auto& record : records)
            typed.json ? print_json(record) : print_line(record);
    };

    const Records on_record = wanted_news();
    if (on_record.empty() && !typed.follow && !typed.json && !typed.check)
        fmt::print(stderr, "nohca: no incident is on record\n");
    print(std::span(on_record).last(std::min(last, on_record.size())));
    if (typed.check && !on_record.empty())
        throw std::runtime_error(fmt::format("{} {} gone wrong", on_record.size(),
                                             on_record.size() == 1 ? "thing has" : "things have"));
    while (typed.follow) {
        std::fflush(stdout);
        std::this_thread::sleep_for(follow_interval);
        print(wanted_news());
    }
}

} // namespace

void describe_why(Command program) {
    Command command =
        program.add("why", "Explain failed requests, refused connections and dropped packets");
    WhyArguments& typed = command.runs(why);
    typed.selection.describe(command);
    command.option("--qp", "N", typed.qp, "Only those of this QP");
    command.option("--pid", "N", typed.pid, "Only those of this process");
    command.option("-n,--last", "N", typed.last, "Only the latest N");
    command.option("--since", "TIME", typed.since, "Only those of the last 30s, 5m or 2h");
    const Option follow = command.flag("-f,--follow", typed.follow, "Go on printing new ones");
    command
        .flag("--check", typed.check,
              "Leave out what a healthy program causes too, and fail if anything is left")
        .excludes(follow);
    command.flag("--json", typed.json, "Print a JSON object on a line for each");
}

} // namespace nohca::cli
