// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checking where bursts and frames come from and go to, and taking them to their QPs.
#include "dispatch.hpp"

#include "adapter.hpp"

namespace nohca::firmware {
namespace dispatch {
namespace {

[[gnu::cold, gnu::noinline]] void drop_counted(Adapter& adapter, const Burst& burst,
                                               Counter counter, Cause cause) {
    adapter.counters.add(counter, burst.packets);
    drop(adapter, burst, {.cause = cause, .seen = burst.pkey});
}

[[gnu::cold, gnu::noinline]] void drop_for_no_qp(Adapter& adapter, const Burst& burst) {
    if (burst.service == Service::cnp)
        return adapter.counters.add(Counter::rp_cnp_ignored);
    adapter.counters.add(Counter::rx_misaddressed, burst.packets);
    drop(adapter, burst, adapter.destroyed_qps.explain(burst.destination_qp, adapter.board.now()));
}

/// A burst whose path MTU is above the port's, cut down to the packets that share one fate.
struct Measured {
    Measured(const Port& port, const Burst& whole)
        : burst(whole.batch ? whole.write_at(0) : whole) {
        const u32 size = roce::first_packet_size(burst);
        if (size <= port.interface_mtu())
            return;
        too_big = {.cause = Cause::packet_too_big, .seen = size, .expected = port.interface_mtu()};
        // The last may be short, and is measured when its turn comes.
        lost = std::max(burst.packets - 1, 1U);
    }

    Burst burst;
    u32 lost = 0;
    hw::Finding too_big{};
};

/// A connection's packets name no source QP. Within one adapter the sender is known, so a user is
/// kept from speaking on the connection of another. One user's own programs may, as on a card.
bool stops_intruder(Adapter& adapter, const Burst& burst, hw::QpNum from) {
    const Qp* target = adapter.qps.find(raw(burst.destination_qp));
    if (!target || target->attributes().remote_qp == from || burst.service == Service::ud ||
        !target->receiving())
        return false;
    if (const Qp* sender = adapter.qps.find(raw(from));
        sender && sender->context().creator.user == target->context().creator.user)
        return false;
    adapter.counters.add(Counter::rx_misaddressed, burst.packets);
    target->drop(burst, {.cause = Cause::wrong_peer_qp,
                         .seen = raw(from),
                         .expected = raw(target->attributes().remote_qp.get())});
    return true;
}

/// Any packet from one of the port's own GIDs is forged, unless the port is sending it right now.
bool stops_forgery(Adapter& adapter, const Burst& burst) {
    const Route& route = *burst.route;
    if (const hw::QpNum local = adapter.egress.local_sender(); local != hw::QpNum::none)
        return stops_intruder(adapter, burst, local);
    if (route.sender != hw::QpNum::none || !adapter.port.own(route.source, route.vlan))
        return false;
    drop_forged(adapter, burst);
    return true;
}

/// `accept`, for a port that has faults set or may be too narrow for the burst.
[[gnu::cold, gnu::noinline]] u32 accept_impaired(Adapter& adapter, const Burst& whole,
                                                 Budget& budget) {
    std::optional<Measured> measured;
    if (!adapter.port.surely_fits(whole))
        measured.emplace(adapter.port, whole);
    const Burst& burst = measured ? measured->burst : whole;
    if (measured && measured->lost != 0) {
        adapter.counters.add(Counter::rx_dropped, measured->lost);
        drop(adapter, burst, measured->too_big);
        return measured->lost;
    }
    if (adapter.packet_faults.concerns(burst, Direction::in))
        return adapter.packet_faults.take(burst, Direction::in);
    return accept(adapter, burst, budget);
}

[[gnu::always_inline]] inline u32 admit(Adapter& adapter, const Burst& burst, Budget& budget) {
    const u32 incidents = adapter.journal.recorded();
    u32 taken = burst.packets;
    if (!stops_forgery(adapter, burst)) [[likely]] {
        taken = !adapter.faults.any() && adapter.port.surely_fits(burst)
                    ? accept(adapter, burst, budget)
                    : accept_impaired(adapter, burst, budget);
    }
    budget.spend(u64{adapter.journal.recorded() - incidents} * cost::incident);
    return taken;
}

[[gnu::always_inline]] inline u32 deliver(Adapter& adapter, const Burst& burst, Budget& budget) {
    const Route& route = *burst.route;
    const Turn turn{adapter.scratch, budget};
    // The top bit only tells a full member of the partition from a limited one.
    if ((burst.pkey | 0x8000) != hw::default_pkey) [[unlikely]] {
        drop_counted(adapter, burst, Counter::rx_bad_keys, Cause::wrong_pkey);
        return burst.packets;
    }
    if (burst.destination_qp == hw::QpNum::multicast) {
        for (const hw::QpNum member : adapter.groups.members(route.destination)) {
            Qp* qp = adapter.qps.find(raw(member));
            if (qp && !(qp->blocks_own_multicast && member == adapter.egress.local_sender())) {
                qp->receive(turn, burst);
                budget.spend(burst.length);
            }
        }
        return burst.packets;
    }

    // A connected QP checks the addresses against its own path.
    if (burst.service == Service::ud) {
        const Port::Address* address = adapter.port.own(route.destination, route.vlan);
        if (!address || address->vlan != route.vlan) {
            drop_counted(adapter, burst, Counter::rx_misaddressed, Cause::not_addressed);
            return burst.packets;
        }
        if (burst.destination_qp == hw::QpNum::gsi)
            adapter.cm_watch.see(burst, false, adapter.board.now());
    }
    Qp* qp = adapter.qps.find(raw(burst.destination_qp));
    if (!qp) [[unlikely]]
        drop_for_no_qp(adapter, burst);
    else if (const u32 taken = qp->receive(turn, burst)) [[likely]]
        return taken;
    else
        adapter.counters.add(Counter::rx_misaddressed, burst.packets);
    return burst.packets;
}

/// One Ethernet frame on its way to the QPs that want it.
struct FrameDelivery {
    void operator()(hw::QpNum to, u32 tag) const {
        Qp* target = adapter.qps.find(raw(to));
        if (!target || to == sender)
            return;
        hw::FrameInfo info{.tag = tag};
        Qp* qp = target;
        if (const ReceiveOffloads& offloads = target->offloads; offloads.spread.size() != 0) {
            info.hash = layout.toeplitz_hash(offloads.key, offloads.hashed);
            qp = adapter.qps.find(raw(offloads.spread[info.hash].get()));
        }
        // An entry of the table may have gone, and its number may be another's by now.
        const bool received = qp && &qp->context() == &target->context() &&
                              qp->receive_frame({adapter.scratch, budget}, frame, layout, info);
        adapter.counters.add(received ? Counter::rx_frames : Counter::rx_frames_dropped);
        budget.spend(cost::packet);
    }

    Adapter& adapter;
    Budget& budget;
    ConstBytes frame;
    const FrameLayout& layout;
    hw::QpNum sender;
};

} // namespace

u32 receive(Adapter& adapter, const Burst& burst, Budget& budget) {
    if (!adapter.port.up()) [[unlikely]]
        drop_counted(adapter, burst, Counter::rx_dropped, Cause::port_down);
    else if (adapter.port.listens_to(burst.route->destination_mac))
        return admit(adapter, burst, budget);
    return burst.packets;
}

u32 accept(Adapter& adapter, const Burst& burst, Budget& budget) {
    const u32 taken = deliver(adapter, burst, budget);
    adapter.counters.add(Counter::rx_packets, taken);
    adapter.counters.add(Counter::rx_bytes, burst.bytes_in(taken));
    return taken;
}

void receive_frame(Adapter& adapter, ConstBytes frame, Budget& budget) {
    if (!adapter.port.up() || frame.size() < ethernet_header_size)
        return;
    const auto destination = load_from<hw::Mac>(frame.data());
    const bool ours = adapter.port.listens_to(destination);
    if (ours) {
        roce::Packet packet;
        const auto parsed = packet.parse_frame(frame);
        if (parsed) {
            admit(adapter, packet.burst(), budget);
            return;
        }
        if (parsed.error() != roce::Reject::not_roce)
            return count_rejected(adapter, parsed.error());
    }

    const FrameLayout layout(frame);
    const FrameDelivery delivery{adapter, budget, frame, layout, hw::QpNum::none};
    const bool unclaimed = !ours || hw::is_multicast(destination);
    const bool trapped = adapter.steering.apply(layout.fields(), unclaimed, delivery);
    if (!trapped && (ours || adapter.port.promiscuous()))
        delivery(adapter.steering.netdev_qp, 0);
}

void drop(Adapter& adapter, const Burst& burst, const hw::Finding& finding) {
    const hw::Incident incident = incident_about(burst, hw::IncidentKind::dropped, finding);
    adapter.journal.record(incident);
    adapter.notify_sender(*burst.route, incident);
}

void lose(Adapter& adapter, const Burst& sent, u32 packets, const hw::Finding& finding) {
    adapter.counters.add(Counter::tx_dropped, packets);
    if (const Qp* sender = adapter.qps.find(raw(sent.route->sender)))
        sender->report_lost(sent, finding);
}

void drop_forged(Adapter& adapter, const Burst& burst) {
    drop_counted(adapter, burst, Counter::rx_misaddressed, Cause::forged_source);
}

void count_rejected(Adapter& adapter, roce::Reject reason) {
    adapter.count_rejected(reason == roce::Reject::bad_icrc ? Cause::bad_icrc : Cause::malformed);
}

} // namespace dispatch

u32 Diversions::loop_back(const Burst& burst, Budget& budget) {
    return dispatch::admit(static_cast<Adapter&>(*this), burst, budget);
}

void Diversions::loop_back(ConstBytes frame, hw::QpNum sender, Budget& budget) {
    auto& adapter = static_cast<Adapter&>(*this);
    if (adapter.steering.size() == 0)
        return;
    const FrameLayout layout(frame);
    adapter.steering.apply(layout.fields(), false,
                           dispatch::FrameDelivery{adapter, budget, frame, layout, sender});
}

void Diversions::see_sent_mad(const Burst& datagram) {
    auto& adapter = static_cast<Adapter&>(*this);
    if (CmWatch::Requester* requester = adapter.cm_watch.see(datagram, true, adapter.board.now())) {
        const Qp* qp = adapter.qps.find(raw(requester->qp));
        *requester = {qp ? qp->name() : hw::QpNum::none, qp ? qp->context().creator : hw::nobody};
    }
}

Sent Diversions::transmit_impaired(const Burst& whole, Budget& budget) {
    auto& adapter = static_cast<Adapter&>(*this);
    std::optional<dispatch::Measured> measured;
    if (!adapter.port.surely_fits(whole))
        measured.emplace(adapter.port, whole);
    const Burst& burst = measured ? measured->burst : whole;
    if (measured && measured->lost != 0) {
        dispatch::lose(adapter, burst, measured->lost, measured->too_big);
        return {measured->lost};
    }
    if (adapter.port.up()) {
        if (adapter.packet_faults.concerns(burst, Direction::out))
            return {adapter.packet_faults.take(burst, Direction::out)};
        return adapter.board.transmit(burst, budget);
    }
    if (burst.route->loopback && adapter.identity.may_have(burst.destination_qp))
        return {loop_back(burst, budget), true};
    dispatch::lose(adapter, burst, burst.packets, {Cause::port_down});
    return {burst.packets};
}

void Diversions::notify_sender(const Route& route, const hw::Incident& incident) {
    auto& adapter = static_cast<Adapter&>(*this);
    if (route.sender == hw::QpNum::none)
        return;
    if (adapter.egress.local_sender() == hw::QpNum::none)
        adapter.board.notify_sender(route.source_mac, route.sender, incident);
    else if (const Qp* sender = adapter.qps.find(raw(route.sender)))
        sender->hear_from_peer(incident, true);
}

} // namespace nohca::firmware
