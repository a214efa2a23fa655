// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading the adapters' counters, faults and QPs.
#include "snapshot.hpp"

#include "adapter/clock.hpp"

namespace nohca::cli {
namespace {

AdapterSnapshot read(const Adapter& adapter) {
    AdapterSnapshot taken{adapter.name,         adapter.number,           adapter.mac,
                          adapter.state_text(), adapter.mac_is_duplicate, adapter.call != nullptr};
    if (!taken.answers)
        return taken;
    const hw::PortInfo port = adapter.ask(hw::QueryPort{});
    taken.link_up = port.link_up != 0;
    taken.rate = port.rate();
    constexpr u32 at_once = std::tuple_size_v<decltype(hw::CounterValues::values)>;
    for (u32 first = 0; first < hw::counter_count; first += at_once)
        std::copy_n(adapter.ask(hw::QueryCounters{.first = first}).values.begin(),
                    std::min(at_once, hw::counter_count - first), &taken.counters[first]);
    taken.faults = adapter.faults();
    for (hw::QpSummary qp{};
         (qp = adapter.ask(hw::ListQp{.viewer = hw::overseer, .next = qp.next})).qp !=
         hw::QpNum::none;)
        taken.qps.push_back(qp);
    std::ranges::sort(taken.qps, {}, [](const hw::QpSummary& qp) { return qp.qp.get(); });
    return taken;
}

} // namespace

Snapshot::Snapshot(const Selection& selection) {
    Site site = look_at(selection);
    is_of_server = site.is_server;
    time = adapter::Clock::read();
    for (const Adapter& each : site.adapters)
        adapters.push_back(read(each));
    uplinks = std::move(site.uplinks);
    capture = site.capture;
}

} // namespace nohca::cli
