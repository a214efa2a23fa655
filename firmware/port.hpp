// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The Ethernet port: its addresses, and the way from a burst to its QP.
#pragma once

#include <nohca/base/list.hpp>

#include "events.hpp"
#include "limits.hpp"
#include "table.hpp"

namespace nohca::firmware {

struct Adapter;

class Port : Pinned {
public:
    Port(Adapter& adapter, Board& board, const hw::Mac& mac, bool link_up)
        : adapter_(adapter), mac_(mac), plugged_(link_up), groups_(board) {}

    const hw::Mac& mac() const { return mac_; }
    bool link_up() const { return plugged_ && !cut_; }
    u32 max_datagram() const { return datagram_mtu_; }

    Outcome<> configure(const hw::SetPort& command);
    Outcome<> set_gid(const hw::SetGid& command);
    void set_link(bool up) { change_link(up, cut_); }
    /// By a fault, whatever the board says.
    void set_cut(bool cut) { change_link(plugged_, cut); }

    Outcome<> join(const hw::Gid& gid, hw::QpNum qp);
    Outcome<> leave(const hw::Gid& gid, hw::QpNum qp);
    void leave_all(hw::QpNum qp);
    u32 list_groups(std::span<hw::Gid> into);
    u32 group_changes() const { return group_changes_; }

    /// The headers for a path, or nothing if its source GID is missing or of the other IP version.
    std::optional<Route> route(const hw::AddressVector& path, const Qp& from, hw::QpNum to) const;

    /// Returns how many packets were taken. While the port is down they are lost.
    u32 transmit(const Burst& burst);
    bool transmit_frame(Bytes frame, const Qp& sender);

    /// The most that a burst of this QP may carry now.
    u32 burst_bytes(const Qp& sender) const {
        return &sender == soloist_ && solo_ >= long_solo ? max_burst_bytes : fair_burst_bytes;
    }

    void receive(const Burst& burst);
    void receive_frame(ConstBytes frame);
    void drop_forged(const Burst& burst);
    /// Takes a burst that has passed the faults to its QP.
    void accept(const Burst& burst);

private:
    struct Address {
        hw::Gid gid;
        hw::Mac mac;
        u16 vlan;
    };

    struct Group : Object, Link<Group> {
        Group(u32 assigned, const hw::Gid& address) : Object(assigned), gid(address) {}

        const hw::Gid gid;
        std::array<hw::QpNum, limits::group_members> members{}; ///< `none` is a free place
    };

    void change_link(bool plugged, bool cut);
    bool stops_intruder(const Burst& burst);
    [[gnu::cold, gnu::noinline]] u32 transmit_with_trouble(const Burst& burst);
    [[gnu::cold, gnu::noinline]] void drop(const Burst& burst, Counter counter, hw::Cause cause);
    std::span<const Address> addresses() const { return {addresses_.data(), addresses_used_}; }
    const Address* own(const hw::Gid& gid, u16 preferred_vlan) const;
    bool listens_to(const hw::Mac& mac) const;
    Group* group(const hw::Gid& gid);
    bool remove(Group& group, hw::QpNum qp);
    void admit(const Burst& burst);
    void deliver(const Burst& burst);
    void deliver_multicast(const Burst& burst);

    static constexpr u64 long_solo = 64;

    Adapter& adapter_;
    const Qp* soloist_ = nullptr; ///< the latest sender; only compared, since it may be gone
    u64 solo_ = 0;                ///< how many of its bursts in a row the board has taken whole
    hw::Mac mac_;
    bool plugged_;
    bool cut_ = false;
    bool looping_back_ = false; ///< the board is carrying a burst from this port to itself
    bool up_ = false;           ///< the link is, and the host has enabled the port
    Flags<hw::PortFlag> flags_{};
    u32 datagram_mtu_ = hw::bytes_in(hw::Mtu::bytes_1024);
    hw::QpNum ethernet_qp_ = hw::QpNum::none;
    EventSource event_{0};

    std::array<Address, limits::gids> addresses_{};
    u32 addresses_used_ = 0; ///< no entry from here on has ever been set
    u32 group_changes_ = 0;
    List<Group> group_list_;
    Table<Group, limits::groups> groups_;
};

} // namespace nohca::firmware
