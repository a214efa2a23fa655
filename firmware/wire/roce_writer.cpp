// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Cuts bursts into RoCEv2 frames.
#include "roce.hpp"
#include "roce_wire.hpp"

namespace nohca::firmware::roce {
namespace {

/// A long burst asks for acknowledgements on its way, so that the sender's window keeps moving.
constexpr u32 ack_request_interval = 16;

constexpr Flags<BurstFlag> opcode_flags{BurstFlag::first, BurstFlag::last, BurstFlag::immediate,
                                        BurstFlag::invalidate};

/// The opcode table backwards: by operation, then by flags.
constexpr auto codes = [] {
    std::array<std::array<u8, opcode_flags.bits() + 1>, raw(Operation::atomic_acknowledge) + 1>
        table{};
    for (size_t code = 0; code < opcodes.size(); ++code) {
        if (const auto& opcode = opcodes[code])
            table[raw(opcode->operation)][opcode->flags.bits()] = static_cast<u8>(code);
    }
    return table;
}();

/// One packet of a burst, before it is written.
struct Plan {
    Plan(const Burst& burst, u32 index) : ends_burst(index + 1 == burst.packets) {
        if (burst.batch) {
            flags = burst.flags;
            address = burst.batch[index];
            length = total_length = static_cast<u32>(burst.payload[index].size());
        } else {
            if (ends_burst && burst.last())
                flags = burst.flags;
            flags.set(BurstFlag::first, index == 0 && burst.first());
            address = burst.address;
            total_length = burst.total_length;
            length = ends_burst ? burst.length - index * burst.mtu : burst.mtu;
        }
        code = codes[raw(burst.operation)][(flags & opcode_flags).bits()];
        parts = parts_of(burst.service, opcodes[code].value_or(Opcode{}));
        if (burst.service == Service::cnp) [[unlikely]] {
            code = cnp_code;
            parts = Part::cnp_filler;
        }
    }

    u32 padding() const { return -length % 4; }

    u32 udp_length() const {
        return sizeof(UdpHeader) + sizeof(Bth) + extension_size(parts) + length + padding() +
               sizeof(Icrc);
    }

    bool ends_burst;
    Flags<BurstFlag> flags{};
    u8 code;
    Flags<Part> parts;
    u32 length;
    u32 total_length;
    u64 address;
};

template <class T>
std::byte* put(std::byte* at, const T& value) {
    store_to(at, value);
    return at + sizeof(T);
}

Ipv4Header ipv4_header(const Route& route, u32 udp_length, u16 id = 0) {
    const auto address = [](const hw::Gid& gid) {
        return Ipv4Address{gid[12], gid[13], gid[14], gid[15]};
    };
    Ipv4Header header{.version_and_length = Ipv4Header::without_options,
                      .traffic_class = route.traffic_class,
                      .total_length = static_cast<u16>(sizeof(Ipv4Header) + udp_length),
                      .id = id,
                      .fragment = Ipv4Header::dont_fragment,
                      .hop_limit = route.hop_limit,
                      .protocol = protocol_udp,
                      .source = address(route.source),
                      .destination = address(route.destination)};
    header.checksum = header.residue();
    return header;
}

Ipv6Header ipv6_header(const Route& route, u32 udp_length) {
    return {.version_class_flow = 6U << Ipv6Header::version_shift |
                                  u32{route.traffic_class} << Ipv6Header::class_shift |
                                  (route.flow_label & Ipv6Header::flow_label_mask),
            .payload_length = static_cast<u16>(udp_length),
            .protocol = protocol_udp,
            .hop_limit = route.hop_limit,
            .source = route.source,
            .destination = route.destination};
}

Bth transport_header(const Burst& burst, const Plan& plan, hw::Psn psn) {
    if (burst.service == Service::cnp) [[unlikely]]
        return {.opcode = raw(Service::cnp) << service_shift | cnp_code,
                .pkey = burst.pkey,
                .congestion_and_qp = Bth::backward_congestion | raw(burst.destination_qp)};
    const bool wants_ack = is_reliable(burst.service) && !is_response(burst.operation) &&
                           (plan.ends_burst || raw(psn) % ack_request_interval == 0);
    const u8 solicited = plan.flags.has(BurstFlag::solicited) ? Bth::solicited : 0;
    return {.opcode = static_cast<u8>(raw(burst.service) << service_shift | plan.code),
            .flags = static_cast<u8>(solicited | Bth::migrated | plan.padding() << Bth::pad_shift),
            .pkey = burst.pkey,
            .congestion_and_qp = raw(burst.destination_qp) & low_24_bits,
            .ack_and_psn = (wants_ack ? Bth::ack_request : 0) | raw(psn)};
}

std::byte* put_link_header(std::byte* at, const Route& route) {
    const u16 type = hw::is_ipv4(route.destination) ? ethertype_ipv4 : ethertype_ipv6;
    if (route.vlan == hw::no_vlan)
        return put(at, EthernetHeader{route.destination_mac, route.source_mac, type});
    const auto control = static_cast<u16>(route.priority << VlanTag::priority_shift |
                                          (route.vlan & VlanTag::id_mask));
    at = put(at, EthernetHeader{route.destination_mac, route.source_mac, ethertype_vlan});
    return put(at, VlanTag{control, type});
}

std::byte* put_extensions(std::byte* at, const Burst& burst, const Plan& plan) {
    const Flags<Part> parts = plan.parts;
    if (parts.has(Part::deth))
        at = put(at, Deth{burst.qkey, raw(burst.source_qp) & low_24_bits});
    if (parts.has(Part::xrceth))
        at = put(at, be32{raw(burst.srq) & low_24_bits});
    if (parts.has(Part::feth))
        at = put(at, Feth{u32{burst.selectivity} << Feth::selectivity_shift | burst.placement});
    if (parts.has(Part::reth))
        at = put(at, Reth{plan.address, raw(burst.key), plan.total_length});
    if (parts.has(Part::atomic_eth))
        at = put(at, AtomicEth{burst.address, raw(burst.key), burst.operand, burst.compare});
    if (parts.has(Part::aeth))
        at = put(at, Aeth{u32{burst.syndrome} << 24 | (burst.msn & low_24_bits)});
    if (parts.has(Part::atomic_ack_eth))
        at = put(at, be64{burst.operand});
    if (parts.has(Part::immediate))
        at = put(at, burst.immediate);
    if (parts.has(Part::ieth))
        at = put(at, be32{raw(burst.key)});
    if (parts.has(Part::cnp_filler))
        at = put(at, CnpFiller{});
    return at;
}

/// Writes a packet in the form that the ICRC covers, so that one pass computes it, and then puts
/// the true headers in place.
template <class IpHeader>
void put_packet(std::byte* start, const Headers<IpHeader>& headers, const Burst& burst,
                const Plan& plan, GatherReader& payload) {
    std::byte* at = put_extensions(put(start, headers.invariant()), burst, plan);
    payload.copy_to({at, plan.length});
    at += plan.length;
    put(at, u32{0}); // the padding; the ICRC covers up what is too much
    at += plan.padding();
    put(at, Icrc{Board::crc32(icrc_seed, {start, at})});
    put(start, headers);
}

} // namespace

u32 link_header_size(const Route& route) {
    return sizeof(EthernetHeader) + (route.vlan == hw::no_vlan ? 0 : sizeof(VlanTag));
}

u32 PacketWriter::next_size() const {
    const Route& route = *burst_.route;
    const u32 ip = hw::is_ipv4(route.destination) ? sizeof(Ipv4Header) : sizeof(Ipv6Header);
    return link_header_size(route) + ip + Plan(burst_, written_).udp_length();
}

u32 first_packet_size(const Burst& burst) {
    return PacketWriter(burst).next_size() - link_header_size(*burst.route);
}

void PacketWriter::write(Bytes frame, u16 ipv4_id) {
    const Route& route = *burst_.route;
    const Plan plan(burst_, written_);
    const u32 length = plan.udp_length();
    const UdpHeader udp{route.udp_source_port, udp_port, static_cast<u16>(length), 0};
    const Bth bth = transport_header(burst_, plan, burst_.psn + written_);

    std::byte* packet = put_link_header(frame.data(), route);
    if (hw::is_ipv4(route.destination))
        put_packet<Ipv4Header>(packet, {ipv4_header(route, length, ipv4_id), udp, bth}, burst_,
                               plan, payload_);
    else
        put_packet<Ipv6Header>(packet, {ipv6_header(route, length), udp, bth}, burst_, plan,
                               payload_);
    ++written_;
}

std::array<std::byte, hw::grh_size> grh_of(const Burst& datagram) {
    const Route& route = *datagram.route;
    const u32 length = Plan(datagram, 0).udp_length();
    std::array<std::byte, hw::grh_size> grh{};
    if (hw::is_ipv4(route.destination))
        put(&grh[hw::grh_size - sizeof(Ipv4Header)], ipv4_header(route, length));
    else
        put(grh.data(), ipv6_header(route, length));
    return grh;
}

} // namespace nohca::firmware::roce
