// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// UDP port 4791: where packets from other machines come in, for the process that has their QP.
#pragma once

#include "clients.hpp"
#include "firmware/wire/roce.hpp"
#include "process/common/link.hpp"

namespace nohca::process {

class Gateway : Pinned {
public:
    /// `observe` gets each packet. Those for QP 1 go nowhere else.
    Gateway(Directory& directory, const Slots& slots, Ledger& ledger, os::Poller& poller,
            std::function<void(const Burst&)> observe)
        : directory_(directory), slots_(slots), ledger_(ledger), poller_(poller),
          observe_(std::move(observe)) {}

    /// Tries to have the port on each address that another machine can reach. False if any is
    /// taken.
    bool open_ports();
    /// Its process has ended.
    void forget(Slot slot) { links_[raw(slot)].reset(); }

private:
    struct Port {
        Port(Gateway& owner, const hw::Gid& address, os::Descriptor opened);

        os::Descriptor socket;
        os::Watch watch;
    };

    void receive(int socket, const hw::Gid& address);
    void unload(ConstBytes train, size_t packet_size, const firmware::Route& route);
    void forward(const Burst& burst);
    /// Null if no process has the slot.
    Outlet* link_to(Slot slot);

    Directory& directory_;
    const Slots& slots_;
    Ledger& ledger_;
    os::Poller& poller_;
    std::function<void(const Burst&)> observe_;
    std::array<std::unique_ptr<Port>, max_addresses> ports_;
    std::array<std::unique_ptr<Outlet>, slot_count> links_;
    std::vector<Outlet*> unpublished_;
};

} // namespace nohca::process
