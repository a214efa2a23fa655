// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The fabric's devices, and their GID tables.
#include "register.hpp"

#include "adapter/values.hpp"

namespace nohca::process {
namespace {

constexpr Topology one_device{1, {DeviceSpec{{"nohca0"}}}};

/// The same for each hub of a fabric, since a program may have read its GUID from an earlier one.
hw::Mac mac_of(const std::string& fabric, u32 device) {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const auto bytes = std::bit_cast<std::array<u8, 8>>(values::digest(host.data() + fabric));
    return {0x02, bytes[0], bytes[1], bytes[2], bytes[3], static_cast<u8>(bytes[4] + device)};
}

/// 127.N.0.1 is the machine's own, so a program can use it for its TCP sockets too.
LocalAddress rail_address(u32 device) {
    LocalAddress address{ipv4_loopback, {"lo"}};
    address.gid[13] = static_cast<u8>(device);
    return address;
}

} // namespace

Register::Register(const std::string& fabric, const Greeting& first)
    : topology_(first.topology.count != 0 ? first.topology : one_device),
      files_(fabric + file_tree, topology_) {
    os::check(fcntl(file_.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE), "shared memory");
    directory_->mtu = first.mtu;
    directory_->card_count = topology_.count;

    const std::span given = std::span(first.addresses).first(first.address_count);
    const auto first_of = [&](const hw::Gid& loopback) {
        const auto found =
            std::ranges::find(given, hw::is_ipv4(loopback),
                              [](const LocalAddress& each) { return hw::is_ipv4(each.gid); });
        return found == given.end() ? LocalAddress{loopback, {"lo"}} : *found;
    };
    // As on the other boards: link-local first, then IPv4, then IPv6.
    for (u32 device = 0; device < topology_.count; ++device) {
        Card& card = directory_->cards[device];
        card.mac = mac_of(fabric, device);
        card.rate_bits = std::bit_cast<u64>(topology_.specs[device].rate);
        const LocalAddress ipv4 = device == 0 ? first_of(ipv4_loopback) : rail_address(device);
        LocalAddress link_local{link_local_gid(card.mac), ipv4.interface};
        link_local.interface.back() = '\0';
        files_.add_device(device, card.mac, link_local.interface.data());
        add(device, link_local);
        add(device, ipv4);
    }
    for (const LocalAddress& address :
         {first_of(ipv6_loopback), {ipv4_loopback, {"lo"}}, {ipv6_loopback, {"lo"}}})
        add(0, address);
}

void Register::add_addresses(const Greeting& greeting) {
    for (const LocalAddress& address : std::span(greeting.addresses).first(greeting.address_count))
        add(0, address);
}

void Register::add(u32 device, const LocalAddress& address) {
    Card& card = directory_->cards[device];
    const u32 index = card.address_count;
    if (index == max_addresses || directory_->has(address.gid))
        return;
    LocalAddress& added = card.addresses[index] = address;
    added.interface.back() = '\0';
    files_.show_gid(device, index, added);
    card.address_count = index + 1;
}

} // namespace nohca::process
