// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca scenario`: playing a file, or only printing its steps.
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "player.hpp"

namespace nohca::cli {
namespace {

struct ScenarioArguments {
    Selection selection;
    std::string file;
    bool json = false;
};

void play(const ScenarioArguments& typed) {
    const Scenario scenario = read_scenario(typed.file);
    if (typed.json)
        return print_json(scenario);
    Player player(scenario, typed.selection, true);
    run_alone(player);
}

} // namespace

void describe_scenario(Command program) {
    Command command = program.add("scenario", "Commit the faults of a file, each at its time");
    ScenarioArguments& typed = command.runs(play);
    command.option("FILE", "", typed.file, "With lines such as those below").required();
    command.flag("--json", typed.json, "Only check the file, and print its steps as JSON");
    command.footer("Lines:\n"
                   "  seed 7\n"
                   "  at 5s rail 1 goes down for 3s\n"
                   "  at 10s..20s rail 0 loss 5% --direction in for 200ms every 1s 5 times");
    typed.selection.describe(command);
}

} // namespace nohca::cli
