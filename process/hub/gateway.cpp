// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Receiving RoCEv2 on ordinary sockets, and passing it on through links.
#include "gateway.hpp"

#include <netinet/udp.h>

#include "joiner.hpp"
#include "process/common/addresses.hpp"

namespace nohca::process {
namespace {

constexpr u32 packets_per_turn = 64;
/// The kernel cuts it down to net.core.rmem_max.
constexpr int receive_buffer = 8 << 20;

/// Empty, with errno, if it cannot be had.
os::Descriptor open_port(const hw::Gid& address) {
    const Endpoint own = Endpoint::of(address, firmware::roce::udp_port);
    const bool ipv4 = own.family() == AF_INET;
    os::Descriptor opened(socket(own.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const auto set = [&](int level, int name, int value) {
        return setsockopt(opened.get(), level, name, &value, sizeof(value)) == 0;
    };
    const int level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    // RoCE sends UDP without a checksum, also over IPv6.
    if (!opened || !set(SOL_SOCKET, SO_RCVBUF, receive_buffer) ||
        (!ipv4 && !set(IPPROTO_UDP, UDP_NO_CHECK6_RX, 1)) ||
        !set(level, ipv4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1) ||
        !set(level, ipv4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1) ||
        bind(opened.get(), &own.any, own.size()) < 0)
        return {};
    // A kernel that cannot do it hands the packets over one by one.
    set(IPPROTO_UDP, UDP_GRO, 1);
    return opened;
}

/// A datagram's receiver finds them in its GRH. Returns the size of each packet but the last if the
/// kernel has joined several, and otherwise 0.
size_t take_header_fields(msghdr& message, firmware::Route& route) {
    size_t packet_size = 0;
    for (cmsghdr* each = CMSG_FIRSTHDR(&message); each; each = CMSG_NXTHDR(&message, each)) {
        const auto* data = reinterpret_cast<const std::byte*>(CMSG_DATA(each));
        const int value =
            each->cmsg_len == CMSG_LEN(sizeof(int)) ? load_from<int>(data) : load_from<u8>(data);
        if (each->cmsg_level == IPPROTO_UDP)
            packet_size = value;
        else if (each->cmsg_type == (each->cmsg_level == IPPROTO_IP ? IP_TTL : IPV6_HOPLIMIT))
            route.hop_limit = value;
        else
            route.traffic_class = value;
    }
    return packet_size;
}

} // namespace

Gateway::Port::Port(Gateway& owner, const hw::Gid& address, os::Descriptor opened)
    : socket(std::move(opened)), watch(owner.poller_, socket.get(), [this, &owner, address](u32) {
          owner.receive(socket.get(), address);
      }) {}

bool Gateway::open_ports() {
    const Card& card = directory_.cards[0];
    bool all = true;
    for (u32 index = 1; index < card.address_count; ++index) {
        const hw::Gid& address = card.addresses[index].gid;
        if (ports_[index] || is_loopback(address))
            continue;
        os::Descriptor opened = open_port(address);
        directory_.port_errors[index] = opened ? 0 : errno;
        if (opened)
            ports_[index] = std::make_unique<Port>(*this, address, std::move(opened));
        else
            all = false;
    }
    return all;
}

void Gateway::receive(int socket, const hw::Gid& address) {
    std::array<std::byte, 64 * 1024> train;
    for (u32 count = 0; count < packets_per_turn;) {
        Endpoint from{};
        iovec space{train.data(), train.size()};
        alignas(cmsghdr) std::array<std::byte, 3 * CMSG_SPACE(sizeof(int))> fields;
        msghdr message{&from, sizeof(from), &space, 1, fields.data(), fields.size()};
        const ssize_t length = recvmsg(socket, &message, 0);
        if (length < 0)
            break;
        firmware::Route route{.source = from.gid(),
                              .destination = address,
                              .destination_mac = directory_.cards[0].mac,
                              .vlan = hw::no_vlan,
                              .udp_source_port = from.port()};
        const size_t packet_size = take_header_fields(message, route);
        const u32 packets = packet_size != 0 ? divide_up<size_t>(length, packet_size) : 1;
        count += packets;
        // Any user of this machine can send from its addresses, and the fabric is not theirs.
        if (is_loopback(route.source) || directory_.has(route.source) ||
            (!hw::is_ipv4(route.source) && from.v6.sin6_scope_id != 0))
            ledger_.count(hw::Counter::rx_misaddressed, packets);
        else if ((message.msg_flags & MSG_TRUNC) != 0)
            ledger_.count(hw::Counter::rx_malformed, packets);
        else
            unload(ConstBytes(train).first(length), packet_size != 0 ? packet_size : length, route);
    }
    for (Outlet* link : std::exchange(unpublished_, {}))
        link->publish();
}

void Gateway::unload(ConstBytes train, size_t packet_size, const firmware::Route& route) {
    Joiner joiner;
    do {
        const ConstBytes datagram = train.first(std::min(packet_size, train.size()));
        train = train.subspan(datagram.size());
        firmware::roce::Packet packet;
        if (!packet.parse_udp(datagram, route)) {
            ledger_.count(hw::Counter::rx_malformed);
            continue;
        }
        observe_(packet.burst());
        if (packet.burst().destination_qp == hw::QpNum::gsi || joiner.join(packet.burst()))
            continue;
        if (!joiner.empty())
            forward(joiner.burst());
        joiner.start(packet.burst());
    } while (!train.empty());
    if (!joiner.empty())
        forward(joiner.burst());
}

void Gateway::forward(const Burst& burst) {
    Outlet* link = link_to(slot_of(burst.destination_qp));
    if (!link)
        return ledger_.count(hw::Counter::rx_misaddressed, burst.packets);
    ledger_.count(hw::Counter::rx_dropped, burst.packets - link->put(burst));
    if (std::ranges::count(unpublished_, link) == 0)
        unpublished_.push_back(link);
}

Outlet* Gateway::link_to(Slot slot) {
    std::unique_ptr<Outlet>& link = links_[raw(slot)];
    Client* reader = slots_.holder(slot);
    if (link || !reader)
        return link.get();
    try {
        std::vector<os::Descriptor> passed;
        passed.push_back(Mapping<SharedRing>::make_file("nohca link"));
        auto [ours, theirs] = os::packet_pair();
        passed.push_back(std::move(theirs));
        link = std::make_unique<Outlet>(passed[0], std::move(ours));
        if (!reader->tell({Word::link, raw(Slot::hub)}, {}, std::move(passed)))
            link.reset();
    } catch (const std::system_error&) {
        link.reset();
    }
    return link.get();
}

} // namespace nohca::process
