// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The fabric's QP 1: it carries the connection manager's datagrams, within the hub or to other
// machines.
#pragma once

#include <deque>

#include "cm/manager.hpp"
#include "firmware/cm_watch.hpp"
#include "ledger.hpp"
#include "process/common/udp_sender.hpp"

namespace nohca::process {

using firmware::Burst;

class Gsi final : public Connections::Wire, Pinned {
public:
    /// `observe` gets each datagram that is sent.
    Gsi(const Directory& directory, std::deque<Ledger>& ledgers,
        std::function<void(const Burst&)> observe)
        : directory_(directory), ledgers_(ledgers), observe_(std::move(observe)) {}

    bool transmit(const Path& path, const cm::Mad& mad, u32 process) override;
    Time now() const override;

    /// From another machine.
    void take(const Burst& datagram);
    /// Gives the manager what has arrived, and what comes of that.
    void deliver(ConnectionManager& manager);
    /// Puts what has gone wrong with connections into the ledgers.
    void report();

private:
    struct Arrival {
        hw::Gid own;
        hw::Gid peer;
        cm::Mad mad;
    };

    Ledger& ledger_for(const hw::Gid& own) const { return ledgers_[directory_.number_for(own)]; }

    const Directory& directory_;
    std::deque<Ledger>& ledgers_;
    std::function<void(const Burst&)> observe_;
    UdpSender udp_;
    hw::Psn psn_{};
    std::deque<Arrival> arrivals_;
    firmware::IncidentLog log_;
    firmware::CmWatch watch_{log_};
};

} // namespace nohca::process
