// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The main thread: starting, running its adapters and the wires, and stopping.
#include "server.hpp"

#include <spdlog/spdlog.h>
#include <sys/signalfd.h>

#include "os/signals.hpp"
#include "values.hpp"

namespace nohca::adapter {
namespace {

/// Between looks at the descriptors, while an answer is to be expected from a wire.
constexpr Time wire_look_interval = 3 * firmware::microsecond;

/// Each thread serves at least two guests, which need cores too.
u32 threads_by_cores() {
    constexpr int most = 8;
    cpu_set_t allowed;
    const bool is_known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
    return is_known ? std::clamp(CPU_COUNT(&allowed) / 3, 1, most) : most;
}

os::Descriptor stop_signals() {
    const sigset_t set = os::signal_set({SIGTERM, SIGINT});
    sigprocmask(SIG_BLOCK, &set, nullptr);
    return os::Descriptor(os::check(signalfd(-1, &set, SFD_CLOEXEC), "signalfd"));
}

} // namespace

Server::Server(const ServeOptions& options, os::Descriptor capture_file)
    : signals_(stop_signals()),
      signal_watch_(poller_, signals_.get(), [this](u32) { stopping_ = true; }),
      quota_(options.memory.value_or(Card::default_quota)),
      msi_kind_(options.hot_plug ? pci::MsiKind::msi : pci::MsiKind::msix),
      lender_(engine_, fabric_, run_queue_, options.threads.value_or(threads_by_cores())) {
    if (options.control)
        control_.emplace(*options.control, poller_, std::bind_front(&Server::obey, this));
    for (const AdapterOptions& adapter : options.adapters)
        add(adapter);
    for (const os::Address& address : options.listen)
        uplinks_.listen(address);
    for (const std::string& name : options.taps)
        uplinks_.tap(name);
    // Late, so that a second server which finds its sockets in use leaves the first one's file.
    if (options.capture && !capture_file)
        capture_file = Capture::open(*options.capture);
    if (options.capture)
        fabric_.set_observer(&capture_.emplace(*options.capture, std::move(capture_file)));
    for (const std::vector<os::Address>& addresses : options.connect)
        uplinks_.connect(addresses);
}

void Server::run() {
    while (!stopping_) {
        if (round())
            engine_.spin(on_wire() ? wire_look_interval : Engine::look_interval);
        else
            engine_.sleep(std::min(fabric_.next_deadline(), uplinks_.next_deadline()));
        if (!capture_)
            lender_.consider();
    }
    lender_.recall_all();
    for (const auto& slot : slots_)
        slot->card.take_leave();
    uplinks_.service();
    slots_.clear();
    if (!capture_)
        return;
    capture_->await_end();
    if (const std::string lacking = shortfall(capture_->state()); !lacking.empty())
        throw std::runtime_error(lacking);
}

void Server::tick() {
    lender_.recall_all();
    for (const auto& slot : slots_) {
        slot->endpoint.beat();
        // Without a guest here, the address may simply have moved to another server.
        const bool seen = slot->card.take_address_conflict();
        const bool duplicate = (seen || slot->mac_is_duplicate) && slot->endpoint.has_client();
        if (!std::exchange(slot->mac_is_duplicate, duplicate) && duplicate)
            spdlog::error("{}: {}", slot->card.function().name(),
                          duplicate_mac_text(values::mac_text(slot->card.device().mac())));
    }
    if (capture_)
        capture_->flush();
}

/// Whether another round should follow at once.
bool Server::round() {
    bool again = engine_.round([this] {
        // A wire stands for many adapters, so it gets as many turns as those here do together.
        if (on_wire())
            serve_wires(true);
    });
    again |= serve_wires(false);
    return again || engine_.has_work();
}

bool Server::serve_wires(bool eager) {
    const bool moved = uplinks_.service({.eager = eager, .spinning = engine_.is_spinning()});
    if (moved)
        last_wire_traffic_ = engine_.clock().now();
    return fabric_.run() || moved;
}

} // namespace nohca::adapter
