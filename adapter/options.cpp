// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checks the arguments of `nohca serve`, and fills in MAC addresses.
#include "options.hpp"

#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>

#include <fmt/ranges.h>
#include <net/if.h>

#include "values.hpp"

namespace nohca::adapter {
namespace {

/// A driver's own queues and the packets that faults hold back fit into this.
constexpr u64 least_memory = u64{32} << 20;

hw::Mac parse_mac(const std::string& text) {
    hw::Mac mac{};
    bool good = text.size() == 3 * mac.size() - 1 && (text[2] == ':' || text[2] == '-');
    for (size_t i = 0; good && i < mac.size(); ++i) {
        const char* digits = &text[3 * i];
        good = std::from_chars(digits, digits + 2, mac[i], 16).ptr == digits + 2 &&
               (i == 0 || digits[-1] == text[2]);
    }
    if (!good)
        throw std::invalid_argument("--mac " + text +
                                    ": write it as 02:00:00:00:00:01 or 02-00-00-00-00-01");
    if (hw::is_multicast(mac) || mac == hw::Mac{})
        throw std::invalid_argument("--mac " + text +
                                    ": an adapter's address is neither multicast nor all zeroes");
    return mac;
}

/// The same each time, and different on another machine. Containers often have no machine id.
hw::Mac default_mac(const std::string& socket) {
    std::string machine;
    if (!std::getline(std::ifstream("/etc/machine-id"), machine) || machine.empty())
        std::getline(std::ifstream("/proc/sys/kernel/hostname"), machine);

    u64 hash = 0xcbf29ce484222325; // FNV-1a, since std::hash may change between versions
    for (const char each : machine + absolute(socket))
        hash = (hash ^ static_cast<u8>(each)) * 0x100000001b3;
    hw::Mac mac{0x02}; // locally administered
    for (size_t i = 1; i < mac.size(); ++i)
        mac[i] = hash >> 8 * (i - 1);
    return mac;
}

} // namespace

std::string absolute(const std::string& path) {
    return path.empty() ? path : std::filesystem::absolute(path).lexically_normal().string();
}

AdapterOptions interpret_adapter(const std::string& socket, const std::optional<std::string>& mac) {
    return {os::Address::of_path(socket), mac ? parse_mac(*mac) : default_mac(socket)};
}

ServeOptions interpret(const ServeArguments& arguments) {
    if (arguments.sockets.empty() && arguments.listen.empty() && arguments.connect.empty() &&
        arguments.taps.empty() && !arguments.control)
        throw std::invalid_argument("nothing to serve: name a SOCKET, an uplink, or --control");
    if (arguments.macs.size() > arguments.sockets.size())
        throw std::invalid_argument("there are more --mac options than sockets");
    if (arguments.capture == "-")
        throw std::invalid_argument("--capture needs a file: standard output has the ready line");

    std::set<std::string> seen;
    const auto only_once = [&](const std::string& what) {
        if (!seen.insert(what).second)
            throw std::invalid_argument(what + " is given twice");
    };
    const auto resolve = [&](const std::string& text) {
        std::vector<os::Address> addresses = os::Address::resolve(text);
        only_once(addresses.front().family() == AF_UNIX ? absolute(text) : text);
        return addresses;
    };

    ServeOptions options{.taps = arguments.taps, .capture = arguments.capture};
    for (const std::string& socket : arguments.sockets) {
        const size_t index = options.adapters.size();
        options.adapters.push_back(interpret_adapter(
            socket,
            index < arguments.macs.size() ? std::optional(arguments.macs[index]) : std::nullopt));
        only_once(absolute(socket));
        only_once("the MAC address " + to_string(options.adapters.back().mac));
    }
    if (arguments.control) {
        options.control = os::Address::of_path(*arguments.control, SOCK_SEQPACKET);
        only_once(absolute(*arguments.control));
    }
    options.hot_plug = arguments.hot_plug;
    if (arguments.memory)
        options.memory = values::parse_size("--memory", *arguments.memory, least_memory);
    for (const std::string& text : arguments.listen)
        options.listen.push_back(resolve(text).front());
    for (const std::string& text : arguments.connect)
        options.connect.push_back(resolve(text));
    for (const std::string& name : arguments.taps) {
        if (name.empty() || name.size() >= IFNAMSIZ)
            throw std::invalid_argument("--tap " + name +
                                        ": an interface's name has 1 to 15 bytes");
        only_once("tap " + name);
    }
    return options;
}

std::string to_string(const hw::Mac& mac) {
    return fmt::format("{:02x}", fmt::join(mac, ":"));
}

} // namespace nohca::adapter
