// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca serve`: the adapters, their switch and its uplinks.
#pragma once

#include "capture.hpp"
#include "control/service.hpp"
#include "lender.hpp"
#include "options.hpp"
#include "os/ticker.hpp"
#include "uplink/uplinks.hpp"

namespace nohca::adapter {

/// Handlers of the poller run between rounds. Once they have recalled the adapters that are lent,
/// they may call into anything here.
class Server : Pinned {
public:
    /// Every socket exists when it returns. It opens the capture file unless it is given it.
    Server(const ServeOptions& options, os::Descriptor capture_file);

    /// Until SIGTERM or SIGINT. Then each guest is told that its adapter is gone, and left to its
    /// keeper. Throws at that point if the capture is not whole.
    void run();

private:
    bool round();
    bool serve_wires(bool eager);
    bool on_wire() const {
        return engine_.clock().now() - last_wire_traffic_ < firmware::millisecond;
    }
    void tick();

    control::Reply obey(const control::Request& request, control::Passed passed);
    control::Reply overview() const;
    Slot& slot_numbered(u32 number);
    Slot& add(const AdapterOptions& options, vfio::Sockets made = {});
    void remove(Slot& slot, bool force);
    control::Reply stop_capture();

    os::RunQueue run_queue_;
    Engine engine_{run_queue_};
    os::Poller& poller_ = engine_.poller();
    os::Descriptor signals_;
    keeper::Keeper keeper_; ///< after the signals are blocked, and before any socket or thread
    os::Watch signal_watch_;
    os::Ticker ticker_{poller_, keeper::beat_interval, [this] { tick(); }};
    bool stopping_ = false;

    fabric::Switch fabric_{engine_.clock().now()};
    std::optional<Capture> capture_;
    std::vector<std::unique_ptr<Slot>> slots_;
    u32 last_number_ = 0;
    size_t quota_;
    pci::MsiKind msi_kind_;
    uplink::Uplinks uplinks_{fabric_, poller_};
    std::optional<control::Service> control_;
    Time last_wire_traffic_ = 0;
    Lender lender_; ///< last, so that its threads end first
};

} // namespace nohca::adapter
