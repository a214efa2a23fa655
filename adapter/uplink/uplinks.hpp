// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// All of a server's wires: those that it accepts, and those that it opens again when they drop.
#pragma once

#include <list>

#include "adapter/os/socket.hpp"
#include "link.hpp"

namespace nohca::uplink {

using firmware::Time;

class Uplinks : Pinned {
public:
    static constexpr size_t max_peers = 256;

    Uplinks(fabric::Switch& fabric, os::Poller& poller) : fabric_(fabric), poller_(poller) {}

    void listen(os::Address address);
    /// Tries each address in turn. The peer need not be there yet.
    void connect(std::vector<os::Address> addresses);
    void tap(const std::string& name);

    /// True if frames moved, or a wire went. See Link::service.
    bool service(Pace pace = {}) {
        return (!peers_.empty() || !dialled_.empty()) && service_links(pace);
    }
    Time next_deadline() const;

    struct Wire {
        std::string name;
        const fabric::StagedPort* port; ///< null while the peer is lost
    };
    std::vector<Wire> wires() const;

private:
    struct Hub {
        Hub(os::Address address, Uplinks& owner);

        os::Listener listener;
        os::Watch watch;
    };

    struct Peer {
        std::string name;
        std::unique_ptr<Link> link;
    };

    struct Dialled {
        std::function<std::unique_ptr<Link>()> open;
        Peer peer;
        Time retry_at = 0;
        Time pause = 0; ///< before that try; 0 after a link that worked
    };

    bool service_links(Pace pace);
    void accept(const os::Listener& listener);
    void dial(Dialled& dialled);
    void retry_later(Dialled& dialled, const std::string& reason);

    fabric::Switch& fabric_;
    os::Poller& poller_;
    std::list<Hub> hubs_;
    std::vector<Peer> peers_;
    std::vector<Dialled> dialled_;
};

} // namespace nohca::uplink
