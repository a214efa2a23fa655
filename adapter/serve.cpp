// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sets the process up for a server, and runs it.
#include "serve.hpp"

#include <iostream>

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include "os/sandbox.hpp"
#include "server.hpp"
#include "values.hpp"

namespace nohca::adapter {
namespace {

/// Each guest passes a descriptor for every interrupt vector.
void raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

} // namespace

void serve(const ServeOptions& options) {
    spdlog::set_default_logger(spdlog::stderr_logger_st("nohca"));
    spdlog::set_pattern("%n: %v");
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    pci::MemoryFile::install_handlers();
    raise_descriptor_limit();

    Server server(options);
    for (const auto& [socket, ownership] : options.ownerships)
        os::set_ownership(socket, ownership);
#ifndef __SANITIZE_ADDRESS__ // its reports need much that the filter forbids
    os::enter_sandbox({.sockets = !options.connect.empty(), .taps = !options.taps.empty()});
#endif
    std::cout << "ready";
    for (const AdapterOptions& each : options.adapters)
        std::cout << ' ' << each.socket.text() << '=' << values::mac_text(each.mac);
    std::cout << '\n' << std::flush;
    server.run();
}

} // namespace nohca::adapter
