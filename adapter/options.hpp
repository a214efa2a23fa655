// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What `nohca serve` was asked to do.
#pragma once

#include <map>
#include <optional>
#include <set>

#include <nohca/hw/names.hpp>

#include "os/ownership.hpp"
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
    std::map<std::string, os::Ownership> ownerships; ///< by path; other sockets stay private
    std::optional<u64> memory;                       ///< bytes, for each adapter
    std::optional<u32> threads;
    bool hot_plug = false;
};

/// Checks settings one at a time, so that the caller can say where a wrong one stands. Each step
/// throws std::invalid_argument for what is wrong whatever the state of the machine.
class OptionsBuilder {
public:
    void add_adapter(const std::string& socket);
    /// In place of that adapter's default.
    void set_last_mac(const hw::Mac& mac);
    void add_listen(const std::string& address);
    void add_connect(const std::string& address);
    void add_tap(const std::string& name);
    void set_control(const std::string& socket);
    void set_ownership(const std::string& socket, const os::Ownership& ownership);
    void set_capture(const std::string& file);
    /// `what` is the setting's name, for a complaint.
    void set_memory(const std::string& what, const std::string& size);
    void set_threads(const std::string& what, const std::string& count);
    void set_hot_plug(bool on) { options_.hot_plug = on; }

    bool has_nothing_to_serve() const { return claimed_.size() == (options_.capture ? 1U : 0U); }
    const ServeOptions& options() const { return options_; }

private:
    void claim(const std::string& what);
    std::vector<os::Address> claim_address(const std::string& text);

    ServeOptions options_;
    std::set<std::string> claimed_;
};

/// The same each time, and different on another machine.
hw::Mac default_mac(const std::string& socket);
/// What to tell the user when it is not different after all.
std::string duplicate_mac_text(const std::string& mac);

} // namespace nohca::adapter
