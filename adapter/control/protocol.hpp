// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the nohca program says to a running server: one request in a packet, and one reply.
#pragma once

#include <string>

#include <nohca/hw/mailbox.hpp>
#include <nohca/hw/names.hpp>
#include <nohca/hw/registers.hpp>

#include "adapter/fabric/staged_port.hpp"

namespace nohca::control {

/// Both ends are the same program on one machine, so structures travel as they are.
inline constexpr u32 version = 3;
/// With this many adapters, an overview still fits into one packet.
inline constexpr size_t max_adapters = 512;
inline constexpr size_t max_reply = size_t{192} * 1024;

/// As long as a socket's path can be. Longer texts are cut.
class Name {
public:
    Name() = default;
    Name(const std::string& text) { text.copy(text_.data(), text_.size()); }
    std::string text() const { return {text_.begin(), std::ranges::find(text_, '\0')}; }

private:
    std::array<char, 108> text_{};
};

enum class Verb : u32 {
    overview,      ///< gives an Overview, then its AdapterEntries, then its UplinkEntries
    diagnose,      ///< runs `command` on `adapter`, and gives the hw::Answer
    add,           ///< brings the vfio::Sockets of `name`, and gives an AdapterEntry for `mac`
    remove,        ///< `adapter`
    start_capture, ///< brings the open file `name`
    stop_capture,  ///< gives whether it has ended, a bool, then its CaptureState
};

/// The client makes sockets and opens files, since the server's seccomp filter forbids both.
struct Request {
    u32 version = control::version;
    Verb verb{};
    u32 adapter = 0;
    hw::Mac mac{};
    u16 force = 0; ///< remove an adapter that has a guest too
    Name name;
    hw::Request command{};
};

/// The first byte of a reply. After `refused` comes the reason, as text.
enum class Verdict : u8 { done, refused };

struct CaptureState {
    bool is_on() const { return !file.text().empty() && error == 0; }

    u64 frames;
    u64 lost_frames;
    u64 unwritten_bytes; ///< once it takes no more frames
    int error;           ///< the errno that has ended it
    Name file;           ///< empty if there is no capture
};

struct Overview {
    u32 adapters;
    u32 uplinks;
    u32 processes; ///< on a fabric of `nohca run`: how many have opened the device
    bool is_fabric;
    CaptureState capture;
};

struct AdapterEntry {
    u32 number; ///< from 1, and never used again
    hw::DeviceState state;
    hw::Mac mac;
    bool has_guest;
    bool mac_is_duplicate; ///< frames from that address have come in on an uplink
    Name socket;
};

struct UplinkEntry {
    fabric::StagedPort::Counters counters;
    bool connected;
    Name name;
};

} // namespace nohca::control
