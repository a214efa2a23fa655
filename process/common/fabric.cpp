// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sending and receiving between a process and its hub.
#include "fabric.hpp"

#include <poll.h>

namespace nohca::process {
namespace {

/// Whether to try again.
bool await(int socket, short events, Mail::Wait wait) {
    if (!os::try_later() || wait == Mail::Wait::no)
        return false;
    pollfd wanted{.fd = socket, .events = events};
    poll(&wanted, 1, -1);
    return true;
}

} // namespace

Mail Mail::to_hub(const std::string& fabric) {
    return Mail(os::connect_to(os::Address::of_path(fabric + hub_socket, SOCK_SEQPACKET)));
}

bool Mail::send(Wait wait, Head head, ConstBytes body, std::span<const int> descriptors) const {
    const std::vector<std::byte> packet = joined(bytes_of(head), body);
    while (!os::send_with(socket_, packet, descriptors)) {
        if (!await(socket_.get(), POLLOUT, wait))
            return false;
    }
    return true;
}

std::optional<Message> Mail::receive(Wait wait) {
    for (;;) {
        os::Received packet = os::receive_with(socket_.get(), buffer_, 2);
        if (packet.count >= static_cast<ssize_t>(sizeof(Head)))
            return Message{load_from<Head>(buffer_.data()),
                           ConstBytes(buffer_).first(packet.count).subspan(sizeof(Head)),
                           std::move(packet.descriptors)};
        if (packet.count >= 0)
            errno = EPIPE;
        if (!await(socket_.get(), POLLIN, wait))
            return std::nullopt;
    }
}

Message Mail::call(Head head, ConstBytes body, std::span<const int> descriptors) {
    std::optional<Message> answer =
        send(Wait::yes, head, body, descriptors) ? receive(Wait::yes) : std::nullopt;
    if (!answer)
        throw std::system_error(ENODEV, std::generic_category(), "the fabric's hub has ended");
    return std::move(*answer);
}

std::vector<std::string> hub_command(std::string program, std::string fabric, std::string devices) {
    return {std::move(program), "hub", std::move(fabric), std::to_string(getpid()),
            std::move(devices)};
}

std::vector<std::byte> joined(ConstBytes first, ConstBytes second) {
    std::vector<std::byte> both(first.size() + second.size());
    std::ranges::copy(second, std::ranges::copy(first, both.begin()).out);
    return both;
}

} // namespace nohca::process
