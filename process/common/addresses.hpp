// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// IP addresses as GIDs, and what the caller's network namespace says about them.
#pragma once

#include <netinet/in.h>

#include <nohca/base/result.hpp>

#include "fabric.hpp"

namespace nohca::process {

/// An IPv4 or an IPv6 socket address.
union Endpoint {
    static Endpoint of(const hw::Gid& gid, u16 port);

    sa_family_t family() const { return any.sa_family; }
    bool is_ip() const { return family() == AF_INET || family() == AF_INET6; }
    /// 0 unless it is IP.
    socklen_t size() const { return family() == AF_INET ? sizeof(v4) : is_ip() ? sizeof(v6) : 0; }
    u16 port() const { return ntohs(v4.sin_port); }
    void set_port(u16 port) { v4.sin_port = htons(port); }
    hw::Gid gid() const;
    bool is_wildcard() const;
    /// Leaves the family and the port.
    void set_address(const hw::Gid& gid);

    sockaddr_in6 v6; ///< first, so that {} clears all
    sockaddr_in v4;
    sockaddr any;
};

/// For `rdma resource show cm_id`.
struct CmIdSummary {
    u32 handle;
    u32 process;
    u32 qp; ///< or 0
    u16 port_space;
    u8 type;
    u8 state; ///< as the kernel's enum rdma_cm_state
    Endpoint source;
    Endpoint destination;
};

inline constexpr hw::Gid ipv4_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
inline constexpr hw::Gid ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

/// What Linux gives a route unless it is told otherwise.
inline constexpr u8 route_hop_limit = 64;

bool is_loopback(const hw::Gid& gid);
bool is_group(const hw::Gid& gid);
/// The GID that stands for an address: 127.0.0.1 does for those of 127/8 that no device has.
hw::Gid gid_for(const Directory& directory, const hw::Gid& address);
/// The port's first GID, as RoCE makes it of a MAC address.
hw::Gid link_local_gid(const hw::Mac& mac);
/// Its interface id.
be64 node_guid(const hw::Mac& mac);

/// The addresses of the interfaces that are up, apart from link-local ones.
Greeting look_at_interfaces();
/// The source address that the routes choose.
Result<hw::Gid> source_towards(const hw::Gid& destination);

} // namespace nohca::process
