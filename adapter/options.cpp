// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checks the settings of `nohca serve`, and fills in MAC addresses.
#include "options.hpp"

#include <net/if.h>

#include "control/protocol.hpp"
#include "os/file.hpp"
#include "values.hpp"

namespace nohca::adapter {
namespace {

/// A driver's own queues and the packets that faults hold back fit into this.
constexpr u64 least_memory = u64{32} << 20;
constexpr u64 most_threads = 256;

} // namespace

void OptionsBuilder::add_adapter(const std::string& socket) {
    if (options_.adapters.size() == control::max_adapters)
        throw std::invalid_argument("a server has at most " +
                                    std::to_string(control::max_adapters) + " adapters");
    options_.adapters.push_back({os::Address::of_typed_path(socket), default_mac(socket)});
    claim(os::absolute(socket));
}

void OptionsBuilder::set_last_mac(const hw::Mac& mac) {
    options_.adapters.back().mac = mac;
    if (std::ranges::count(options_.adapters, mac, &AdapterOptions::mac) > 1)
        throw std::invalid_argument("the MAC address " + values::mac_text(mac) + " is given twice");
}

void OptionsBuilder::add_listen(const std::string& address) {
    options_.listen.push_back(claim_address(address).front());
}

void OptionsBuilder::add_connect(const std::string& address) {
    options_.connect.push_back(claim_address(address));
}

void OptionsBuilder::add_tap(const std::string& name) {
    // The kernel would take a % for a pattern, and make an interface of another name.
    if (name.empty() || name.size() >= IFNAMSIZ || name.find_first_of("%/: ") != std::string::npos)
        throw std::invalid_argument(
            "tap '" + name + "': an interface's name has 1 to 15 bytes, and no %, /, : or space");
    claim("tap " + name);
    options_.taps.push_back(name);
}

void OptionsBuilder::set_control(const std::string& socket) {
    options_.control = os::Address::of_typed_path(socket, SOCK_SEQPACKET);
    claim(os::absolute(socket));
}

void OptionsBuilder::set_ownership(const std::string& socket, const os::Ownership& ownership) {
    options_.ownerships[socket] = ownership;
}

void OptionsBuilder::set_capture(const std::string& file) {
    if (file == "-")
        throw std::invalid_argument("a capture needs a file: standard output has the ready line");
    if (file.empty())
        throw std::invalid_argument("a capture needs the name of a file");
    claim(os::absolute(file));
    options_.capture = file;
}

void OptionsBuilder::set_memory(const std::string& what, const std::string& size) {
    options_.memory = values::parse_size(what, size, least_memory);
}

void OptionsBuilder::set_threads(const std::string& what, const std::string& count) {
    options_.threads = values::parse_number(what, count, 1, most_threads);
}

void OptionsBuilder::claim(const std::string& what) {
    if (!claimed_.insert(what).second)
        throw std::invalid_argument(what + " is given twice");
}

std::vector<os::Address> OptionsBuilder::claim_address(const std::string& text) {
    std::vector<os::Address> addresses = os::Address::resolve(text);
    claim(os::Address::is_path(text) ? os::absolute(text) : text);
    return addresses;
}

hw::Mac default_mac(const std::string& socket) {
    std::string machine = os::first_line("/etc/machine-id");
    if (machine.empty()) // as in many containers
        machine = os::first_line("/proc/sys/kernel/hostname");

    const u64 hash = values::digest(machine + os::absolute(socket));
    hw::Mac mac{0x02}; // locally administered
    for (size_t i = 1; i < mac.size(); ++i)
        mac[i] = hash >> 8 * (i - 1);
    return mac;
}

std::string duplicate_mac_text(const std::string& mac) {
    return "frames from its own address, " + mac +
           ", come in on an uplink. If this machine is a clone, give it a new /etc/machine-id, or "
           "the adapter a mac of its own; otherwise the uplinks make a loop";
}

} // namespace nohca::adapter
