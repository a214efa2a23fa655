// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca serve`: its options, from the command line or from a file.
#include <fmt/format.h>

#include "adapter/preflight.hpp"
#include "adapter/serve.hpp"
#include "adapter/values.hpp"
#include "commands.hpp"
#include "config_file.hpp"

namespace nohca::cli {
namespace {

struct ServeArguments {
    std::vector<std::string> sockets;
    std::vector<std::string> macs;
    std::vector<std::string> listen;
    std::vector<std::string> connect;
    std::vector<std::string> taps;
    Typed capture;
    Typed control;
    Typed memory;
    Typed threads;
    bool hot_plug = false;
    Typed config;
    bool check = false;
};

adapter::ServeOptions interpret(const ServeArguments& typed) {
    if (typed.macs.size() > typed.sockets.size())
        throw std::invalid_argument("there are more --mac options than sockets");

    adapter::OptionsBuilder builder;
    for (size_t index = 0; index < typed.sockets.size(); ++index) {
        builder.add_adapter(typed.sockets[index]);
        if (index < typed.macs.size())
            builder.set_last_mac(values::parse_mac("--mac", typed.macs[index]));
    }
    if (typed.control)
        builder.set_control(*typed.control);
    for (const std::string& address : typed.listen)
        builder.add_listen(address);
    for (const std::string& address : typed.connect)
        builder.add_connect(address);
    for (const std::string& name : typed.taps)
        builder.add_tap(name);
    if (typed.capture)
        builder.set_capture(*typed.capture);
    if (typed.memory)
        builder.set_memory("--memory", *typed.memory);
    if (typed.threads)
        builder.set_threads("--threads", *typed.threads);
    builder.set_hot_plug(typed.hot_plug);
    if (builder.has_nothing_to_serve())
        throw std::invalid_argument(
            "nothing to serve: name a SOCKET, an uplink, --control or --config");
    return builder.options();
}

void print(const adapter::ServeOptions& options) {
    for (const adapter::AdapterOptions& each : options.adapters)
        fmt::print("adapter {} {}\n", each.socket.text(), values::mac_text(each.mac));
    for (const os::Address& address : options.listen)
        fmt::print("listen {}\n", address.text());
    for (const std::vector<os::Address>& addresses : options.connect)
        fmt::print("connect {}\n", addresses.front().text());
    for (const std::string& name : options.taps)
        fmt::print("tap {}\n", name);
    if (options.control)
        fmt::print("control {}\n", options.control->text());
    for (const auto& [socket, ownership] : options.ownerships)
        fmt::print("mode {} {:04o}{}{}\n", socket, ownership.mode,
                   ownership.owner ? fmt::format(" owner {}", *ownership.owner) : "",
                   ownership.group ? fmt::format(" group {}", *ownership.group) : "");
    if (options.capture)
        fmt::print("capture {}\n", *options.capture);
    if (options.memory)
        fmt::print("memory {}M\n", *options.memory >> 20);
    if (options.threads)
        fmt::print("threads {}\n", *options.threads);
    if (options.hot_plug)
        fmt::print("hot-plug\n");
}

void serve(const ServeArguments& typed) {
    const adapter::ServeOptions options =
        typed.config ? read_config_file(*typed.config) : interpret(typed);
    if (!typed.check)
        return adapter::serve(options);
    adapter::preflight(options);
    print(options);
}

} // namespace

void describe_serve(Command program) {
    Command command = program.add("serve", "Run adapters, and a switch between them");
    ServeArguments& typed = command.runs(serve);
    const std::vector settings{
        command.option("SOCKET", "", typed.sockets, "Serve an adapter on this vfio-user socket"),
        command.option(
            "--mac", "MAC", typed.macs,
            "The nth gives the nth adapter's address (default: from machine and socket)"),
        command.option("--listen", "ADDR", typed.listen, "Accept any number of stream peers here"),
        command.option("--connect", "ADDR", typed.connect,
                       "Connect to a stream peer, and again whenever it is lost"),
        command.option("--tap", "NAME", typed.taps, "Join the switch to this tap device"),
        command.option("--capture", "FILE", typed.capture, "Write every frame to this pcap file"),
        command.option("-c,--control", "PATH", typed.control,
                       "Take the other nohca commands on this private socket"),
        command.option("--memory", "SIZE", typed.memory,
                       "The most that a guest can make its adapter allocate (default: 1G)"),
        command.option("--threads", "N", typed.threads,
                       "The most threads that run adapters (default: a third of the cores)"),
        command.flag("--hot-plug", typed.hot_plug,
                     "Offer one MSI vector in place of MSI-X, so that QEMU can unplug adapters"),
    };
    const Option config =
        command.option("--config", "FILE", typed.config, "Take all of these from a TOML file");
    for (const Option& setting : settings)
        config.excludes(setting);
    command.flag("--check", typed.check,
                 "Only try each socket, tap and file, and print what would be served");
    command.footer("ADDR is a unix socket's path or HOST:PORT, and speaks QEMU's -netdev stream "
                   "protocol.\nPrints a line that starts with 'ready' once every socket exists.");
}

} // namespace nohca::cli
