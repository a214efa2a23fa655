// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca top`: rates, from one snapshot to the next.
#include <map>
#include <sstream>
#include <thread>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "adapter/values.hpp"
#include "commands.hpp"
#include "fault_text.hpp"
#include "layout.hpp"

namespace nohca::cli {
namespace {

using values::second;

class Frame {
public:
    Frame(const Snapshot& before, const Snapshot& now, size_t lines)
        : seconds_(static_cast<double>(now.time - before.time) / second) {
        for (const AdapterSnapshot& adapter : now.adapters) {
            const auto old =
                std::ranges::find(before.adapters, adapter.name, &AdapterSnapshot::name);
            add(old != before.adapters.end() ? *old : adapter, adapter,
                lines / now.adapters.size());
        }
        // Uplinks have no identity but their place.
        const bool same = before.uplinks.size() == now.uplinks.size();
        for (size_t index = 0; index < now.uplinks.size(); ++index)
            add((same ? before : now).uplinks[index], now.uplinks[index]);
        text_ += capture_lines(now.capture);
    }

    const std::string& text() const { return text_; }

private:
    std::string rate(u64 grown) const {
        return values::rounded(static_cast<double>(grown) / seconds_);
    }

    void add(const AdapterSnapshot& before, const AdapterSnapshot& now, size_t lines) {
        using enum hw::Counter;
        const auto of = [&](hw::Counter which, u64 scale = 1) {
            return rate(scale * growth(before.counter(which), now.counter(which)));
        };
        std::string head = heading(now);
        if (now.answers) {
            head += fmt::format("  out {}b/s, {} packets/s; in {}b/s, {} packets/s\n",
                                of(tx_bytes, 8), of(tx_packets), of(rx_bytes, 8), of(rx_packets));
            head += fmt::format(
                "  each second: {} resent, {} timeouts, {} RNRs in, {} out, {} errors; "
                "stalls: {} window, {} wire\n",
                of(retransmitted_packets), of(ack_timeouts), of(rx_rnr_naks), of(tx_rnr_naks),
                of(error_completions), of(window_stalls), of(wire_stalls));
        }
        for (const hw::Fault& fault : now.faults)
            head += "  " + fault_line(fault) + '\n';
        text_ += head;
        // The table's heading, and the line about those left out, need room too.
        const size_t used = std::ranges::count(head, '\n') + 2;
        if (!now.qps.empty())
            add_qps(before, now, lines - std::min(lines, used));
    }

    /// The busiest come first.
    void add_qps(const AdapterSnapshot& before, const AdapterSnapshot& now, size_t most) {
        std::map<hw::QpNum, hw::QpSummary> earlier;
        for (const hw::QpSummary& qp : before.qps)
            earlier[qp.qp] = qp;
        std::multimap<std::pair<u64, u32>, Row, std::greater<>> ranked;
        for (const hw::QpSummary& qp : now.qps) {
            const hw::QpSummary& old = earlier[qp.qp];
            const u64 sent = growth(old.sent_bytes, qp.sent_bytes);
            const u64 received = growth(old.received_bytes, qp.received_bytes);
            ranked.emplace(
                std::pair(sent + received, qp.outstanding.get()),
                qp_row(qp, {rate(8 * sent), rate(8 * received),
                            rate(growth(old.sent_messages, qp.sent_messages)),
                            rate(growth(old.retransmitted_packets, qp.retransmitted_packets)),
                            rate(growth(old.rnr_naks_received, qp.rnr_naks_received) +
                                 growth(old.rnr_naks_sent, qp.rnr_naks_sent))}));
        }
        std::vector<Row> rows{qp_headings({"OUT-b/s", "IN-b/s", "MSG/s", "RESENT/s", "RNR/s"})};
        for (auto& [rank, row] : ranked) {
            if (rows.size() <= most)
                rows.push_back(std::move(row));
        }
        text_ += table(rows, "  ");
        if (ranked.size() > most)
            text_ += fmt::format("  and {} more\n", ranked.size() - most);
    }

    void add(const control::UplinkEntry& before, const control::UplinkEntry& now) {
        text_ += heading(now) + "  each second:";
        for (const auto& [name, member] : uplink_counters) {
            const u64 grown = growth(before.counters.*member, now.counters.*member);
            if (grown != 0 || std::string_view(name).starts_with("frames"))
                text_ += fmt::format(" {} {}", name, rate(grown));
        }
        text_ += '\n';
    }

    double seconds_;
    std::string text_;
};

void show(const Snapshot& before, const Snapshot& now) {
    winsize window{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_row == 0) {
        fmt::print("{}\n", Frame(before, now, SIZE_MAX).text());
        return;
    }
    const size_t lines = window.ws_row - 1;
    std::istringstream frame(
        Frame(before, now, lines - std::min(lines, 2 * now.uplinks.size())).text());
    // Each line is written over the old one, so that nothing flickers.
    std::string screen = "\033[H";
    std::string line;
    for (size_t count = 0; count < lines && std::getline(frame, line); ++count)
        screen += "\033[K" + line.substr(0, window.ws_col) + '\n';
    fmt::print("{}\033[J", screen);
}

struct TopArguments {
    Selection selection;
    Typed interval;
    Typed count;
};

void top(const TopArguments& typed) {
    const auto& [selection, interval, count] = typed;
    const std::chrono::nanoseconds pause(
        values::parse_time("--interval", interval.value_or("1"), 3600 * second, second));
    const u64 frames = count ? values::parse_number("--count", *count, 1) : ~u64{0};
    Snapshot before(selection);
    for (u64 frame = 0; frame < frames; ++frame) {
        std::this_thread::sleep_for(pause);
        Snapshot now(selection);
        show(before, now);
        std::fflush(stdout);
        before = std::move(now);
    }
}

} // namespace

void describe_top(Command program) {
    Command command = program.add("top", "Show rates, retransmissions and stalls, live");
    TopArguments& typed = command.runs(top);
    typed.selection.describe(command);
    command.option("-i,--interval", "TIME", typed.interval, "Between two frames (default: 1s)");
    command.option("-n,--count", "N", typed.count, "End after N frames (default: at Ctrl-C)");
}

} // namespace nohca::cli
