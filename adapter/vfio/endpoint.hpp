// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The socket on which one PCI function is served, to one client at a time.
#pragma once

#include "adapter/os/keeper.hpp"
#include "session.hpp"

namespace nohca::vfio {

class Endpoint : Pinned {
public:
    /// `listening` is as for os::Listener.
    Endpoint(os::Address address, pci::Function& function, os::Poller& poller,
             const os::Keeper& keeper, os::Descriptor listening = {});

    bool has_client() const { return client_ && !os::has_hung_up(client_->socket); }

private:
    struct Client : Pinned {
        Client(os::Descriptor connected, pci::Function& function, os::Poller& poller)
            : socket(std::move(connected)), session(function, poller) {}
        ~Client() { os::hang_up(socket); }

        os::Descriptor socket;
        MessageReader reader;
        Session session;
    };

    /// Why the client is gone; an empty text if it just left.
    using Outcome = std::expected<void, const char*>;

    void accept();
    void drop_client();
    void serve();
    Outcome receive();
    Outcome answer();
    Outcome send();

    pci::Function& function_;
    os::Poller& poller_;
    const os::Keeper& keeper_;
    os::Listener listener_;
    os::Watch listening_;
    std::unique_ptr<Client> client_;
    std::optional<os::Watch> watch_; ///< on the client
};

} // namespace nohca::vfio
