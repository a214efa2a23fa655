// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The coming and going of wires.
#include "uplinks.hpp"

#include <spdlog/spdlog.h>

namespace nohca::uplink {
namespace {

constexpr Time first_pause = 20 * firmware::millisecond;
constexpr Time longest_pause = 1000 * firmware::millisecond;

} // namespace

Uplinks::Hub::Hub(os::Address address, Uplinks& owner)
    : listener(std::move(address)),
      watch(owner.poller_, listener.descriptor(), [this, &owner](u32) { owner.accept(listener); }) {
}

void Uplinks::listen(os::Address address) {
    hubs_.emplace_back(std::move(address), *this);
}

void Uplinks::connect(std::vector<os::Address> addresses) {
    const std::string name = addresses.front().text();
    // A connection in progress behaves as a wire that is not ready, and a refusal ends it.
    auto open = [this, addresses = std::move(addresses), tries = size_t{0}]() mutable {
        return stream_link(os::connect_to(addresses[tries++ % addresses.size()]), fabric_, poller_);
    };
    dial(dialled_.emplace_back(Dialled{.open = std::move(open), .peer = {name}}));
}

void Uplinks::tap(const std::string& name) {
    const auto open = [this, name] { return tap_link(name, fabric_, poller_); };
    dialled_.push_back({.open = open, .peer = {"tap " + name, open()}});
}

void Uplinks::accept(const os::Listener& listener) {
    os::Descriptor socket = listener.accept();
    if (!socket)
        return;
    if (peers_.size() == max_peers)
        spdlog::warn("{}: refused a peer: there are {} already", listener.name(), max_peers);
    else
        peers_.push_back({listener.name(), stream_link(std::move(socket), fabric_, poller_)});
}

void Uplinks::dial(Dialled& dialled) {
    try {
        dialled.peer.link = dialled.open();
    } catch (const std::system_error& error) {
        retry_later(dialled, error.code().message());
    }
}

void Uplinks::retry_later(Dialled& dialled, const std::string& reason) {
    if (dialled.pause == 0)
        spdlog::warn("{}: {}; trying again until it is back", dialled.peer.name, reason);
    dialled.pause = std::clamp(2 * dialled.pause, first_pause, longest_pause);
    dialled.retry_at = fabric_.now() + dialled.pause;
}

bool Uplinks::service_links(Pace pace) {
    bool moved = false;
    for (const Peer& peer : peers_) {
        moved |= peer.link->service(pace);
        if (peer.link->end())
            spdlog::info("{}: a link ended: {}", peer.name, *peer.link->end());
    }
    moved |=
        std::erase_if(peers_, [](const Peer& peer) { return peer.link->end().has_value(); }) > 0;

    for (Dialled& dialled : dialled_) {
        std::unique_ptr<Link>& link = dialled.peer.link;
        if (!link) {
            if (fabric_.now() >= dialled.retry_at)
                dial(dialled);
            continue;
        }
        moved |= link->service(pace);
        if (link->end()) {
            if (link->port().counters().frames_in > 0)
                dialled.pause = 0;
            retry_later(dialled, *link->end());
            link.reset();
            moved = true;
        }
    }
    return moved;
}

std::vector<Uplinks::Wire> Uplinks::wires() const {
    std::vector<Wire> all;
    const auto add = [&](const Peer& peer) {
        all.push_back({peer.name, peer.link ? &peer.link->port() : nullptr});
    };
    for (const Dialled& dialled : dialled_)
        add(dialled.peer);
    std::ranges::for_each(peers_, add);
    return all;
}

Time Uplinks::next_deadline() const {
    Time earliest = firmware::never;
    for (const Dialled& dialled : dialled_)
        if (!dialled.peer.link)
            earliest = std::min(earliest, dialled.retry_at);
    return earliest;
}

} // namespace nohca::uplink
