// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Bursts to the host's IP layer as packets, and its packets back to the firmware.
#include "board.hpp"

namespace nohca::soft {

namespace roce = firmware::roce;

static_assert(NOHCA_UDP_PORT == roce::udp_port && NOHCA_NO_VLAN == hw::no_vlan);
static_assert(NOHCA_MAX_PACKET >= hw::bytes_in(hw::Mtu::bytes_4096) + roce::max_overhead);

namespace {

constexpr u32 packets_per_call = 32;
constexpr u32 packets_per_round = 64;

/// Devices of one namespace reach each other through `lo`, as any user's UDP socket does. Their
/// packets are told apart by this source port, which no socket can bind while the devices hold it.
constexpr u16 local_source_port = roce::udp_port;

} // namespace

u32 KernelBoard::send(const firmware::Burst& burst) {
    // A full wire holds back requests and read data, but no acknowledgement.
    if (burst.operation != firmware::Operation::acknowledge && nohca_wire_full(soft_)) {
        retry_wire_at_ = std::min(retry_wire_at_, now_ + wire_retry);
        return 0;
    }

    firmware::Route route = *burst.route;
    const nohca_flow flow{.source = route.source.data(),
                          .destination = route.destination.data(),
                          .vlan = route.vlan,
                          .udp_source_port = route.udp_source_port,
                          .traffic_class = route.traffic_class,
                          .priority = route.priority};
    // Without a route or without memory, packets are lost as they would be on a wire.
    const u32 count = std::min(burst.packets, packets_per_call);
    dst_entry* way = nohca_wire_begin(soft_, &flow);
    if (!way)
        return count;
    if (nohca_wire_is_local(way))
        route.udp_source_port = local_source_port;
    firmware::Burst outgoing = burst;
    outgoing.route = &route;
    for (roce::PacketWriter writer(outgoing); writer.written() < count;) {
        const u32 size = writer.next_size();
        void* bytes = nullptr;
        sk_buff* frame = nohca_wire_frame(way, size, &bytes);
        if (!frame)
            break;
        writer.write({static_cast<std::byte*>(bytes), size});
        nohca_wire_send(soft_, way, frame, &flow, roce::link_header_size(route));
    }
    nohca_wire_end(way);
    return count;
}

bool KernelBoard::take_packets() {
    for (u32 taken = 0; taken < packets_per_round; ++taken) {
        nohca_arrival arrival;
        sk_buff* buffer = nohca_wire_take(soft_, &arrival, spare_packet_.data());
        if (!buffer)
            return taken != 0;

        // The host has already accepted the destination MAC.
        roce::Packet packet;
        const auto parsed = packet.parse_ip(
            {static_cast<const std::byte*>(arrival.packet), arrival.length},
            std::to_array(arrival.source_mac), device_.mac(), arrival.vlan, arrival.priority);
        if (!parsed)
            device_.count_rejected(parsed.error());
        else if (arrival.local && packet.burst().route->udp_source_port != local_source_port)
            device_.drop_forged(packet.burst());
        else
            device_.receive(packet.burst());
        nohca_wire_release(buffer);
    }
    return true;
}

} // namespace nohca::soft
