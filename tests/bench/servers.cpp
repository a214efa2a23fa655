// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// nohca-bench-servers tap|scale|threads: large writes between two real servers, as JSON.
//
// Scripted clients stand in for the guests. They keep their queues full and sleep, so that the two
// servers have the machine to themselves.
#include <deque>
#include <iostream>
#include <map>
#include <numeric>
#include <thread>

#include <nlohmann/json.hpp>

#include <nohca/hw/diagnostics.hpp>

#include "bare_tap.hpp"
#include "tests/adapter/guest.hpp"

namespace nohca::bench {
namespace {

using nlohmann::json;
using test::Guest;

constexpr u32 message = 256 * 1024;

double sum(const std::vector<double>& values) {
    return std::reduce(values.begin(), values.end());
}

double least_over_mean(const std::vector<double>& values) {
    const auto count = static_cast<double>(values.size());
    return values.empty() ? 1 : std::ranges::min(values) * count / sum(values);
}

/// Adapter i is on server i % 2.
class TwoServers {
public:
    TwoServers(u32 adapters, bool over_tap, hw::Mtu mtu, u32 threads = 1) : mtu_(mtu) {
        for (u32 side = 0; side < 2; ++side) {
            std::vector<std::string> command{"serve", "--threads", std::to_string(threads)};
            for (u32 index = side; index < adapters; index += 2)
                command.push_back(directory_ / std::to_string(index));
            command.emplace_back(over_tap ? "--tap" : side == 0 ? "--listen" : "--connect");
            command.push_back(over_tap ? "tap" + std::to_string(side) : directory_ / "wire");
            if (!servers_.emplace_back(command).ready())
                throw std::runtime_error(servers_.back().errors());
        }
        for (u32 index = 0; index < adapters; ++index)
            guests_.emplace_back(directory_ / std::to_string(index), index + 1, adapters);
        completed_.resize(adapters, std::vector<u64>(adapters));
    }

    u32 depth = 16;

    Guest& guest(u32 index) { return guests_[index]; }

    /// QP j of guest i leads to guest j.
    void start_flow(u32 from, u32 to) {
        if (!std::ranges::count(flows_, std::pair(to, from))) {
            guests_[from].connect_to(guests_[to], {to, from, mtu_});
            guests_[to].connect_to(guests_[from], {from, to, mtu_});
        }
        flows_.emplace_back(from, to);
    }

    struct Result {
        Samples total; ///< Gb/s
        /// The slowest flow's rate over its fair share. The flows that cross the wire share what
        /// it carries equally, and so do those within a server share the rest.
        Samples slowest;
        Samples crossing; ///< Gb/s on the wire
    };

    Result measure(double seconds) {
        if (!std::exchange(started_, true)) {
            for (const auto& [from, to] : flows_)
                for (u32 count = 0; count < depth; ++count)
                    post(from, to);
        }
        const auto refill = [this] { return gigabits(1.0 * message * reap_and_post()); };
        rate_of(refill, 1.2);
        Result result{};
        for (size_t round = 0; round < result.total.size(); ++round) {
            for (auto& row : completed_)
                std::ranges::fill(row, 0);
            result.total[round] = rate_of(refill, seconds);
            std::array<std::vector<double>, 2> counts; // within a server, and across
            for (const auto& [from, to] : flows_)
                counts[(from ^ to) % 2].push_back(static_cast<double>(completed_[from][to]));
            result.slowest[round] =
                std::min(least_over_mean(counts[0]), least_over_mean(counts[1]));
            result.crossing[round] = result.total[round] / (1 + sum(counts[0]) / sum(counts[1]));
        }
        return result;
    }

private:
    void post(u32 from, u32 to) {
        guests_[from].post_send(hw::SendOpcode::write, 0, message, message, to);
    }

    u32 reap_and_post() {
        std::this_thread::sleep_for(std::chrono::microseconds(500));
        u32 count = 0;
        for (u32 from = 0; from < guests_.size(); ++from) {
            for (; const auto entry = guests_[from].next_completion(); ++count) {
                if (entry->status != hw::CompletionStatus::success)
                    throw std::runtime_error("a write failed");
                ++completed_[from][entry->owner];
                post(from, entry->owner);
            }
        }
        return count;
    }

    hw::Mtu mtu_;
    test::Directory directory_;
    std::deque<test::Program> servers_;
    std::deque<Guest> guests_;
    std::vector<std::pair<u32, u32>> flows_;
    std::vector<std::vector<u64>> completed_;
    bool started_ = false;
};

json over_tap() {
    constexpr u32 payload = 4096;
    constexpr u32 headers_and_icrc = 14 + 20 + 8 + 12 + 4;
    make_taps();
    Samples bare = bare_frames_per_second(payload + headers_and_icrc);
    for (double& rate : bare)
        rate *= gigabits(payload);

    TwoServers servers(2, true, hw::Mtu::bytes_4096);
    servers.start_flow(0, 1);
    const Samples lossless = servers.measure(0.4).total;
    servers.guest(1).run(hw::SetFault{{.odds = hw::certain / 100, .kind = hw::FaultKind::loss}});
    return {{"bare", bare}, {"lossless", lossless}, {"lossy", servers.measure(0.4).total}};
}

json at_scale() {
    constexpr u32 adapters = 16;
    using Pattern = bool (*)(u32 from, u32 to);
    const std::array<std::pair<std::string, Pattern>, 3> patterns{{
        {"one pair", [](u32 from, u32 to) { return from == 1 && to == 0; }},
        {"many to one", [](u32 from, u32 to) { return from != 0 && to == 0; }},
        {"all to all", [](u32 from, u32 to) { return from != to; }},
    }};
    json figures;
    for (const u32 interface_mtu : {1500, 9000}) {
        for (const auto& [name, sends] : patterns) {
            TwoServers servers(adapters, false, hw::path_mtu_for(interface_mtu));
            for (u32 pair = 0; pair < adapters * adapters; ++pair) {
                if (sends(pair / adapters, pair % adapters))
                    servers.start_flow(pair / adapters, pair % adapters);
            }
            const auto [total, slowest, crossing] = servers.measure(0.5);
            const std::string title = name + ", MTU " + std::to_string(interface_mtu);
            figures[title] = total;
            figures[title + ", slowest"] = slowest;
            figures[title + ", crossing"] = crossing;
        }
    }
    return figures;
}

/// Two pairs, both within the first server.
json on_threads() {
    json figures;
    for (const u32 threads : {1, 2}) {
        TwoServers servers(8, false, hw::Mtu::bytes_4096, threads);
        servers.depth = 128; // enough for the time that the clients sleep
        servers.start_flow(0, 2);
        servers.start_flow(4, 6);
        figures[std::to_string(threads)] = servers.measure(0.5).total;
    }
    return figures;
}

} // namespace
} // namespace nohca::bench

int main(int count, char** arguments) try {
    using namespace nohca::bench;
    const std::map<std::string, json (*)()> kinds{
        {"tap", over_tap}, {"scale", at_scale}, {"threads", on_threads}};
    const auto kind = kinds.find(count == 2 ? arguments[1] : "");
    if (kind == kinds.end())
        throw std::runtime_error("the argument is tap, scale or threads");
    std::cout << kind->second() << '\n';
} catch (const std::exception& error) {
    std::cerr << "nohca-bench-servers: " << error.what() << '\n';
    return 1;
}
