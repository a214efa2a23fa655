// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Finding a server's adapters, and choosing among adapters by name.
#include "adapters.hpp"

#include <filesystem>

#include "adapter/control/client.hpp"
#include "adapter/os/file.hpp"
#include "adapter/values.hpp"
#include "local.hpp"

namespace nohca::cli {
namespace {

using State = Adapter::State;

/// As the driver has them, so that both kinds of adapter refuse alike.
int errno_of(const hw::Answer& answer) {
    switch (answer.status) {
    case hw::Status::ok:
        return 0;
    case hw::Status::no_resources:
        return ENOMEM;
    case hw::Status::busy:
        return ENODEV;
    case hw::Status::unsupported:
        return EOPNOTSUPP;
    default:
        return answer.detail == hw::Detail::no_such_object ? ENOENT : EINVAL;
    }
}

State state_of(const control::AdapterEntry& entry) {
    if (!entry.has_guest)
        return State::no_guest;
    if (entry.state == hw::DeviceState::reset)
        return State::no_driver;
    return entry.state == hw::DeviceState::running ? State::running : State::failed;
}

Adapter reach(const std::shared_ptr<control::Client>& server, const control::AdapterEntry& entry) {
    Adapter adapter{entry.socket.text(), entry.number, values::mac_text(entry.mac), state_of(entry),
                    entry.mac_is_duplicate};
    adapter.call = [server, number = entry.number](hw::Opcode opcode, ConstBytes command,
                                                   Bytes reply) {
        control::Request request{
            .verb = control::Verb::diagnose, .adapter = number, .command = {.opcode = opcode}};
        std::ranges::copy(command, request.command.payload.begin());
        const auto answer = server->call(request).take<hw::Answer>();
        std::copy_n(answer.payload.begin(), reply.size(), reply.begin());
        return errno_of(answer);
    };
    if (adapter.call(hw::Opcode::query_port, {}, {}) != 0)
        adapter.call = nullptr;
    return adapter;
}

} // namespace

bool Adapter::goes_by(const std::string& text) const {
    std::string address = values::folded(text);
    std::ranges::replace(address, '-', ':');
    if (name == text || (!address.empty() && mac == address))
        return true;
    return number != 0 &&
           (std::to_string(number) == text || std::filesystem::path(name).filename() == text ||
            os::absolute(name) == os::absolute(text));
}

const char* Adapter::state_text() const {
    return std::array{"no guest", "no driver", "running", "failed"}[raw(state)];
}

void Adapter::require_answers() const {
    if (call)
        return;
    throw std::runtime_error(name + (state == State::failed
                                         ? " is dead until it is reset; the kernel's log says why"
                                         : " has not been started by a guest's driver"));
}

std::vector<hw::Fault> Adapter::faults() const {
    std::vector<hw::Fault> all;
    for (hw::Fault fault{};
         (fault = ask(hw::QueryFault{.after = fault.id})).kind != hw::FaultKind::none;)
        all.push_back(fault);
    return all;
}

std::vector<Adapter> Site::answering() const {
    std::vector<Adapter> found;
    for (const Adapter& adapter : adapters) {
        if (adapter.call)
            found.push_back(adapter);
        else if (adapter.state == State::failed && adapters.size() == 1)
            adapter.require_answers();
        else if (adapter.state == State::failed)
            std::fprintf(stderr, "nohca: %s is dead, and left out\n", adapter.name.c_str());
    }
    return found;
}

Site look_at_server(const std::string& control) {
    const auto server = std::make_shared<control::Client>(control);
    control::Items items = server->call({.verb = control::Verb::overview});
    const auto overview = items.take<control::Overview>();
    std::vector<control::AdapterEntry> entries(overview.adapters);
    std::ranges::generate(entries, [&] { return items.take<control::AdapterEntry>(); });

    Site site{.capture = overview.capture,
              .is_server = !overview.is_fabric,
              .processes = overview.processes};
    for (u32 count = 0; count < overview.uplinks; ++count)
        site.uplinks.push_back(items.take<control::UplinkEntry>());
    for (const control::AdapterEntry& entry : entries)
        site.adapters.push_back(reach(server, entry));
    return site;
}

Site look_at(const Selection& selection) {
    Typed socket = selection.socket();
    Site site = socket ? Site{} : Site{local_devices()};
    if (!socket && site.adapters.empty())
        socket = default_fabric_socket();
    if (!socket && site.adapters.empty())
        throw std::runtime_error(
            "this machine has no nohca device (nohca doctor says why), and no "
            "nohca run is at work; for the adapters of a server, give its --control socket");
    if (socket)
        site = look_at_server(*socket);
    if (!selection.adapter)
        return site;
    const std::string& name = *selection.adapter;
    std::string names;
    for (const Adapter& adapter : site.adapters)
        names += (names.empty() ? "" : ", ") + adapter.name;
    std::erase_if(site.adapters, [&](const Adapter& each) { return !each.goes_by(name); });
    if (site.adapters.size() != 1)
        throw std::invalid_argument(
            (site.adapters.empty() ? "no adapter is" : "several adapters are") +
            (" called '" + name + "'; there are: ") + (names.empty() ? "none" : names));
    return site;
}

} // namespace nohca::cli
