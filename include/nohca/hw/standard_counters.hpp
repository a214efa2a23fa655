// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The port counters of the InfiniBand specification, made of the adapter's own.
#pragma once

#include <algorithm>
#include <span>

#include <nohca/hw/counters.hpp>

namespace nohca::hw {

/// As in the specification, the narrow ones stop at their largest value.
struct StandardCounters {
    static constexpr StandardCounters of(std::span<const u64, counter_count> values) {
        using enum Counter;
        const auto value = [&](Counter which) { return values[raw(which)]; };
        const auto up_to = []<class T>(T most, u64 count) {
            return static_cast<T>(std::min<u64>(count, most));
        };
        return {.xmit_data = value(tx_bytes) / 4,
                .rcv_data = value(rx_bytes) / 4,
                .xmit_packets = value(tx_packets),
                .rcv_packets = value(rx_packets),
                .xmit_wait = up_to(~u32{0}, value(wire_stalls)),
                .xmit_discards = up_to(u16{0xffff}, value(tx_dropped)),
                .rcv_errors = up_to(u16{0xffff}, value(rx_bad_icrc) + value(rx_malformed)),
                .rcv_constraint_errors = up_to(u8{0xff}, value(rx_bad_keys)),
                .link_downed = up_to(u8{0xff}, value(link_downs))};
    }

    u64 xmit_data; ///< in words of four bytes
    u64 rcv_data;
    u64 xmit_packets;
    u64 rcv_packets;
    u32 xmit_wait;
    u16 xmit_discards;
    u16 rcv_errors;
    u8 rcv_constraint_errors;
    u8 link_downed;
};

} // namespace nohca::hw
