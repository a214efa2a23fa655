// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca fault set`, `list` and `clear`.
#include <fmt/format.h>

#include "adapter/values.hpp"
#include "fault_text.hpp"
#include "json.hpp"

namespace nohca::tool {
namespace {

template <hw::Command Command>
hw::ReplyTo<Command> change(const Adapter& adapter, const Command& command) {
    try {
        return adapter.ask(command);
    } catch (const std::system_error& error) {
        if (error.code() == std::errc::operation_not_permitted)
            throw std::runtime_error("changing faults takes root, or CAP_NET_ADMIN");
        if (error.code() == std::errc::no_such_file_or_directory)
            throw std::invalid_argument(adapter.name + " has no such fault; see nohca fault list");
        throw;
    }
}

void require_one(const Site& site, const std::string& what) {
    if (site.adapters.size() > 1)
        throw std::invalid_argument("each adapter numbers its own " + what + ": add --adapter");
}

} // namespace

void set_fault(const Selection& selection, const FaultArguments& arguments) {
    const hw::Fault fault = parse_fault(arguments);
    const Site site = look_at(selection);
    if (site.adapters.empty())
        throw std::runtime_error("the server has no adapter");
    if (arguments.qp)
        require_one(site, "QPs");
    for (const Adapter& adapter : site.adapters) {
        adapter.require_answers();
        if (adapter.faults().size() == hw::max_faults)
            throw std::runtime_error(fmt::format("{} has {} faults, which is the most; clear one",
                                                 adapter.name, hw::max_faults));
    }
    for (const Adapter& adapter : site.adapters) {
        const u32 id = change(adapter, hw::SetFault{.fault = fault});
        fmt::print("{}: fault {}: {}\n", adapter.name, id, fault_text(fault));
    }
}

void list_faults(const Selection& selection, bool json) {
    std::vector<Found<hw::Fault>> found;
    for (const Adapter& adapter : look_at(selection).answering()) {
        for (const hw::Fault& fault : adapter.faults())
            found.push_back({adapter.name, fault});
    }
    if (json)
        return print_json(found);
    for (const auto& [adapter, fault] : found)
        fmt::print("{}: {}\n", adapter, fault_line(fault));
}

void clear_faults(const Selection& selection, const Typed& id) {
    const bool all = !id || values::folded(*id) == "all";
    const u32 number = all ? 0 : values::parse_number("ID", *id, 1, ~u32{0});
    const Site site = look_at(selection);
    if (!all)
        require_one(site, "faults");
    const std::vector<Adapter> adapters = site.answering();
    if (!all && adapters.empty())
        throw std::invalid_argument("there is no such fault; see nohca fault list");
    for (const Adapter& adapter : adapters)
        change(adapter, hw::ClearFault{.id = number});
}

} // namespace nohca::tool
