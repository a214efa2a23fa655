// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sends bursts to other machines, as RoCEv2 packets from ordinary UDP sockets.
#pragma once

#include "addresses.hpp"
#include "firmware/wire/roce.hpp"

namespace nohca::process {

class UdpSender {
public:
    struct Outcome {
        u32 packets;      ///< that it has taken. With none, the socket had no room
        hw::Finding loss; ///< if it has a cause, they are all lost
    };

    /// `on_open` hears of each socket.
    explicit UdpSender(void (*on_open)(int socket) = nullptr) : on_open_(on_open) {}

    Outcome send(const firmware::Burst& burst);

private:
    struct Socket {
        os::Descriptor descriptor;
        u16 port;
    };

    /// Packets that one call sends: the kernel, or the NIC, cuts them apart. All but the last are
    /// of one size.
    struct Train {
        static constexpr u32 max_packets = 64;
        static constexpr u32 max_bytes = 65'000; ///< one UDP datagram's, less the headers

        /// Takes as many of the writer's packets as it can, and at most `most`.
        void load(firmware::roce::PacketWriter& writer, u32 headers, u32 most);

        u32 count;
        std::array<iovec, max_packets> datagrams;
        std::array<std::byte, max_bytes> frames;
    };

    /// Null, with errno, if it cannot be had.
    const Socket* socket_for(sa_family_t family);

    void (*on_open_)(int);
    std::array<Socket, 2> sockets_{}; ///< IPv4 and IPv6
    bool sends_trains_ = true;
    Train train_;
};

} // namespace nohca::process
