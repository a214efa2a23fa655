// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading samples. recorder.cpp writes them.
#include "history.hpp"

#include <nlohmann/json.hpp>

#include "cli/snapshot.hpp"

namespace nohca::cli {
namespace {

using Json = nlohmann::json;

constexpr size_t most_points = 1024;

bool add_mark(History::Adapter& adapter, std::vector<History::Mark>& marks, History::Mark mark) {
    const bool fits = marks.size() < History::most_marks;
    if (fits)
        marks.push_back(std::move(mark));
    else
        ++adapter.marks_left_out;
    return fits;
}

void add_faults(History::Adapter& adapter, const Json& sample, double time) {
    for (const auto& [text, index] : adapter.standing)
        adapter.faults[index].until = time;
    std::map<std::string, size_t> standing;
    for (const Json& fault : sample.at("faults")) {
        const auto text = fault.get<std::string>();
        if (const auto known = adapter.standing.find(text); known != adapter.standing.end())
            standing.insert(*known);
        else if (add_mark(adapter, adapter.faults, {time, time, text}))
            standing[text] = adapter.faults.size() - 1;
    }
    // It may have come back between two samples.
    const u64 downs = sample.at("link_downs");
    if (downs > std::exchange(adapter.link_downs, downs).value_or(downs) &&
        !standing.contains("link-down"))
        add_mark(adapter, adapter.faults, {time, time, "link-down"});
    adapter.standing = std::move(standing);
}

void add_qps(History::Adapter& adapter, const Json& sample, double time) {
    for (const Json& each : sample.at("qps")) {
        const auto [place, is_new] = adapter.qps.try_emplace({each.at("qp"), each.at("pid")});
        History::Qp& qp = place->second;
        if (is_new) {
            qp = {each.at("qp"), each.at("type"), each.at("owner")};
            // Its traffic has begun since the adapter's last sample.
            if (!adapter.traffic.points().empty())
                qp.traffic.add({adapter.traffic.total().time});
        }
        qp.traffic.add({time, each.at("out"), each.at("in")});
    }
}

} // namespace

void Traffic::add(const Point& totals) {
    if (points_.empty()) {
        points_.push_back({totals.time});
    } else if (totals.time > latest_.time) {
        const Point sum{totals.time, total().out + growth(latest_.out, totals.out),
                        total().in + growth(latest_.in, totals.in)};
        if (count_++ % stride_ != 0)
            points_.pop_back();
        points_.push_back(sum);
    } else {
        return;
    }
    latest_ = totals;
    if (points_.size() <= most_points)
        return;
    for (size_t index = 1; index <= most_points / 2; ++index)
        points_[index] = points_[2 * index];
    points_.resize(most_points / 2 + 1);
    stride_ *= 2;
    count_ = 0;
}

void History::add(const std::string& line) try {
    const Json json = Json::parse(line);
    const double time = json.at("time");
    start = end == 0 ? time : std::min(start, time);
    end = std::max(end, time);
    if (json.contains("note") && notes.size() < most_marks)
        notes.push_back({time, time, json.at("note")});
    const std::string machine = json.value("machine", "");
    const auto adapter_of = [&](const Json& item) -> Adapter& {
        return adapters[machine + (machine.empty() ? "" : ", ") +
                        item.at("adapter").get<std::string>()];
    };
    for (const Json& sample : json.value("adapters", Json::array())) {
        Adapter& adapter = adapter_of(sample);
        add_faults(adapter, sample, time);
        add_qps(adapter, sample, time);
        adapter.traffic.add({time, sample.at("out"), sample.at("in")});
    }
    for (const Json& error : json.value("errors", Json::array())) {
        const double when = std::max(time - error.at("age").get<double>(), start);
        Adapter& adapter = adapter_of(error);
        add_mark(adapter, adapter.errors, {when, when, error.at("text")});
    }
} catch (const Json::exception&) {
    throw std::invalid_argument("this is no line of nohca report --json");
}

} // namespace nohca::cli
