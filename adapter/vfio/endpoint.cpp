// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Moves bytes between a vfio-user client and its session, without ever waiting for the client.
#include "endpoint.hpp"

#include <spdlog/spdlog.h>

namespace nohca::vfio {
namespace {

/// A client that does not read its replies is not listened to, so they stay near this size.
constexpr size_t reply_backlog = size_t{64} * 1024;

} // namespace

Endpoint::Endpoint(os::Address address, pci::Function& function, os::Poller& poller,
                   const os::Keeper& keeper, os::Descriptor listening)
    : function_(function), poller_(poller), keeper_(keeper),
      listener_(std::move(address), std::move(listening)),
      listening_(poller, listener_.descriptor(), [this](u32) { accept(); }) {}

void Endpoint::accept() {
    os::Descriptor socket = listener_.accept();
    if (!socket)
        return;
    if (has_client()) {
        spdlog::warn("{}: refused a second client: each guest needs a socket of its own",
                     function_.name());
        os::hang_up(socket);
        return;
    }
    drop_client();
    keeper_.keep(socket);
    client_ = std::make_unique<Client>(std::move(socket), function_, poller_);
    watch_.emplace(poller_, client_->socket.get(), [this](u32) { serve(); });
}

void Endpoint::drop_client() {
    watch_.reset();
    client_.reset();
}

void Endpoint::serve() {
    Outcome outcome = client_->session.replies().empty() ? receive() : Outcome{};
    if (outcome)
        outcome = answer();
    if (outcome) {
        watch_->want(client_->session.replies().empty() ? EPOLLIN : EPOLLOUT);
        return;
    }
    if (*outcome.error() != '\0')
        spdlog::warn("{}: dropped the client: {}", function_.name(), outcome.error());
    drop_client();
}

Endpoint::Outcome Endpoint::receive() {
    os::Received received =
        os::receive_with(client_->socket.get(), client_->reader.space(), max_descriptors);
    if (received.count < 0 && os::try_later())
        return {};
    if (received.count <= 0)
        return fail("");
    client_->reader.received(received.count, std::move(received.descriptors));
    if (received.lost_descriptors)
        return fail("it passed too many file descriptors");
    return {};
}

/// Ends with every whole message handled, or with replies that the client has yet to take.
Endpoint::Outcome Endpoint::answer() {
    const std::vector<std::byte>& replies = client_->session.replies();
    for (;;) {
        while (replies.size() < reply_backlog) {
            std::optional<Message> message = NOHCA_TRY(client_->reader.next());
            if (!message)
                return send();
            client_->session.handle(std::move(*message));
        }
        NOHCA_TRY(send());
        if (!replies.empty())
            return {};
    }
}

Endpoint::Outcome Endpoint::send() {
    std::vector<std::byte>& replies = client_->session.replies();
    if (replies.empty())
        return {};
    const ssize_t count = write(client_->socket.get(), replies.data(), replies.size());
    if (count < 0)
        return os::try_later() ? Outcome{} : fail("");
    replies.erase(replies.begin(), replies.begin() + count);
    return {};
}

} // namespace nohca::vfio
