// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca fault set`, `list` and `clear`.
#include <fmt/format.h>

#include "adapter/values.hpp"
#include "commands.hpp"
#include "fault_text.hpp"
#include "json.hpp"

namespace nohca::cli {
namespace {

constexpr const char* faults_help = R"(Faults:
  loss SHARE           lose that share of packets, such as 5%
  ack-loss SHARE       lose that share of ACKs, and no other packet
  delay TIME           delay packets, such as by 10ms
  reorder SHARE        hold that share of packets back, while others pass
  duplicate SHARE      deliver that share of packets twice
  corrupt SHARE        flip a bit in that share of arriving packets
  rate RATE            limit each way, such as to 100Mbit
  partition [ADDRESS]  lose all packets from and to this peer (default: any)
  link-down            take the port down
  fail-request [N]     fail the Nth send request from now (default: 1)
  fail-late [N]        the same, but only after it has been carried out
  rnr [COUNT]          find no receive for that many messages (default: all)
  cq-overrun [N]       find the CQ full for the Nth completion (default: 1)
  mailbox-timeout [N]  fall silent at the Nth command about a PD, key or queue (default: 1)
  fatal [N]            fail the device at the Nth send request (default: at once)
  shuffle [TIME]       be as late and as strict as a card may be (default: by up to 2ms)
  slow-paging [TIME]   make each page fault of an on-demand region slower (default: by 10ms)
Packets are RoCE packets, on their way in and on their way out unless --direction says otherwise.)";

struct FaultCommand {
    Selection selection;
    FaultArguments fault; ///< for set
    bool json = false;    ///< for list
    Typed id;             ///< for clear
};

template <hw::Command Change>
hw::ReplyTo<Change> change(const Adapter& adapter, const Change& command) {
    try {
        return adapter.ask(command);
    } catch (const std::system_error& error) {
        if (error.code() == std::errc::operation_not_permitted)
            throw std::runtime_error("changing faults takes root, or CAP_NET_ADMIN");
        if (error.code() == std::errc::operation_not_supported)
            throw std::invalid_argument("--process is only for the fabrics of nohca run");
        if (error.code() == std::errc::no_such_file_or_directory)
            throw std::invalid_argument(adapter.name + " has no such fault; see nohca fault list");
        throw;
    }
}

void require_one(const Site& site, const std::string& what) {
    if (site.adapters.size() > 1)
        throw std::invalid_argument("each adapter numbers its own " + what + ": add --adapter");
}

void require_room(const Site& site, size_t count) {
    for (const Adapter& adapter : site.adapters) {
        adapter.require_answers();
        if (const size_t set = adapter.faults().size(); set + count > hw::max_faults)
            throw std::runtime_error(fmt::format("{} has {} faults, and {} is the most; clear one",
                                                 adapter.name, set, hw::max_faults));
    }
}

void set_fault(const FaultCommand& typed) {
    const hw::Fault fault = parse_fault(typed.fault);
    const Site site = look_at(typed.selection);
    if (site.adapters.empty())
        throw std::runtime_error("the server has no adapter");
    if (typed.fault.qp)
        require_one(site, "QPs");
    require_room(site, 1);
    for (const Adapter& adapter : site.adapters) {
        const u32 id = change(adapter, hw::SetFault{.fault = fault});
        fmt::print("{}: fault {}: {}\n", adapter.name, id, fault_text(fault));
    }
}

void list_faults(const FaultCommand& typed) {
    std::vector<Found<hw::Fault>> found;
    for (const Adapter& adapter : look_at(typed.selection).answering()) {
        for (const hw::Fault& fault : adapter.faults())
            found.push_back({adapter.name, fault});
    }
    if (typed.json)
        return print_json(found);
    for (const auto& [adapter, fault] : found)
        fmt::print("{}: {}\n", adapter, fault_line(fault));
}

void clear_faults(const FaultCommand& typed) {
    const bool all = !typed.id || values::folded(*typed.id) == "all";
    const u32 number = all ? 0 : values::parse_number("ID", *typed.id, 1, ~u32{0});
    const Site site = look_at(typed.selection);
    if (!all)
        require_one(site, "faults");
    const std::vector<Adapter> adapters = site.answering();
    if (!all && adapters.empty())
        throw std::invalid_argument("there is no such fault; see nohca fault list");
    for (const Adapter& adapter : adapters)
        change(adapter, hw::ClearFault{.id = number});
}

void describe_set(Command command) {
    FaultCommand& typed = command.runs(set_fault);
    typed.fault.describe(command);
    command.footer(faults_help);
    typed.selection.describe(command);
}

void describe_list(Command command) {
    FaultCommand& typed = command.runs(list_faults);
    typed.selection.describe(command);
    command.flag("--json", typed.json, "Print JSON");
}

void describe_clear(Command command) {
    FaultCommand& typed = command.runs(clear_faults);
    command.option("ID", "", typed.id, "As set and list print it (default: all)");
    typed.selection.describe(command);
}

} // namespace

u32 add_fault(const Adapter& adapter, const hw::Fault& fault) {
    require_room({{adapter}}, 1);
    return change(adapter, hw::SetFault{.fault = fault});
}

void set_faults(const Site& site, std::span<const hw::Fault> faults) {
    require_room(site, faults.size());
    for (const Adapter& adapter : site.adapters) {
        for (const hw::Fault& fault : faults)
            change(adapter, hw::SetFault{.fault = fault});
    }
}

void describe_fault(Command program) {
    Command group = program.add("fault", "Set, list and clear faults");
    describe_set(group.add("set", "Make adapters commit a fault, until it is cleared"));
    describe_list(group.add("list", "List the faults, and how often each has struck"));
    describe_clear(group.add("clear", "Clear one fault, or all"));
    group.footer(faults_help);
}

} // namespace nohca::cli
