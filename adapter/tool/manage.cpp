// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca add`, `remove` and `capture`: changing a server while it runs.
#include <fmt/format.h>

#include "adapter/capture.hpp"
#include "adapter/control/client.hpp"
#include "adapter/options.hpp"
#include "commands.hpp"

namespace nohca::tool {

using control::Verb;

void start_capture(const std::string& control, const std::string& file) {
    if (file.empty() || file == "-")
        throw std::invalid_argument("a capture needs the name of a file");
    // Opening empties the file, and it may be the very one that is being written.
    if (const std::string current = look_at_server(control).capture; !current.empty())
        throw std::runtime_error("the server already captures to " + current);
    control::Client(control).call({.verb = Verb::start_capture, .name = adapter::absolute(file)},
                                  adapter::Capture::open(file).get());
}

void stop_capture(const std::string& control) {
    fmt::print("captured {} frames\n",
               control::Client(control).call({.verb = Verb::stop_capture}).take<u64>());
}

void add_adapter(const std::string& control, const std::string& socket, const Typed& mac) {
    const auto options = adapter::interpret_adapter(adapter::absolute(socket), mac);
    control::Client server(control);
    os::Listener listener(options.socket);
    server.call({.verb = Verb::add, .mac = options.mac, .name = listener.name()},
                listener.descriptor());
    listener.hand_over();
    fmt::print("ready {}={}\n", listener.name(), adapter::to_string(options.mac));
}

void remove_adapter(const Selection& selection, bool force) {
    const u32 number = look_at(selection).adapters.front().number;
    control::Client(*selection.control)
        .call({.verb = Verb::remove, .adapter = number, .force = force});
}

} // namespace nohca::tool
