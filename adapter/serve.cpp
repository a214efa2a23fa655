// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sets the process up for a server, and runs it.
#include "serve.hpp"

#include <filesystem>
#include <iostream>

#include <sys/resource.h>

#include "log.hpp"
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
    log_directly();
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    pci::MemoryFile::install_handlers();
    raise_descriptor_limit();

    // While it waits for a reader, no guest must find a socket on which nobody answers.
    std::error_code missing;
    const bool is_live = options.capture && std::filesystem::is_fifo(*options.capture, missing);
    Server server(options, is_live ? Capture::open(*options.capture) : os::Descriptor());
    const SpooledLog log;
    for (const auto& [socket, ownership] : options.ownerships)
        os::set_ownership(socket, ownership);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) // they need what it forbids
    os::enter_sandbox({.sockets = !options.connect.empty(), .taps = !options.taps.empty()});
#endif
    std::cout << "ready";
    for (const AdapterOptions& each : options.adapters)
        std::cout << ' ' << each.socket.text() << '=' << values::mac_text(each.mac);
    std::cout << '\n' << std::flush;
    server.run();
}

} // namespace nohca::adapter
