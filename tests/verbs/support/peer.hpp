// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The TCP connection over which two guests' programs keep in step. The server has an empty name.
#pragma once

#include <bit>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "rig.hpp"

namespace checks {

/// An IPv6 socket, which shows an IPv4 address just as its GID has it.
class Peer {
public:
    explicit Peer(const std::string& server) : socket_(socket(AF_INET6, SOCK_STREAM, 0)) {
        const addrinfo hints{.ai_flags = AI_PASSIVE | AI_V4MAPPED, .ai_family = AF_INET6};
        addrinfo* found = nullptr;
        EXPECT_OK(getaddrinfo(server.empty() ? nullptr : server.c_str(), "18515", &hints, &found));
        const int on = 1;
        EXPECT_OK(setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
        EXPECT_OK(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
        if (server.empty()) {
            EXPECT_OK(::bind(socket_, found->ai_addr, found->ai_addrlen));
            EXPECT_OK(listen(socket_, 1));
            close(std::exchange(socket_, accept(socket_, nullptr, nullptr)));
        } else {
            EXPECT_OK(::connect(socket_, found->ai_addr, found->ai_addrlen));
        }
        freeaddrinfo(found);
    }
    Peer(const Peer&) = delete;
    ~Peer() { close(socket_); }

    ibv_gid own_gid() const {
        sockaddr_in6 address{};
        socklen_t size = sizeof(address);
        EXPECT_OK(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size));
        return std::bit_cast<ibv_gid>(address.sin6_addr);
    }

    /// Gives one value and takes the peer's.
    template <class T>
    T trade(T value) const {
        EXPECT_EQ(send(socket_, &value, sizeof(value), MSG_NOSIGNAL), sizeof(value));
        EXPECT_EQ(recv(socket_, &value, sizeof(value), MSG_WAITALL), sizeof(value));
        return value;
    }

    void meet() const { trade('.'); }

private:
    int socket_;
};

} // namespace checks
