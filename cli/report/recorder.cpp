// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Making samples of snapshots and incidents.
#include "recorder.hpp"

#include <chrono>
#include <fstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nohca/words/incident.hpp>

#include "adapter/clock.hpp"
#include "adapter/os/file.hpp"
#include "adapter/values.hpp"
#include "cli/fault_text.hpp"
#include "cli/snapshot.hpp"

namespace nohca::cli {
namespace {

using Json = nlohmann::json;

/// A server's adapters have the processes of its guests.
std::string owner_of(const hw::Creator& creator, bool is_of_server) {
    if (creator.user == hw::no_user)
        return "the kernel";
    const std::string pid = std::to_string(creator.process);
    const std::string name = is_of_server ? "" : os::first_line("/proc/" + pid + "/comm");
    return name.empty() ? "pid " + pid : fmt::format("{} (pid {})", name, pid);
}

Json sample_of(const AdapterSnapshot& adapter, bool is_of_server) {
    Json faults = Json::array();
    for (const hw::Fault& fault : adapter.faults)
        faults.push_back(fault_text(fault));
    Json qps = Json::array();
    std::map<u32, std::string> owners;
    for (const hw::QpSummary& qp : adapter.qps) {
        if (qp.transmitted_bytes == 0 && qp.received_bytes == 0)
            continue;
        std::string& owner = owners[qp.creator.process];
        if (owner.empty())
            owner = owner_of(qp.creator, is_of_server);
        qps.push_back({{"qp", raw(qp.qp.get())},
                       {"type", words::name_of(qp.type)},
                       {"pid", qp.creator.process.get()},
                       {"owner", owner},
                       {"out", qp.transmitted_bytes.get()},
                       {"in", qp.received_bytes.get()}});
    }
    return {{"adapter", adapter.name},
            {"out", adapter.counter(hw::Counter::tx_bytes)},
            {"in", adapter.counter(hw::Counter::rx_bytes)},
            {"link_downs", adapter.counter(hw::Counter::link_downs)},
            {"faults", faults},
            {"qps", qps}};
}

} // namespace

void write_page(const History& history, const std::string& file) {
    if (!(std::ofstream(file) << page_of(history) << std::flush))
        os::throw_errno("cannot write " + file);
}

Recorder::Recorder(Selection selection, Typed page, u64 interval)
    : selection_(std::move(selection)), page_(std::move(page)), interval_(interval) {
    // Those are from before the run.
    incidents_.news();
    if (page_ && !std::ofstream(*page_, std::ios::app))
        os::throw_errno("cannot write " + *page_);
}

void Recorder::sample() {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    Json line{{"time", now.count()}, {"adapters", Json::array()}, {"errors", Json::array()}};
    try {
        const Snapshot snapshot(selection_);
        for (const AdapterSnapshot& adapter : snapshot.adapters) {
            if (adapter.answers)
                line["adapters"].push_back(sample_of(adapter, snapshot.is_of_server));
        }
        for (const auto& [adapter, incident] : incidents_.news()) {
            if (hw::is_trouble(incident))
                line["errors"].push_back(
                    {{"adapter", adapter},
                     {"age", static_cast<double>(incident.age) / values::second},
                     {"text", words::Explanation(incident).c_str()}});
        }
    } catch (const std::exception&) { // NOLINT(*-empty-catch)
        // An adapter that is dead, or being reset, leaves a gap.
    }
    const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace);
    if (page_)
        history_.add(text);
    else if (std::puts(text.c_str()) < 0 || std::fflush(stdout) != 0)
        os::throw_errno("cannot write the output");
}

u64 Recorder::run(u64 now) {
    if (now >= due_) {
        const u64 began = adapter::Clock::read();
        sample();
        // On a slow machine, or with many QPs, looking is to take only a tenth of the time.
        due_ = now + std::max(interval_, 10 * (adapter::Clock::read() - began));
    }
    return due_;
}

void Recorder::finish() {
    sample();
    if (page_)
        write_page(history_, *page_);
}

} // namespace nohca::cli
