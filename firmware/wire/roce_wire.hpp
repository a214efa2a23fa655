// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RoCEv2 as it lies on the wire: its headers, its opcodes and its ICRC.
#pragma once

#include "burst.hpp"
#include "inet.hpp"

namespace nohca::firmware::roce {

using namespace inet;

/// QP numbers, PSNs and MSNs each share a word with eight other bits.
inline constexpr u32 low_24_bits = 0xffffff;
inline constexpr u32 max_payload = hw::bytes_in(hw::Mtu::bytes_4096);

/// As the ICRC sees it: ones in all that a router may change.
inline Ipv4Header invariant_of(Ipv4Header ip) {
    ip.traffic_class = ip.hop_limit = 0xff;
    ip.checksum = 0xffff;
    return ip;
}

inline Ipv6Header invariant_of(Ipv6Header ip) {
    ip.version_class_flow = ip.version_class_flow | ((1U << Ipv6Header::version_shift) - 1);
    ip.hop_limit = 0xff;
    return ip;
}

/// The base transport header.
struct Bth {
    static constexpr u8 solicited = 0x80;
    static constexpr u8 migrated = 0x40; ///< always, on a QP that has no alternate path
    static constexpr unsigned pad_shift = 4;
    static constexpr u8 version_mask = 0x0f;
    static constexpr u32 backward_congestion = 1U << 30;
    static constexpr u32 ack_request = 1U << 31;

    u8 opcode;
    u8 flags;
    be16 pkey;
    be32 congestion_and_qp;
    be32 ack_and_psn;

    u32 padding() const { return flags >> pad_shift & 3; }
};

struct Deth {
    be32 qkey;
    be32 source_qp;
};

struct Reth {
    be64 address;
    be32 key;
    be32 length;
};

struct AtomicEth {
    be64 address;
    be32 key;
    be64 operand;
    be64 compare;
};

struct Feth {
    static constexpr unsigned selectivity_shift = 4;

    be32 selectivity_and_placement;
};

struct Aeth {
    be32 syndrome_and_msn;
};

/// The headers that every packet has, from IP on.
template <class IpHeader>
struct Headers {
    IpHeader ip;
    UdpHeader udp;
    Bth bth;

    Headers invariant() const {
        Headers masked{invariant_of(ip), udp, bth};
        masked.udp.checksum = 0xffff;
        masked.bth.congestion_and_qp = bth.congestion_and_qp | ~low_24_bits;
        return masked;
    }
};
static_assert(sizeof(Headers<Ipv4Header>) == 40 && sizeof(Headers<Ipv6Header>) == 60);

/// The ICRC is stored little-endian, like Ethernet's own.
using Icrc = le32;

/// The CRC of eight bytes of ones, which stand in for InfiniBand's local route header.
inline constexpr u32 icrc_seed = 0x2144df1c;

/// What may follow the BTH, in the order of the wire.
enum class Part : u16 {
    deth = 1 << 0,
    feth = 1 << 1,
    reth = 1 << 2,
    atomic_eth = 1 << 3,
    aeth = 1 << 4,
    atomic_ack_eth = 1 << 5,
    immediate = 1 << 6,
    ieth = 1 << 7,
    payload = 1 << 8,
    xrceth = 1 << 9, ///< in the place of a DETH
    cnp_filler = 1 << 10,
};

/// The meaning of the low five bits of an opcode.
struct Opcode {
    Operation operation;
    Flags<BurstFlag> flags;
    Flags<Part> parts;
};

inline constexpr auto opcodes = [] {
    using enum Operation;
    using enum Part;
    constexpr Flags<BurstFlag> first{BurstFlag::first};
    constexpr Flags<BurstFlag> middle{};
    constexpr Flags<BurstFlag> last{BurstFlag::last};
    constexpr Flags<BurstFlag> only = first | last;
    return std::array<std::optional<Opcode>, 32>{
        Opcode{send, first, {payload}},
        Opcode{send, middle, {payload}},
        Opcode{send, last, {payload}},
        Opcode{send, last | BurstFlag::immediate, {immediate, payload}},
        Opcode{send, only, {payload}},
        Opcode{send, only | BurstFlag::immediate, {immediate, payload}},
        Opcode{write, first, {reth, payload}},
        Opcode{write, middle, {payload}},
        Opcode{write, last, {payload}},
        Opcode{write, last | BurstFlag::immediate, {immediate, payload}},
        Opcode{write, only, {reth, payload}},
        Opcode{write, only | BurstFlag::immediate, {reth, immediate, payload}},
        Opcode{read_request, only, {reth}},
        Opcode{read_response, first, {aeth, payload}},
        Opcode{read_response, middle, {payload}},
        Opcode{read_response, last, {aeth, payload}},
        Opcode{read_response, only, {aeth, payload}},
        Opcode{acknowledge, only, {aeth}},
        Opcode{atomic_acknowledge, only, {aeth, atomic_ack_eth}},
        Opcode{compare_swap, only, {atomic_eth}},
        Opcode{fetch_add, only, {atomic_eth}},
        std::nullopt,
        Opcode{send, last | BurstFlag::invalidate, {ieth, payload}},
        Opcode{send, only | BurstFlag::invalidate, {ieth, payload}},
        std::nullopt,
        std::nullopt,
        std::nullopt,
        std::nullopt,
        Opcode{flush, only, {feth, reth}},
        Opcode{atomic_write, only, {reth, payload}},
    };
}();

inline constexpr unsigned service_shift = 5;

/// Annex A17.9.3: its BTH is followed by sixteen bytes of zeroes.
inline constexpr u8 cnp_code = 1;
inline constexpr std::optional<Opcode> cnp_opcode =
    Opcode{Operation::acknowledge, {BurstFlag::first, BurstFlag::last}, {Part::cnp_filler}};
using CnpFiller = std::array<u8, 16>;

constexpr bool is_reliable(Service service) {
    return service == Service::rc || service == Service::xrc;
}

constexpr bool offers(Service service, const Opcode& opcode) {
    const bool plain = !opcode.flags.has(BurstFlag::invalidate);
    switch (service) {
    case Service::rc:
    case Service::xrc:
        return true;
    case Service::uc:
        return plain && opcode.operation <= Operation::write;
    case Service::ud:
        return plain && opcode.operation == Operation::send &&
               opcode.flags.has({BurstFlag::first, BurstFlag::last});
    case Service::cnp:
        return opcode.parts.has(Part::cnp_filler);
    case Service::none:
        break;
    }
    return false;
}

constexpr Flags<Part> parts_of(Service service, const Opcode& opcode) {
    if (service == Service::xrc && !is_response(opcode.operation))
        return opcode.parts | Part::xrceth;
    return service == Service::ud ? opcode.parts | Part::deth : opcode.parts;
}

/// Bytes between the BTH and the payload.
constexpr u32 extension_size(Flags<Part> parts) {
    const auto size = [parts](Part part, u32 bytes) { return parts.has(part) ? bytes : 0; };
    return size(Part::deth, sizeof(Deth)) + size(Part::xrceth, sizeof(be32)) +
           size(Part::feth, sizeof(Feth)) + size(Part::reth, sizeof(Reth)) +
           size(Part::atomic_eth, sizeof(AtomicEth)) + size(Part::aeth, sizeof(Aeth)) +
           size(Part::atomic_ack_eth, sizeof(be64)) + size(Part::immediate, sizeof(hw::Immediate)) +
           size(Part::ieth, sizeof(be32)) + size(Part::cnp_filler, sizeof(CnpFiller));
}

} // namespace nohca::firmware::roce
