// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The `nohca` program's command line.
#include <iostream>

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "os/sandbox.hpp"
#include "server.hpp"

namespace {

using namespace nohca;

constexpr int usage_error = 2;

void describe_serve(CLI::App& command, adapter::ServeArguments& arguments) {
    const auto repeatable = [&](const char* name, auto& values, const char* type,
                                const char* help) {
        command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
    };
    command.add_option("SOCKET", arguments.sockets, "Serve an adapter on this vfio-user socket")
        ->type_name("");
    repeatable("--mac", arguments.macs, "MAC",
               "The nth gives the nth adapter's address (default: from machine and socket)");
    repeatable("--listen", arguments.listen, "ADDR", "Accept any number of stream peers here");
    repeatable("--connect", arguments.connect, "ADDR",
               "Connect to a stream peer, and again whenever it is lost");
    repeatable("--tap", arguments.taps, "NAME", "Join the switch to this tap device");
    command.add_option("--capture", arguments.capture, "Write every frame to this pcap file")
        ->type_name("FILE");
    command.footer("ADDR is a unix socket's path or HOST:PORT, and speaks QEMU's -netdev stream "
                   "protocol.\nPrints a line that starts with 'ready' once every socket exists.");
}

/// Each guest passes a descriptor for every interrupt vector.
void raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void serve(const adapter::ServeOptions& options) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    pci::MemoryFile::install_handlers();
    raise_descriptor_limit();

    adapter::Server server(options);
#ifndef __SANITIZE_ADDRESS__ // its reports need much that the filter forbids
    os::enter_sandbox({.sockets = !options.connect.empty(), .taps = !options.taps.empty()});
#endif
    std::cout << "ready";
    for (const adapter::AdapterOptions& each : options.adapters)
        std::cout << ' ' << each.socket.text() << '=' << adapter::to_string(each.mac);
    std::cout << '\n' << std::flush;
    server.run();
}

} // namespace

int main(int argc, char** argv) {
    spdlog::set_default_logger(spdlog::stderr_logger_st("nohca"));
    spdlog::set_pattern("%n: %v");

    CLI::App program("An RDMA adapter made of software", "nohca");
    program.set_version_flag("--version", "nohca " NOHCA_VERSION);
    adapter::ServeArguments arguments;
    CLI::App& command = *program.add_subcommand("serve", "Run adapters, and a switch between them");
    describe_serve(command, arguments);

    try {
        program.parse(argc, argv);
        if (!command)
            throw std::invalid_argument("name a command; see nohca --help");
        serve(adapter::interpret(arguments));
        return EXIT_SUCCESS;
    } catch (const CLI::Success& help) {
        return program.exit(help);
    } catch (const CLI::ParseError& error) {
        spdlog::error("{}; see nohca {}--help", error.what(), command ? "serve " : "");
        return usage_error;
    } catch (const std::invalid_argument& error) {
        spdlog::error("{}", error.what());
        return usage_error;
    } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
        return EXIT_FAILURE;
    }
}
