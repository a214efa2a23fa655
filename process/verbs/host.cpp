// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Starting the adapter, and passing on what happens to it as a whole.
#include "host.hpp"

#include <cstdio>

using namespace nohca;
using namespace nohca::process;

nohca_host::nohca_host(Membership membership)
    : board(std::move(membership),
            {[this] { nohca_core_interrupt(core(), 0); }, [this] { do_chores(); }}) {
    nohca_core* made = nullptr;
    require(nohca_core_create(this, 1, std::countr_zero(static_cast<u32>(getpagesize())), &made));
    core_.reset(made);
    require(nohca_core_start(core()));
    nohca_core_describe(core(), &caps);

    nohca_port_config port{.enabled = true, .mtu = board.directory().mtu};
    std::ranges::copy(board.card().mac, port.mac);
    require(nohca_core_set_port(core(), &port));
    follow_addresses();
    board.take_up_faults();
    bool link_up = false;
    nohca_link_rate rate{};
    nohca_core_query_port(core(), &link_up, &rate);
    link_up_ = link_up;
    started_ = true;
    board.call_soon();
}

nohca_host::~nohca_host() {
    board.stop_thread();
    board.report();
}

void nohca_host::follow_addresses() {
    const Card& card = board.card();
    for (; gids_set_ < card.address_count; ++gids_set_)
        nohca_core_set_gid(core(), gids_set_, card.addresses[gids_set_].gid.data(), card.mac.data(),
                           NOHCA_NO_VLAN);
}

void nohca_host::queue(Chore chore) {
    chores_ |= chore;
    board.call_soon();
}

void nohca_host::queue_page_fault(u32 qp) {
    const std::scoped_lock lock(faults_lock_);
    faulted_qps_.push_back(qp);
    board.call_soon();
}

void nohca_host::serve_page_faults() {
    std::vector<u32> qps;
    {
        const std::scoped_lock lock(faults_lock_);
        qps.swap(faulted_qps_);
    }
    for (const u32 qp : qps)
        nohca_core_serve_page_fault(core(), qp);
}

void nohca_host::do_chores() {
    if (!started_)
        return;
    const u32 due = chores_.exchange(0);
    if (!board.has_hub())
        nohca_core_declare_dead(core(), "the fabric's hub has ended");
    if ((due & watch) != 0)
        nohca_core_watch(core());
    if ((due & run_deferred) != 0)
        nohca_core_run_deferred(core());
    serve_page_faults();

    bool link_up = false;
    nohca_link_rate rate{};
    if ((due & look_at_port) == 0 || nohca_core_query_port(core(), &link_up, &rate) != 0 ||
        link_up_.exchange(link_up) == link_up)
        return;
    const std::scoped_lock lock(listeners_lock_);
    for (DeviceListener* listener : listeners_)
        listener->hear_of_port(link_up);
}

void nohca_host::announce_death(const char* reason) {
    // No kernel's log would have it.
    std::fprintf(stderr, "nohca: giving up on the adapter: %s\n", reason);
    // Once a round in progress has ended, the firmware writes nothing more.
    board.read_register(0);
    alive_ = false;
    const std::scoped_lock lock(listeners_lock_);
    for (DeviceListener* listener : listeners_)
        listener->hear_of_death();
}

void nohca_host::add(DeviceListener& listener) {
    const std::scoped_lock lock(listeners_lock_);
    listeners_.insert(&listener);
}

void nohca_host::remove(DeviceListener& listener) {
    const std::scoped_lock lock(listeners_lock_);
    listeners_.erase(&listener);
}
