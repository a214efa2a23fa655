// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The adapters that a command is about: those of a server, or this machine's RDMA devices.
#pragma once

#include <functional>
#include <optional>
#include <system_error>

#include <nohca/hw/diagnostics.hpp>

#include "adapter/control/protocol.hpp"
#include "selection.hpp"

namespace nohca::cli {

struct Adapter {
    enum class State : u8 { no_guest, no_driver, running, failed };

    /// Throws std::system_error if the adapter refuses.
    template <hw::Command Command>
    hw::ReplyTo<Command> ask(const Command& command) const {
        hw::ReplyTo<Command> reply{};
        const ConstBytes payload = std::is_empty_v<Command> ? ConstBytes{} : bytes_of(command);
        if (const int error = call(hw::opcode_of<Command>, payload, bytes_of(reply)))
            throw std::system_error(error, std::generic_category(), name);
        return reply;
    }

    const char* state_text() const;
    /// Throws unless it can be asked.
    void require_answers() const;
    std::vector<hw::Fault> faults() const;
    /// Whether the user can mean it by that: its name, or its socket, number or MAC.
    bool goes_by(const std::string& text) const;

    std::string name;
    u32 number = 0; ///< on a server
    std::string mac;
    State state;
    bool mac_is_duplicate = false;
    /// Gives an errno. Empty before a driver has started the adapter, and for a dead local device.
    std::function<int(hw::Opcode, ConstBytes command, Bytes reply)> call;
};

/// Something that an adapter has reported, with that adapter's name.
template <class T>
struct Found {
    std::string adapter;
    T item;
};

struct Site {
    /// Those that can be asked. Of a dead one that cannot, it tells the user, or throws if it is
    /// alone.
    std::vector<Adapter> answering() const;

    std::vector<Adapter> adapters;
    std::vector<control::UplinkEntry> uplinks;
    control::CaptureState capture{};
    bool is_server = false; ///< so its adapters are those of other machines
    u32 processes = 0;      ///< that have opened a device, if it is a fabric of `nohca run`
};

/// As things are now.
Site look_at(const Selection& selection);

Site look_at_server(const std::string& control);

/// Returns its id.
u32 add_fault(const Adapter& adapter, const hw::Fault& fault);
/// All or none.
void set_faults(const Site& site, std::span<const hw::Fault> faults);
void start_capture(const std::string& control, const std::string& file);

} // namespace nohca::cli
