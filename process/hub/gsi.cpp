// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Making packets of MADs, and MADs of packets.
#include "gsi.hpp"

#include "adapter/clock.hpp"

namespace nohca::process {

Time Gsi::now() const {
    return adapter::Clock::read();
}

bool Gsi::transmit(const Path& path, const cm::Mad& mad, u32 process) {
    using firmware::BurstFlag;
    const bool local = directory_.has(path.peer);
    const firmware::Route route{.source = path.own,
                                .destination = path.peer,
                                .source_mac = directory_.card_for(path.own).mac,
                                .destination_mac = directory_.card_for(path.peer).mac,
                                .vlan = hw::no_vlan,
                                .udp_source_port = 0xc001,
                                .traffic_class = path.traffic_class,
                                .hop_limit = path.hop_limit};
    cm::Mad copy = mad;
    const Bytes payload = bytes_of(copy);
    psn_ = psn_ + 1;
    const Burst datagram{.route = &route,
                         .payload = {&payload, 1},
                         .length = sizeof(mad),
                         .packets = 1,
                         .mtu = sizeof(mad),
                         .service = firmware::Service::ud,
                         .operation = firmware::Operation::send,
                         .flags = {BurstFlag::first, BurstFlag::last},
                         .pkey = hw::default_pkey,
                         .destination_qp = hw::QpNum::gsi,
                         .psn = psn_,
                         .qkey = cm::gsi_qkey,
                         .source_qp = hw::QpNum::gsi};
    if (firmware::CmWatch::Requester* requester = watch_.see(datagram, true, now()))
        requester->creator = {.user = getuid(), .process = process};
    Ledger& ledger = ledger_for(path.own);
    if (ledger.is_cut_off(path.peer, hw::Way::out)) {
        ledger.count(hw::Counter::tx_dropped);
        return false;
    }
    observe_(datagram);
    ledger.count(hw::Counter::tx_packets);
    if (local)
        take(datagram);
    else
        udp_.send(datagram);
    return local;
}

void Gsi::take(const Burst& datagram) {
    const firmware::Route& route = *datagram.route;
    Ledger& ledger = ledger_for(route.destination);
    if (datagram.service != firmware::Service::ud || datagram.qkey != cm::gsi_qkey ||
        datagram.length != sizeof(cm::Mad))
        return ledger.count(hw::Counter::rx_malformed);
    if (ledger.is_cut_off(route.source, hw::Way::in))
        return ledger.count(hw::Counter::rx_dropped);
    ledger.count(hw::Counter::rx_packets);
    watch_.see(datagram, false, now());
    Arrival& arrival = arrivals_.emplace_back(Arrival{route.destination, route.source});
    firmware::GatherReader(datagram.payload).copy_to(bytes_of(arrival.mad));
}

void Gsi::deliver(ConnectionManager& manager) {
    for (; !arrivals_.empty(); arrivals_.pop_front()) {
        const Arrival& arrival = arrivals_.front();
        manager.connections().receive(manager.path_between(arrival.own, arrival.peer), arrival.mad);
    }
}

void Gsi::report() {
    const Time time = now();
    const auto add = [&](Ledger& ledger, Word word, ConstBytes body) {
        Message part{{word}, body};
        ledger.take(Ledger::Source::hub, part, time);
    };
    watch_.record_overdue(time);
    for (Ledger& ledger : ledgers_)
        add(ledger, Word::report, bytes_of(Ledger::Counters{}));
    for (hw::Incident incident{};
         (incident = log_.next_at({.viewer = hw::overseer, .after = incident.sequence}, time))
             .kind != hw::IncidentKind::none;)
        add(ledger_for(incident.own_gid), Word::incident, bytes_of(incident));
    for (Ledger& ledger : ledgers_)
        add(ledger, Word::reported, {});
}

} // namespace nohca::process
