// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the transport is lent for a piece of work, and what it reports back.
#pragma once

#include "firmware/memory/pieces.hpp"
#include "firmware/queues/send_wqe.hpp"
#include "firmware/wire/burst.hpp"

namespace nohca::firmware {

/// Small writes that travel as one burst, and so share its checks.
struct WriteBatch {
    static constexpr u32 capacity = fair_share / limits::packet_bytes;

    std::array<Bytes, capacity> payloads;
    std::array<u64, capacity> addresses;
};

/// Too large for a kernel stack. One of each is enough although a send can call into receiving:
/// receiving never sends, and it reads a WQE only for a response, which is sent without one.
struct Scratch {
    SendWqe wqe;
    Pieces outbound;
    Pieces inbound;
    WriteBatch batch;
    std::array<std::byte, limits::frame> frame;         ///< on its way out
    std::array<std::byte, limits::packet_bytes> tagged; ///< the first packet of such a send
};

/// For a QP's turn to send, a burst that arrives, or a timer.
struct Turn {
    Scratch& scratch;
    Budget& budget;
};

struct Progress {
    bool worked = false;
    bool stalled = false; ///< the way to its destination had no room
    bool served = false;  ///< it sent more than an acknowledgement

    Progress operator|(Progress other) const {
        return {worked || other.worked, stalled || other.stalled, served || other.served};
    }
};

/// Makes the memory that was mapped for a burst its payload. The burst gets shorter if the memory
/// comes in more pieces than one burst may have.
inline void carry(Pieces& source, Burst& burst) {
    if (source.length() != burst.length) [[unlikely]] {
        burst.packets = source.keep_whole_packets(burst.mtu);
        burst.length = source.length();
    }
    burst.payload = source.gather();
}

/// Copies a burst's payload to the memory that was mapped for it. Returns how many packets that
/// was: fewer than all if the memory comes in more pieces than one burst may have.
inline u32 scatter(Gather payload, u32 length, u32 packets, u32 mtu, Pieces& target) {
    if (target.length() != length) [[unlikely]]
        packets = target.keep_whole_packets(mtu);
    GatherReader source(payload);
    target.fill_from(source);
    return packets;
}

} // namespace nohca::firmware
