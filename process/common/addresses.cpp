// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Converting addresses, and asking the kernel about interfaces and routes.
#include "addresses.hpp"

#include <cstring>
#include <memory>

#include <ifaddrs.h>
#include <sys/ioctl.h>

#include "firmware/base/limits.hpp"
#include "firmware/wire/roce.hpp"

namespace nohca::process {
namespace {

constexpr size_t ipv4_offset = 12;

} // namespace

Endpoint Endpoint::of(const hw::Gid& gid, u16 port) {
    Endpoint made{};
    made.any.sa_family = hw::is_ipv4(gid) ? AF_INET : AF_INET6;
    made.set_address(gid);
    made.set_port(port);
    return made;
}

hw::Gid Endpoint::gid() const {
    if (family() != AF_INET)
        return std::bit_cast<hw::Gid>(v6.sin6_addr);
    hw::Gid mapped = ipv4_loopback;
    std::memcpy(&mapped[ipv4_offset], &v4.sin_addr, sizeof(v4.sin_addr));
    return mapped;
}

bool Endpoint::is_wildcard() const {
    return family() == AF_INET ? v4.sin_addr.s_addr == INADDR_ANY : gid() == hw::Gid{};
}

void Endpoint::set_address(const hw::Gid& gid) {
    if (family() == AF_INET)
        std::memcpy(&v4.sin_addr, &gid[ipv4_offset], sizeof(v4.sin_addr));
    else
        v6.sin6_addr = std::bit_cast<in6_addr>(gid);
}

bool is_loopback(const hw::Gid& gid) {
    return gid == ipv6_loopback || (hw::is_ipv4(gid) && gid[ipv4_offset] == IN_LOOPBACKNET);
}

bool is_group(const hw::Gid& gid) {
    return hw::is_ipv4(gid) ? gid[ipv4_offset] >> 4 == 0xe : gid[0] == 0xff;
}

hw::Gid gid_for(const Directory& directory, const hw::Gid& address) {
    const bool is_alias = hw::is_ipv4(address) && is_loopback(address) && !directory.has(address);
    return is_alias ? ipv4_loopback : address;
}

hw::Gid link_local_gid(const hw::Mac& mac) {
    return {0xfe,   0x80,   0,    0,    0,      0,      0,     0, static_cast<u8>(mac[0] ^ 2),
            mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

be64 node_guid(const hw::Mac& mac) {
    return std::bit_cast<std::array<be64, 2>>(link_local_gid(mac))[1];
}

Greeting look_at_interfaces() {
    ifaddrs* first = nullptr;
    os::check(getifaddrs(&first), "cannot list the machine's addresses");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    const os::Descriptor asker(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));

    Greeting found{.mtu = firmware::limits::interface_mtu};
    for (const ifaddrs* each = first; each && found.address_count < max_addresses;
         each = each->ifa_next) {
        Endpoint address{.any = each->ifa_addr ? *each->ifa_addr : sockaddr{}};
        if (!address.is_ip() || (each->ifa_flags & IFF_UP) == 0)
            continue;
        std::memcpy(&address, each->ifa_addr, address.size());
        if (is_loopback(address.gid()) ||
            (address.family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)))
            continue;
        // An address's label can have a suffix after a colon.
        ifreq interface{};
        std::string_view(each->ifa_name, std::strcspn(each->ifa_name, ":"))
            .copy(interface.ifr_name, IFNAMSIZ - 1);
        found.addresses[found.address_count++] = {address.gid(), std::to_array(interface.ifr_name)};
        if (ioctl(asker.get(), SIOCGIFMTU, &interface) == 0)
            found.mtu = std::min<u32>(found.mtu, interface.ifr_mtu);
    }
    return found;
}

Result<hw::Gid> source_towards(const hw::Gid& destination) {
    if (is_loopback(destination))
        return destination;
    Endpoint address = Endpoint::of(destination, firmware::roce::udp_port);
    socklen_t size = address.size();
    // Connecting a UDP socket sends nothing.
    const os::Descriptor probe(socket(address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!probe || connect(probe.get(), &address.any, size) < 0 ||
        getsockname(probe.get(), &address.any, &size) < 0)
        return fail(Errno{errno});
    return address.gid();
}

} // namespace nohca::process
