// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The Ethernet port: its link, its addresses, and the headers that lead from it to a peer.
#pragma once

#include <nohca/hw/commands.hpp>

#include "burst.hpp"
#include "firmware/base/errors.hpp"
#include "firmware/base/limits.hpp"

namespace nohca::firmware {

inline constexpr u32 ethernet_header_size = 14;

class Port : Pinned {
public:
    struct Address {
        hw::Gid gid;
        hw::Mac mac;
        u16 vlan;
    };

    /// The link is up if both agree.
    struct Link {
        bool plugged; ///< by the board's word
        bool cut;     ///< by a fault
    };

    Port(const hw::Mac& mac, bool plugged) : mac_(mac), link_{plugged, false} {}

    const hw::Mac& mac() const { return mac_; }
    Link link() const { return link_; }
    bool link_up() const { return link_.plugged && !link_.cut; }
    /// The link is up, and the host has enabled the port.
    bool up() const { return up_; }
    bool promiscuous() const { return flags_.has(hw::PortFlag::promiscuous); }
    u32 max_datagram() const { return datagram_mtu_; }
    u32 interface_mtu() const { return interface_mtu_; }
    /// False if the burst's path MTU is above the port's, so that its packets need measuring.
    bool surely_fits(const Burst& burst) const { return burst.mtu <= datagram_mtu_; }

    CommandResult<> configure(const hw::SetPort& command);
    CommandResult<> set_gid(const hw::SetGid& command);
    void set_link(Link link);

    /// The port's entry for a GID, or null if the GID is not its own.
    const Address* own(const hw::Gid& gid, u16 preferred_vlan) const;
    bool listens_to(const hw::Mac& mac) const { return mac == mac_ || listens_to_other(mac); }

    /// The headers for a path, or nothing if its source GID is missing or of the other IP version.
    std::optional<Route> route(const hw::AddressVector& path, hw::QpNum from, hw::QpNum to) const;

    hw::LinkRate rate = hw::default_link_rate;

private:
    bool listens_to_other(const hw::Mac& mac) const;

    std::span<const Address> addresses() const { return {addresses_.data(), addresses_used_}; }

    hw::Mac mac_;
    Link link_;
    bool up_ = false;
    Flags<hw::PortFlag> flags_{};
    u32 interface_mtu_ = 1500;
    u32 datagram_mtu_ = hw::bytes_in(hw::Mtu::bytes_1024);
    std::array<Address, limits::gids> addresses_{};
    u32 addresses_used_ = 0; ///< no entry from here on has ever been set
};

} // namespace nohca::firmware
