// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The connection manager's datagrams, as in chapter 12 of the InfiniBand specification.
#pragma once

#include <algorithm>

#include <nohca/hw/names.hpp>

namespace nohca::firmware::cm {

inline constexpr u32 gsi_qkey = 0x80010000;

enum class Attribute : u16 {
    req = 0x10,
    mra = 0x11,
    rej = 0x12,
    rep = 0x13,
    rtu = 0x14,
    dreq = 0x15,
    drep = 0x16,
    sidr_req = 0x17, ///< rdma_connect on a UD id
    sidr_rep = 0x18,
};

inline constexpr u32 header_size = 24;

/// A number's place in a MAD, in bits.
struct Field {
    u16 first;
    u8 width;
};

/// The place of bytes.
struct Run {
    u8 first;
    u8 length;
};

/// As the specification's tables count: from the end of the header.
constexpr Field at(u32 byte, u32 bit, u8 width) {
    return {static_cast<u16>((header_size + byte) * 8 + bit), width};
}

constexpr Run run_at(u32 byte, u8 length) {
    return {static_cast<u8>(header_size + byte), length};
}

inline constexpr Field versions_and_method{0, 32};
inline constexpr Field management_class{8, 8};
inline constexpr Field transaction{64, 64};
inline constexpr Field attribute{128, 16};
inline constexpr Field ece_options{160, 32}; ///< the attribute modifier
inline constexpr u32 cm_class = 0x07;
inline constexpr u32 cm_send = 0x01070203;

/// Every message but SIDR_REP, which has only its receiver's, starts with its sender's.
inline constexpr Field senders_id = at(0, 0, 32);
inline constexpr Field receivers_id = at(4, 0, 32);

namespace req {
inline constexpr Field ece_vendor = at(5, 0, 24);
inline constexpr Field service = at(8, 0, 64); ///< in a SIDR_REQ too
inline constexpr Run guid = run_at(16, 8);
inline constexpr Field qp = at(32, 0, 24);
inline constexpr Field responder_resources = at(35, 0, 8);
inline constexpr Field initiator_depth = at(39, 0, 8);
inline constexpr Field remote_response_timeout = at(43, 0, 5);
inline constexpr Field transport = at(43, 5, 2);
inline constexpr Field flow_control = at(43, 7, 1);
inline constexpr Field psn = at(44, 0, 24);
inline constexpr Field local_response_timeout = at(47, 0, 5);
inline constexpr Field retry_count = at(47, 5, 3);
inline constexpr Field pkey = at(48, 0, 16);
inline constexpr Field mtu = at(50, 0, 4);
inline constexpr Field rnr_retry = at(50, 5, 3);
inline constexpr Field cm_retries = at(51, 0, 4);
inline constexpr Field srq = at(51, 4, 1);
inline constexpr Field extended_transport = at(51, 5, 3);
inline constexpr Field lids = at(52, 0, 32);
inline constexpr Run senders_gid = run_at(56, 16);
inline constexpr Run receivers_gid = run_at(72, 16);
inline constexpr Field flow_label = at(88, 0, 20);
inline constexpr Field traffic_class = at(92, 0, 8);
inline constexpr Field hop_limit = at(93, 0, 8);
inline constexpr Field ack_timeout = at(95, 0, 5);
inline constexpr Run private_data = run_at(140, 92);
} // namespace req

namespace mra {
inline constexpr Field message = at(8, 0, 2); ///< 0 for a REQ, 1 for a REP
inline constexpr Field service_timeout = at(9, 0, 5);
} // namespace mra

namespace rej {
inline constexpr Field message = at(8, 0, 2); ///< as in an MRA; 2 for neither
inline constexpr Field information_length = at(9, 0, 7);
inline constexpr Field reason = at(10, 0, 16);
inline constexpr Run information = run_at(12, 72);
inline constexpr Run private_data = run_at(84, 148);

inline constexpr u32 timeout = 4;
inline constexpr u32 invalid_comm_id = 6;
inline constexpr u32 invalid_service_id = 8;
inline constexpr u32 invalid_transport = 9;
inline constexpr u32 invalid_mtu = 26;
inline constexpr u32 consumer_defined = 28;
inline constexpr u32 vendor_option = 35;
} // namespace rej

namespace rep {
/// Its bytes, the highest first.
inline constexpr std::array ece_vendor{at(15, 0, 8), at(19, 0, 8), at(23, 0, 8)};
inline constexpr Field qp = at(12, 0, 24);
inline constexpr Field xrc_qp = at(16, 0, 24);
inline constexpr Field psn = at(20, 0, 24);
inline constexpr Field responder_resources = at(24, 0, 8);
inline constexpr Field initiator_depth = at(25, 0, 8);
inline constexpr Field ack_delay = at(26, 0, 5);
inline constexpr Field flow_control = at(26, 7, 1);
inline constexpr Field rnr_retry = at(27, 0, 3);
inline constexpr Field srq = at(27, 3, 1);
inline constexpr Run guid = run_at(28, 8);
inline constexpr Run private_data = run_at(36, 196);
} // namespace rep

namespace dreq {
inline constexpr Field receivers_qp = at(8, 0, 24);
} // namespace dreq

namespace sidr_req {
inline constexpr Field pkey = at(4, 0, 16);
inline constexpr Run private_data = run_at(16, 216);
} // namespace sidr_req

namespace sidr_rep {
inline constexpr Field receivers_id = at(0, 0, 32);
inline constexpr Field status = at(4, 0, 8);
inline constexpr Field qp = at(8, 0, 24);
inline constexpr Field service = at(12, 0, 64);
inline constexpr Field qkey = at(20, 0, 32);
inline constexpr Run private_data = run_at(96, 136);

inline constexpr u32 unsupported = 1;
inline constexpr u32 rejected = 2;
} // namespace sidr_rep

struct Mad {
    bool is_of_cm() const { return get(management_class) == cm_class; }
    Attribute kind() const { return Attribute{get<u16>(attribute)}; }

    template <class Number = u32>
    Number get(Field field) const {
        u64 value = 0;
        for (u32 bit = field.first; bit < field.first + field.width; ++bit)
            value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
        return static_cast<Number>(value);
    }

    /// The field must be zero so far. It takes the value's low bits.
    Mad& set(Field field, u64 value) {
        for (u32 bit = field.first + field.width; bit-- > field.first; value >>= 1)
            bytes[bit / 8] |= static_cast<u8>((value & 1) << (7 - bit % 8));
        return *this;
    }

    ConstBytes get(Run run) const { return bytes_of(bytes).subspan(run.first, run.length); }

    /// It takes what fits.
    Mad& set(Run run, ConstBytes value) {
        std::copy_n(value.begin(), std::min<size_t>(value.size(), run.length),
                    &bytes_of(bytes)[run.first]);
        return *this;
    }

    std::array<u8, 256> bytes;
};

} // namespace nohca::firmware::cm
