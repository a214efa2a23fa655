// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turns a frame from a wire into a burst of one packet, or says why it cannot.
#include <nohca/base/result.hpp>

#include "roce.hpp"
#include "roce_wire.hpp"

namespace nohca::firmware::roce {
namespace {

/// A packet from its BTH to the end of its padding.
using Transport = std::expected<ConstBytes, Reject>;

/// The caller has checked that `bytes` holds a T.
template <class T>
T take(ConstBytes& bytes) {
    const T value = load_from<T>(bytes.data());
    bytes = bytes.subspan(sizeof(T));
    return value;
}

u32 ip_version(ConstBytes packet) {
    return packet.empty() ? 0 : raw(packet[0]) >> 4;
}

bool goes_to_roce_port(ConstBytes packet, size_t udp_offset) {
    return packet.size() >= udp_offset + sizeof(UdpHeader) &&
           load_from<UdpHeader>(&packet[udp_offset]).destination_port == udp_port;
}

hw::Gid gid_of(const Ipv4Address& address) {
    return {0, 0, 0,    0,    0,          0,          0,          0,
            0, 0, 0xff, 0xff, address[0], address[1], address[2], address[3]};
}

/// Checks the lengths and the ICRC. What lies beyond `length` is Ethernet's padding.
template <class IpHeader>
Transport open_udp(ConstBytes packet, size_t length, Route& route) {
    if (length > packet.size() || length < sizeof(Headers<IpHeader>) + sizeof(Icrc))
        return fail(Reject::malformed);
    const auto headers = load_from<Headers<IpHeader>>(packet.data());
    if (headers.udp.length != length - sizeof(IpHeader))
        return fail(Reject::malformed);

    const ConstBytes covered = packet.first(length - sizeof(Icrc));
    const auto invariant = headers.invariant();
    const u32 icrc = Board::crc32(Board::crc32(icrc_seed, bytes_of(invariant)),
                                  covered.subspan(sizeof(headers)));
    if (icrc != load_from<Icrc>(&packet[covered.size()]))
        return fail(Reject::bad_icrc);

    route.udp_source_port = headers.udp.source_port;
    return covered.subspan(sizeof(IpHeader) + sizeof(UdpHeader));
}

Transport open_ipv4(ConstBytes packet, Route& route) {
    if (packet.size() < sizeof(Ipv4Header))
        return fail(Reject::not_roce);
    const auto ip = load_from<Ipv4Header>(packet.data());
    const size_t header_length = ip.size();
    if (ip.protocol != protocol_udp || (ip.fragment & Ipv4Header::fragment_mask) != 0 ||
        header_length < sizeof(ip) || !goes_to_roce_port(packet, header_length))
        return fail(Reject::not_roce);
    if (header_length != sizeof(ip) || ip.residue() != 0)
        return fail(Reject::malformed);

    route.source = gid_of(ip.source);
    route.destination = gid_of(ip.destination);
    route.traffic_class = ip.traffic_class;
    route.hop_limit = ip.hop_limit;
    return open_udp<Ipv4Header>(packet, ip.total_length, route);
}

Transport open_ipv6(ConstBytes packet, Route& route) {
    if (!goes_to_roce_port(packet, sizeof(Ipv6Header)))
        return fail(Reject::not_roce);
    const auto ip = load_from<Ipv6Header>(packet.data());
    if (ip.protocol != protocol_udp)
        return fail(Reject::not_roce);
    // Such addresses would pass for an IPv4 peer's.
    if (hw::is_ipv4(ip.source) || hw::is_ipv4(ip.destination))
        return fail(Reject::malformed);

    route.source = ip.source;
    route.destination = ip.destination;
    route.traffic_class = static_cast<u8>(ip.version_class_flow >> Ipv6Header::class_shift);
    route.flow_label = ip.version_class_flow & Ipv6Header::flow_label_mask;
    route.hop_limit = ip.hop_limit;
    return open_udp<Ipv6Header>(packet, sizeof(ip) + ip.payload_length, route);
}

void take_extensions(ConstBytes& bytes, Flags<Part> parts, Burst& burst) {
    if (parts.has(Part::deth)) {
        const auto deth = take<Deth>(bytes);
        burst.qkey = deth.qkey;
        burst.source_qp = hw::QpNum{deth.source_qp & low_24_bits};
    }
    if (parts.has(Part::xrceth))
        burst.srq = hw::SrqNum{take<be32>(bytes) & low_24_bits};
    if (parts.has(Part::feth)) {
        const u32 word = take<Feth>(bytes).selectivity_and_placement;
        burst.placement = word & 0xf;
        burst.selectivity = word >> Feth::selectivity_shift & 3;
    }
    if (parts.has(Part::reth)) {
        const auto reth = take<Reth>(bytes);
        burst.address = reth.address;
        burst.key = hw::Key{reth.key.get()};
        burst.total_length = reth.length;
    }
    if (parts.has(Part::atomic_eth)) {
        const auto atomic = take<AtomicEth>(bytes);
        burst.address = atomic.address;
        burst.key = hw::Key{atomic.key.get()};
        burst.operand = atomic.operand;
        burst.compare = atomic.compare;
    }
    if (parts.has(Part::aeth)) {
        const u32 word = take<Aeth>(bytes).syndrome_and_msn;
        burst.syndrome = static_cast<u8>(word >> 24);
        burst.msn = word & low_24_bits;
    }
    if (parts.has(Part::atomic_ack_eth))
        burst.operand = take<be64>(bytes);
    if (parts.has(Part::immediate))
        burst.immediate = take<hw::Immediate>(bytes);
    if (parts.has(Part::ieth))
        burst.key = hw::Key{take<be32>(bytes).get()};
    if (parts.has(Part::cnp_filler))
        take<CnpFiller>(bytes);
}

/// Whether `size` bytes, of which `padding` only fill the last word, can follow the headers.
bool payload_fits(const Opcode& opcode, size_t size, u32 padding) {
    if (size % 4 != 0 || size > max_payload || padding > size)
        return false;
    if (!opcode.parts.has(Part::payload))
        return size == 0;
    return opcode.flags.has(BurstFlag::last) || (size != 0 && padding == 0);
}

} // namespace

std::expected<void, Reject> Packet::parse_frame(ConstBytes frame) {
    if (frame.size() < sizeof(EthernetHeader) + sizeof(VlanTag))
        return fail(Reject::not_roce);
    const auto ethernet = take<EthernetHeader>(frame);
    const VlanTag tag =
        ethernet.type == ethertype_vlan ? take<VlanTag>(frame) : VlanTag{0, ethernet.type};
    if (tag.type != (ip_version(frame) == 4 ? ethertype_ipv4 : ethertype_ipv6))
        return fail(Reject::not_roce);

    // A tag with id 0 carries only a priority.
    const u16 id = tag.control & VlanTag::id_mask;
    return parse_ip(frame, ethernet.source, ethernet.destination, id == 0 ? hw::no_vlan : id,
                    static_cast<u8>(tag.control >> VlanTag::priority_shift));
}

std::expected<void, Reject> Packet::parse_ip(ConstBytes packet, const hw::Mac& source_mac,
                                             const hw::Mac& destination_mac, u16 vlan,
                                             u8 priority) {
    route_ = {.source_mac = source_mac,
              .destination_mac = destination_mac,
              .vlan = vlan,
              .priority = priority};
    switch (ip_version(packet)) {
    case 4:
        return parse_transport(NOHCA_TRY(open_ipv4(packet, route_)));
    case 6:
        return parse_transport(NOHCA_TRY(open_ipv6(packet, route_)));
    default:
        return fail(Reject::not_roce);
    }
}

std::expected<void, Reject> Packet::parse_udp(ConstBytes datagram, const Route& route) {
    if (datagram.size() < sizeof(Bth) + sizeof(Icrc))
        return fail(Reject::malformed);
    route_ = route;
    return parse_transport(datagram.first(datagram.size() - sizeof(Icrc)));
}

bool is_well_formed(const Burst& burst) {
    using enum BurstFlag;
    const Flags<BurstFlag> first_only = burst.flags & Flags<BurstFlag>{first};
    const Flags<BurstFlag> ending =
        burst.last() ? burst.flags & Flags<BurstFlag>{last, immediate, invalidate}
                     : Flags<BurstFlag>{};
    const auto find = [&](Flags<BurstFlag> flags) -> const Opcode* {
        if (burst.service == Service::cnp)
            return burst.operation == cnp_opcode->operation && flags == cnp_opcode->flags
                       ? &*cnp_opcode
                       : nullptr;
        for (const auto& each : opcodes) {
            if (each && each->operation == burst.operation && each->flags == flags)
                return offers(burst.service, *each) ? &*each : nullptr;
        }
        return nullptr;
    };
    const u32 numbers = raw(burst.destination_qp) | raw(burst.source_qp) | raw(burst.psn) |
                        raw(burst.srq) | burst.msn;
    if (burst.batch || numbers > low_24_bits || burst.mtu > max_payload ||
        burst.length > u64{burst.packets} * burst.mtu)
        return false;
    if (burst.packets == 1) {
        const Opcode* only = find(first_only | ending);
        return only && payload_fits(*only, align_up(burst.length, 4U), -burst.length % 4);
    }
    return burst.packets != 0 && burst.mtu % 256 == 0 && find(first_only) && find(ending) &&
           burst.length > u64{burst.packets - 1} * burst.mtu &&
           (burst.last() || burst.length == u64{burst.packets} * burst.mtu);
}

std::expected<void, Reject> Packet::parse_transport(ConstBytes transport) {
    const auto bth = take<Bth>(transport);
    const auto service = static_cast<Service>(bth.opcode >> service_shift);
    const size_t code = bth.opcode % opcodes.size();
    const auto& opcode = service == Service::cnp && code == cnp_code ? cnp_opcode : opcodes[code];
    if (!opcode || !offers(service, *opcode) || (bth.flags & Bth::version_mask) != 0)
        return fail(Reject::malformed);
    const Flags<Part> parts = parts_of(service, *opcode);
    const u32 extensions = extension_size(parts);
    if (transport.size() < extensions ||
        !payload_fits(*opcode, transport.size() - extensions, bth.padding()))
        return fail(Reject::malformed);

    const auto length = static_cast<u32>(transport.size() - extensions - bth.padding());
    burst_ = {.route = &route_,
              .payload = {&payload_, 1},
              .length = length,
              .packets = 1,
              .mtu = length,
              .service = service,
              .operation = opcode->operation,
              .flags = opcode->flags,
              .pkey = bth.pkey,
              .destination_qp = hw::QpNum{bth.congestion_and_qp & low_24_bits},
              .psn = hw::Psn{bth.ack_and_psn & low_24_bits}};
    burst_.flags.set(BurstFlag::solicited, burst_.last() && (bth.flags & Bth::solicited) != 0);
    burst_.defers_ack = !burst_.last() && (bth.ack_and_psn & Bth::ack_request) == 0;
    take_extensions(transport, parts, burst_);
    // A gather list has one type for both directions. Receivers only read it.
    payload_ = {const_cast<std::byte*>(transport.data()), length};
    return {};
}

} // namespace nohca::firmware::roce
