// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The command lines of `nohca run`, and of a fabric's `nohca hub`.
#include <fmt/format.h>

#include "adapter/os/file.hpp"
#include "adapter/values.hpp"
#include "commands.hpp"
#include "executable.hpp"
#include "fault_text.hpp"
#include "process/hub/start.hpp"
#include "report/recorder.hpp"
#include "scenario/player.hpp"
#include "selection.hpp"
#include "topology_text.hpp"
#include "trials.hpp"

namespace nohca::cli {
namespace {

struct RunArguments {
    Typed fabric;
    Typed device_count;
    std::vector<std::string> devices;
    std::vector<std::string> faults;
    Typed scenario;
    Typed report;
    Typed capture;
    bool checks = false;
    Typed seeds;
    bool sweeps = false;
    Typed timeout;
    std::vector<std::string> command;
};

struct HubArguments {
    std::string fabric;
    std::string holder; ///< not the parent's pid, which is init's if the command has been killed
    std::string devices;
};

std::vector<std::string> devices_of(const RunArguments& typed) {
    std::vector<std::string> devices = typed.devices;
    if (typed.device_count) {
        const u64 count =
            values::parse_number("--devices", *typed.device_count, 1, process::max_devices);
        if (count < devices.size())
            throw std::invalid_argument("there are more --device options than --devices");
        devices.resize(count);
    }
    std::ignore = parse_topology(devices);
    return devices;
}

/// Only with a scenario or a report does this process stay.
[[noreturn]] void run_once(const RunArguments& typed, const Run& wanted) {
    const Scenario scenario = typed.scenario ? read_scenario(*typed.scenario) : Scenario{};
    const Selection fabric{.fabric = typed.fabric ? os::absolute(*typed.fabric) : current_fabric()};
    enter_fabric(*fabric.fabric, wanted, typed.capture);
    std::optional<Player> player;
    std::optional<Recorder> recorder;
    std::vector<Companion*> companions;
    if (typed.scenario)
        companions.push_back(&player.emplace(scenario, fabric));
    if (typed.report)
        companions.push_back(&recorder.emplace(fabric, typed.report));
    if (companions.empty())
        become(typed.command);
    std::exit(accompany(typed.command, companions));
}

void run(const RunArguments& typed) {
    constexpr u64 day = 86'400 * values::second;
    Run wanted{typed.command, std::vector<hw::Fault>(typed.faults.size()), typed.checks,
               devices_of(typed)};
    std::ranges::transform(typed.faults, wanted.faults.begin(),
                           [](const std::string& line) { return parse_fault_line(line); });
    if (typed.fabric == "")
        throw std::invalid_argument("--fabric needs the name of a directory");
    if (typed.timeout && !typed.seeds && !typed.sweeps)
        throw std::invalid_argument("--timeout is for the runs of --seeds and --sweep");
    const u64 seeds = typed.seeds ? values::parse_number("--seeds", *typed.seeds, 1, 1'000'000) : 0;
    std::optional<u64> timeout;
    if (typed.timeout)
        timeout = values::parse_time("--timeout", *typed.timeout, day, values::second);
    if (const char* obstacle = obstacle_to_preloading(typed.command[0]))
        fmt::print(stderr, "nohca: {} {}, so it will not see nohca0\n", typed.command[0], obstacle);

    if (typed.seeds)
        std::exit(try_seeds(wanted, seeds, timeout));
    if (typed.sweeps)
        std::exit(sweep(wanted, timeout));
    run_once(typed, wanted);
}

void hub(const HubArguments& typed) {
    process::hold_or_become_hub(typed.fabric, std::stoi(typed.holder),
                                parse_topology_text(typed.devices));
}

} // namespace

void describe_run(Command program) {
    Command command =
        program.add("run", "Give a command an RDMA device, with no root, module or VM");
    RunArguments& typed = command.runs(run);
    const Option fabric = command.option("--fabric", "DIR", typed.fabric,
                                         "Meet only the commands that name this directory");
    command.option("--devices", "N", typed.device_count, "How many (default: 1, or the fabric's)");
    command.option("--device", "'KEY=VALUE,...'", typed.devices,
                   "The nth states the nth device's name, numa, pci, speed, width, or enforce");
    const Option scenario =
        command.option("--scenario", "FILE", typed.scenario, "Commit this file's faults over time");
    const Option report =
        command.option("--report", "FILE", typed.report, "Write an HTML page about the run");
    command.option("--fault", "'FAULT'", typed.faults,
                   "Set a fault on the fabric, such as 'loss 5%'; repeatable");
    const Option capture = command.option("--capture", "FILE", typed.capture,
                                          "Write the fabric's packets to a pcap file");
    command.flag("--check", typed.checks, "Report misuse of verbs, as NOHCA_CHECK=1 does");
    const Option seeds = command
                             .option("--seeds", "N", typed.seeds,
                                     "Run it under N seeds of the shuffle fault, until one fails")
                             .excludes(fabric)
                             .excludes(scenario)
                             .excludes(report)
                             .excludes(capture);
    command
        .flag("--sweep", typed.sweeps,
              "Fail each of its requests in turn, and list the runs that hang or crash")
        .excludes(fabric)
        .excludes(scenario)
        .excludes(report)
        .excludes(capture)
        .excludes(seeds);
    command.option("--timeout", "TIME", typed.timeout,
                   "When such a run counts as hung (default: 60s for a seed; for a sweep, 3s and "
                   "ten times a plain run)");
    command.rest("COMMAND", typed.command, "The program, and its arguments").required();
    command.footer(
        "The command and its children have the device nohca0. The exit status is the command's.");

    Command hidden = program.add_hidden("hub");
    HubArguments& told = hidden.runs(hub);
    hidden.option("DIR", "", told.fabric, "").required();
    hidden.option("PID", "", told.holder, "").required();
    hidden.option("DEVICES", "", told.devices, "");
}

} // namespace nohca::cli
