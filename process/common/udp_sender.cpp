// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The kernel writes the IP and UDP headers, so the ICRC has to foresee them.
#include "udp_sender.hpp"

#include <netinet/udp.h>

namespace nohca::process {
namespace {

namespace roce = firmware::roce;

constexpr u32 packets_per_call = 64;

/// The source address, the traffic class, the hop limit and where to cut, as control messages.
class HeaderFields {
public:
    HeaderFields(const firmware::Route& route, std::span<const iovec> datagrams) {
        if (datagrams.size() > 1)
            add(IPPROTO_UDP, UDP_SEGMENT, static_cast<u16>(datagrams[0].iov_len));
        const Endpoint source = Endpoint::of(route.source, 0);
        const int hop_limit = std::max<int>(route.hop_limit, 1);
        if (source.family() == AF_INET) {
            add(IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = source.v4.sin_addr});
            add(IPPROTO_IP, IP_TOS, int{route.traffic_class});
            add(IPPROTO_IP, IP_TTL, hop_limit);
        } else {
            add(IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{.ipi6_addr = source.v6.sin6_addr});
            add(IPPROTO_IPV6, IPV6_TCLASS, int{route.traffic_class});
            add(IPPROTO_IPV6, IPV6_HOPLIMIT, hop_limit);
        }
    }

    Bytes bytes() { return Bytes(bytes_).first(size_); }

private:
    template <class T>
    void add(int level, int type, const T& value) {
        store_to(&bytes_[size_], cmsghdr{CMSG_LEN(sizeof(T)), level, type});
        store_to(&bytes_[size_ + CMSG_LEN(0)], value);
        size_ += CMSG_SPACE(sizeof(T));
    }

    alignas(cmsghdr) std::array<std::byte, 4 * CMSG_SPACE(sizeof(in6_pktinfo))> bytes_{};
    size_t size_ = 0;
};

} // namespace

void UdpSender::Train::load(roce::PacketWriter& writer, u32 headers, u32 most) {
    const u32 first_size = writer.next_size();
    Bytes room = frames;
    count = 0;
    for (u32 size = first_size; size <= std::min<size_t>(first_size, room.size());
         size = writer.next_size()) {
        writer.write(room.first(size), count);
        datagrams[count++] = {&room[headers], size - headers};
        room = room.subspan(size);
        if (size < first_size || count == most || writer.done())
            break;
    }
}

const UdpSender::Socket* UdpSender::socket_for(sa_family_t family) {
    Socket& known = sockets_[family == AF_INET ? 0 : 1];
    if (known.descriptor)
        return &known;
    os::Descriptor opened(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    Endpoint own{};
    own.any.sa_family = family;
    socklen_t size = own.size();
    // A socket that is not connected and never fragments sends IPv4 id 0, and counts up within a
    // train.
    const int never_fragment = IP_PMTUDISC_DO;
    if (!opened ||
        setsockopt(opened.get(), family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
                   family == AF_INET ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, &never_fragment,
                   sizeof(int)) < 0 ||
        bind(opened.get(), &own.any, size) < 0 || getsockname(opened.get(), &own.any, &size) < 0)
        return nullptr;
    if (on_open_)
        on_open_(opened.get());
    known = {std::move(opened), own.port()};
    return &known;
}

UdpSender::Outcome UdpSender::send(const firmware::Burst& burst) {
    const auto lost = [&](hw::Cause cause) {
        return Outcome{burst.packets, {.cause = cause, .seen = static_cast<u32>(errno)}};
    };
    Endpoint to = Endpoint::of(burst.route->destination, roce::udp_port);
    const Socket* socket = socket_for(to.family());
    if (!socket)
        return lost(hw::Cause::host_refused);

    firmware::Route route = *burst.route;
    route.udp_source_port = socket->port;
    firmware::Burst outgoing = burst;
    outgoing.route = &route;
    const size_t headers =
        roce::link_header_size(route) + (to.family() == AF_INET ? 20 : 40) + sizeof(udphdr);

    u32 sent = 0;
    for (roce::PacketWriter writer(outgoing); !writer.done() && sent < packets_per_call;) {
        train_.load(writer, headers, sends_trains_ ? Train::max_packets : 1);
        HeaderFields fields(route, std::span(train_.datagrams).first(train_.count));
        msghdr message{&to,
                       to.size(),
                       train_.datagrams.data(),
                       train_.count,
                       fields.bytes().data(),
                       fields.bytes().size()};
        if (sendmsg(socket->descriptor.get(), &message, 0) >= 0) {
            sent += train_.count;
            continue;
        }
        if (train_.count > 1 && !os::try_later()) {
            // Such as IPsec, or an interface without checksum offload, take only single packets.
            HeaderFields single(route, {});
            message.msg_iovlen = 1;
            message.msg_control = single.bytes().data();
            message.msg_controllen = single.bytes().size();
            if (sendmsg(socket->descriptor.get(), &message, 0) >= 0) {
                sends_trains_ = false;
                return {sent + 1};
            }
        }
        if (sent != 0 || os::try_later())
            break;
        return lost(errno == ENETUNREACH || errno == EINVAL ? hw::Cause::no_route
                                                            : hw::Cause::host_refused);
    }
    return {sent};
}

} // namespace nohca::process
