// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca link`, and the hidden `nohca topology`, by which the lab reads its --port options.
#include <fmt/format.h>

#include "adapter/values.hpp"
#include "adapters.hpp"
#include "commands.hpp"
#include "topology_text.hpp"

namespace nohca::cli {
namespace {

struct LinkArguments {
    Selection selection;
    std::string speed;
    Typed width;
    bool enforces = false;
};

void set_link(const LinkArguments& typed) {
    const hw::LinkRate rate = parse_link_rate(typed.speed, typed.width, typed.enforces);
    const Site site = look_at(typed.selection);
    for (const Adapter& adapter : site.adapters)
        adapter.require_answers();
    for (const Adapter& adapter : site.adapters) {
        adapter.ask(hw::SetLinkRate{rate});
        fmt::print("{}: {}{}\n", adapter.name, values::link_rate_text(rate),
                   typed.enforces ? ", enforced" : "");
    }
}

void print_topology(const std::vector<std::string>& devices) {
    fmt::print("{}\n", topology_text(parse_topology(devices)));
}

} // namespace

void describe_link(Command program) {
    Command command = program.add("link", "State the speed and the width of adapters' links");
    LinkArguments& typed = command.runs(set_link);
    command.option("SPEED", "", typed.speed, "Such as 25G or 100G").required();
    command.option("--width", "LANES", typed.width, "1, 2, 4, 8 or 12 (default: as cards have it)");
    command.flag("--enforce", typed.enforces, "Let RoCE packets go no faster, either way");
    typed.selection.describe(command);

    Command hidden = program.add_hidden("topology");
    hidden.option("DEVICE", "", hidden.runs(print_topology), "");
}

} // namespace nohca::cli
