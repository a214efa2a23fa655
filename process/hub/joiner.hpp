// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes bursts of packets again, so that a link and a QP handle a message's packets as one.
#pragma once

#include "firmware/wire/burst.hpp"

namespace nohca::process {

/// For packets of one route, whose payloads stay where they are until the burst has been used.
class Joiner : Pinned {
public:
    bool empty() const { return burst_.packets == 0; }
    const firmware::Burst& burst() const { return burst_; }

    void start(const firmware::Burst& packet) {
        route_ = *packet.route;
        burst_ = packet;
        burst_.route = &route_;
        pieces_[0] = packet.payload[0];
        burst_.payload = std::span(pieces_).first(1);
    }

    /// False unless the packet is the next of the burst's message.
    bool join(const firmware::Burst& packet) {
        if (!is_continued_by(packet))
            return false;
        pieces_[burst_.packets++] = packet.payload[0];
        burst_.payload = std::span(pieces_).first(burst_.packets);
        burst_.length += packet.length;
        burst_.flags = burst_.flags | packet.flags;
        burst_.defers_ack &= packet.defers_ack;
        burst_.immediate = packet.immediate;
        if (packet.flags.has(firmware::BurstFlag::invalidate))
            burst_.key = packet.key;
        if (packet.last()) {
            burst_.syndrome = packet.syndrome;
            burst_.msn = packet.msn;
        }
        return true;
    }

private:
    bool is_continued_by(const firmware::Burst& packet) const {
        constexpr u32 smallest_mtu = hw::bytes_in(hw::Mtu::bytes_256);
        const bool fits = packet.last() ? packet.length != 0 && packet.length <= burst_.mtu
                                        : packet.length == burst_.mtu;
        return !empty() && burst_.packets < pieces_.size() && !burst_.last() && !packet.first() &&
               fits && burst_.mtu % smallest_mtu == 0 &&
               packet.psn == burst_.psn + burst_.packets &&
               packet.destination_qp == burst_.destination_qp && packet.service == burst_.service &&
               packet.operation == burst_.operation && packet.pkey == burst_.pkey &&
               packet.srq == burst_.srq;
    }

    firmware::Burst burst_{};
    firmware::Route route_{};
    std::array<Bytes, 64> pieces_;
};

} // namespace nohca::process
