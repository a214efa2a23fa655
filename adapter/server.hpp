// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca serve`: the adapters, their switch and its uplinks, all run by one thread.
#pragma once

#include "capture.hpp"
#include "card.hpp"
#include "contention.hpp"
#include "control/service.hpp"
#include "options.hpp"
#include "uplink/uplinks.hpp"
#include "vfio/endpoint.hpp"

namespace nohca::adapter {

/// Handlers of the poller run between rounds, so they may call into anything here.
class Server : Pinned {
public:
    /// Every socket exists when it returns.
    explicit Server(const ServeOptions& options);

    /// Until SIGTERM or SIGINT. Then each guest is told that its adapter is gone.
    void run();

private:
    struct Slot {
        Slot(const AdapterOptions& options, os::Descriptor listening, Server& server);

        control::AdapterEntry entry();

        u32 number;
        Card card;
        vfio::Endpoint endpoint;
    };

    bool round();
    bool serve_wires(bool eager);
    bool on_wire() const { return clock_.now() - last_wire_traffic_ < firmware::millisecond; }
    void spin();
    void sleep();
    void set_spinning(bool spinning);

    control::Reply obey(const control::Request& request, os::Descriptor passed);
    control::Reply overview() const;
    Slot& slot_numbered(u32 number);
    Slot& add(const AdapterOptions& options, os::Descriptor listening = {});
    void remove(Slot& slot, bool force);
    u64 stop_capture();

    os::Poller poller_;
    os::Descriptor signals_;
    os::Keeper keeper_; ///< after the signals are blocked, and before any socket exists
    os::Watch signal_watch_;
    bool stopping_ = false;

    Clock clock_;
    fabric::Switch fabric_{clock_.now()};
    std::optional<Capture> capture_;
    std::vector<std::unique_ptr<Slot>> slots_;
    u32 last_number_ = 0;
    size_t quota_;
    pci::MsiKind msi_kind_;
    uplink::Uplinks uplinks_{fabric_, poller_};
    std::optional<control::Service> control_;

    Contention contention_;
    bool spinning_ = true;
    long preemptions_ = 0;
    Time watching_since_ = firmware::never; ///< for the first time since the last sleep
    Time last_look_ = 0;                    ///< at the descriptors
    Time last_wire_traffic_ = 0;
};

} // namespace nohca::adapter
