// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What each kind of fault takes on the command line.
#include "fault_text.hpp"

#include <fmt/ranges.h>

#include <nohca/words/names.hpp>

#include "adapter/values.hpp"
#include "process/common/fabric.hpp"

namespace nohca::cli {
namespace {

using enum hw::FaultKind;
using values::folded;

constexpr std::array way_names{"both", "in", "out"};

hw::FaultKind parse_kind(const std::string& text) {
    const auto names = std::span(words::fault_names).subspan(1);
    const auto found = std::ranges::find(names, folded(text));
    if (found == names.end())
        throw std::invalid_argument(
            fmt::format("'{}' is not a fault; there are: {}", text, fmt::join(names, ", ")));
    return hw::FaultKind(found - names.begin() + 1);
}

hw::CompletionStatus parse_status(const std::string& text) {
    const std::string typed = folded(text);
    for (u8 value = 1; value <= raw(hw::last_status); ++value) {
        const std::string name = folded(words::status_names[value]);
        if (typed == name || typed == "ibv-wc-" + name || typed == std::to_string(value))
            return hw::CompletionStatus{value};
    }
    throw std::invalid_argument(
        fmt::format("--status: '{}' is neither an error of enum ibv_wc_status, such as "
                    "REM_ACCESS_ERR, nor a number from 1 to {}",
                    text, raw(hw::last_status)));
}

hw::Way parse_way(const std::string& text) {
    const auto* found = std::ranges::find(way_names, folded(text));
    if (found == way_names.end())
        throw std::invalid_argument(fmt::format("--direction: '{}' is not in, out or both", text));
    return hw::Way(found - way_names.begin());
}

bool has_odds(hw::FaultKind kind) {
    return (kind >= loss && kind <= corruption) || kind == ack_loss;
}

bool has_status(hw::FaultKind kind) {
    return kind == fail_request || kind == fail_late;
}

void refuse_strangers(hw::FaultKind kind, const FaultArguments& arguments) {
    const auto only_if = [&](bool fits, const Typed& given, const char* name) {
        if (given && !fits)
            throw std::invalid_argument(fmt::format("{} takes no {}", words::name_of(kind), name));
    };
    only_if(kind != link_down, arguments.value, "value");
    only_if(kind != link_down && kind != mailbox_timeout, arguments.qp, "--qp");
    only_if(kind == delay, arguments.odds, "--odds");
    only_if(kind == reordering, arguments.hold, "--hold");
    only_if(has_status(kind), arguments.status, "--status");
    only_if(has_seed(kind), arguments.seed, "--seed");
    only_if(hw::counts_events(kind), arguments.process, "--process");
    only_if(hw::strikes_packets(kind), arguments.direction, "--direction");
    only_if(hw::strikes_packets(kind) && !(kind == partition && arguments.value), arguments.peer,
            kind == partition ? "--peer beside its address" : "--peer");
}

} // namespace

bool has_seed(hw::FaultKind kind) {
    return has_odds(kind) || kind == shuffle;
}

hw::QpNum parse_qp(const std::string& text) {
    return hw::QpNum(values::parse_number("--qp", text, 1, raw(hw::QpNum::multicast) - 1));
}

hw::Fault parse_fault(const FaultArguments& arguments, u64 default_seed) {
    hw::Fault fault{.kind = parse_kind(arguments.kind), .seed = default_seed};
    refuse_strangers(fault.kind, arguments);
    const std::string name = words::name_of(fault.kind);
    const Typed& value = arguments.value;
    const auto needed = [&](const char* example) {
        if (!value)
            throw std::invalid_argument(fmt::format("{} needs a value, such as {}", name, example));
        return *value;
    };

    switch (fault.kind) {
    case loss:
    case ack_loss:
    case duplication:
    case corruption:
        fault.odds = values::parse_odds(name, needed("5%"));
        break;
    case reordering:
        fault.odds = values::parse_odds(name, needed("5%"));
        fault.amount =
            values::parse_time("--hold", arguments.hold.value_or("1ms"), hw::longest_delay);
        break;
    case delay:
        fault.amount = values::parse_time(name, needed("10ms"), hw::longest_delay);
        fault.odds = values::parse_odds("--odds", arguments.odds.value_or("100%"));
        break;
    case slow_paging:
        fault.amount = values::parse_time(name, value.value_or("10ms"), hw::longest_delay);
        break;
    case rate:
        fault.amount = values::parse_rate(name, needed("100Mbit"), hw::lowest_rate);
        break;
    case partition:
        fault.peer = values::parse_address(name, value.value_or("::"));
        break;
    case shuffle:
        fault.amount = values::parse_time(name, value.value_or("2ms"), hw::longest_shuffle);
        break;
    case fail_request:
    case fail_late:
        fault.status = parse_status(
            arguments.status.value_or(fault.kind == fail_late ? "RETRY_EXC_ERR" : "GENERAL_ERR"));
        [[fallthrough]];
    case cq_overrun:
    case mailbox_timeout:
        fault.amount = values::parse_number(name, value.value_or("1"), 1);
        break;
    default:
        fault.amount = value ? values::parse_number(name, *value, 1) : 0;
    }
    if (arguments.peer)
        fault.peer = values::parse_address("--peer", *arguments.peer);
    if (arguments.direction)
        fault.way = parse_way(*arguments.direction);
    if (fault.kind == corruption && fault.way == hw::Way::out)
        throw std::invalid_argument(
            "corrupt strikes only packets that come in: set it at the peer");
    if (arguments.qp)
        fault.qp = parse_qp(*arguments.qp);
    if (arguments.process)
        fault.process = static_cast<u16>(
            values::parse_number("--process", *arguments.process, 1, process::slot_count - 2));
    if (arguments.seed)
        fault.seed = values::parse_number("--seed", *arguments.seed, 0);
    return fault;
}

void FaultArguments::describe(Command command) {
    command.option("FAULT", "", kind, "One of those below").required();
    command.option("VALUE", "", value, "What that fault takes");
    command.option("--qp", "N", qp, "Aim it at this QP (default: at all)");
    command.option("--peer", "ADDRESS", peer, "For packets: only those from and to this peer");
    command.option("--direction", "in|out", direction, "For packets: only one way");
    command.option("--process", "N", process,
                   "Under nohca run: count only in the Nth process that opens the device");
    command.option("--seed", "N", seed,
                   "Chooses the packets of a share, or a shuffle's delays (default: 1)");
    command.option("--odds", "SHARE", odds, "For delay: of which share (default: 100%)");
    command.option("--hold", "TIME", hold, "For reorder: how long (default: 1ms)");
    command.option("--status", "STATUS", status,
                   "For fail-request and fail-late: such as REM_ACCESS_ERR or 10 (default: "
                   "GENERAL_ERR and RETRY_EXC_ERR)");
}

hw::Fault parse_fault_line(const std::string& line, u64 default_seed) {
    FaultArguments arguments;
    parse_words(line, [&](Command command) { arguments.describe(command); });
    return parse_fault(arguments, default_seed);
}

std::string fault_text(const hw::Fault& fault) {
    std::vector<std::string> parts{words::name_of(fault.kind)};
    const auto add = [&](std::initializer_list<std::string> more) {
        parts.insert(parts.end(), more);
    };
    const u32 odds = fault.odds == 0 ? hw::certain : fault.odds.get();
    if (fault.kind == delay)
        add({values::time_text(fault.amount), "--odds", values::odds_text(odds)});
    else if (has_odds(fault.kind))
        add({values::odds_text(odds)});
    else if (fault.kind == shuffle || fault.kind == slow_paging)
        add({values::time_text(fault.amount)});
    else if (fault.kind == rate)
        add({values::rate_text(fault.amount)});
    else if (fault.kind == partition && fault.peer != hw::Gid{})
        add({values::address_text(fault.peer)});
    else if (fault.amount != 0)
        add({std::to_string(fault.amount)});

    if (fault.kind == reordering)
        add({"--hold", values::time_text(fault.amount)});
    if (has_status(fault.kind))
        add({"--status", words::name_of(fault.status)});
    if (fault.qp != hw::QpNum::none)
        add({"--qp", std::to_string(raw(fault.qp.get()))});
    if (fault.kind != partition && fault.peer != hw::Gid{})
        add({"--peer", values::address_text(fault.peer)});
    if (fault.way != hw::Way::both)
        add({"--direction", way_names.at(raw(fault.way))});
    if (fault.process != 0)
        add({"--process", std::to_string(fault.process)});
    if (has_seed(fault.kind))
        add({"--seed", std::to_string(fault.seed)});
    return fmt::format("{}", fmt::join(parts, " "));
}

std::string fault_line(const hw::Fault& fault) {
    return fmt::format("fault {}: {} (struck {} time{})", fault.id.get(), fault_text(fault),
                       fault.hits.get(), fault.hits == 1 ? "" : "s");
}

} // namespace nohca::cli
