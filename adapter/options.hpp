// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What `nohca serve` was asked to do.
#pragma once

#include <optional>

#include <nohca/hw/names.hpp>

#include "os/socket.hpp"

namespace nohca::adapter {

struct AdapterOptions {
    os::Address socket;
    hw::Mac mac;
};

struct ServeOptions {
    std::vector<AdapterOptions> adapters;
    std::vector<os::Address> listen;
    std::vector<std::vector<os::Address>> connect; ///< all the addresses of each peer
    std::vector<std::string> taps;
    std::optional<std::string> capture;
    std::optional<os::Address> control;
    std::optional<u64> memory; ///< bytes, for each adapter
    bool hot_plug = false;
};

/// The same, as typed.
struct ServeArguments {
    std::vector<std::string> sockets;
    std::vector<std::string> macs;
    std::vector<std::string> listen;
    std::vector<std::string> connect;
    std::vector<std::string> taps;
    std::optional<std::string> capture;
    std::optional<std::string> control;
    std::optional<std::string> memory;
    bool hot_plug = false;
};

/// Throws std::invalid_argument for what is wrong whatever the state of the machine.
ServeOptions interpret(const ServeArguments& arguments);

AdapterOptions interpret_adapter(const std::string& socket, const std::optional<std::string>& mac);

std::string absolute(const std::string& path);
std::string to_string(const hw::Mac& mac);

} // namespace nohca::adapter
