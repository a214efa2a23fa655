// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Addresses and multicast groups, and sorting what arrives by them.
#include "adapter.hpp"
#include "roce.hpp"

namespace nohca::firmware {

namespace {

constexpr u32 min_interface_mtu = 68;
constexpr u32 ethernet_header_size = 14;
constexpr u16 max_vlan = 4095;

/// The rule that Linux and other adapters follow, so both directions of a flow get the same port.
u16 udp_source_port(u32 flow_label, hw::QpNum from, hw::QpNum to) {
    if (flow_label == 0) {
        u64 product = u64{raw(from)} * raw(to);
        product ^= product >> 20;
        flow_label = static_cast<u32>(product ^ product >> 40) & 0xfffff;
    }
    return static_cast<u16>(0xc000 | ((flow_label & 0x3fff) ^ flow_label >> 14));
}

} // namespace

Outcome<> Port::configure(const hw::SetPort& command) {
    if (command.interface_mtu < min_interface_mtu || hw::is_multicast(command.mac))
        return bad_argument(hw::Detail::attribute);
    if (command.ethernet_qp != hw::QpNum::none &&
        NOHCA_TRY(adapter_.qps.named(command.ethernet_qp))->type != hw::QpType::ethernet)
        return bad_argument(hw::Detail::attribute);
    mac_ = command.mac;
    flags_ = command.flags;
    change_link(plugged_, cut_);
    datagram_mtu_ = hw::bytes_in(hw::path_mtu_for(command.interface_mtu));
    ethernet_qp_ = command.ethernet_qp;
    return {};
}

Outcome<> Port::set_gid(const hw::SetGid& command) {
    const bool clearing = command.gid == hw::Gid{};
    if (command.index >= addresses_.size() ||
        (!clearing && command.vlan > max_vlan && command.vlan != hw::no_vlan))
        return bad_argument(hw::Detail::source_gid);
    addresses_[command.index] =
        clearing ? Address{} : Address{command.gid, command.mac, command.vlan};
    addresses_used_ = std::max(addresses_used_, command.index + 1);
    return {};
}

void Port::change_link(bool plugged, bool cut) {
    const bool before = link_up();
    plugged_ = plugged;
    cut_ = cut;
    up_ = link_up() && flags_.has(hw::PortFlag::enabled);
    if (link_up() != before)
        adapter_.events.raise(event_, hw::EventType::port_changed);
}

const Port::Address* Port::own(const hw::Gid& gid, u16 preferred_vlan) const {
    const Address* found = nullptr;
    for (const Address& address : addresses()) {
        if (address.gid == gid && (!found || address.vlan == preferred_vlan))
            found = &address;
    }
    return gid == hw::Gid{} ? nullptr : found;
}

bool Port::listens_to(const hw::Mac& mac) const {
    return mac == mac_ || hw::is_multicast(mac) ||
           std::ranges::any_of(addresses(), [&](const Address& own) { return own.mac == mac; });
}

std::optional<Route> Port::route(const hw::AddressVector& path, const Qp& from,
                                 hw::QpNum to) const {
    if (path.source_index >= addresses_used_)
        return std::nullopt;
    const Address& source = addresses_[path.source_index];
    if (source.gid == hw::Gid{} || hw::is_ipv4(source.gid) != hw::is_ipv4(path.destination))
        return std::nullopt;

    const u32 flow_label = path.flow_label & 0xfffff;
    const Address* loopback = own(path.destination, source.vlan);
    const u16 vlan = loopback ? loopback->vlan : source.vlan;
    return Route{
        .source = source.gid,
        .destination = path.destination,
        .source_mac = source.mac,
        .destination_mac = loopback ? mac_ : path.destination_mac,
        .vlan = vlan,
        .udp_source_port = path.udp_source_port != 0 ? path.udp_source_port.get()
                                                     : udp_source_port(flow_label, from.name(), to),
        .flow_label = flow_label,
        // Only a VLAN tag carries it, and the one-copy path must not deliver more than a wire.
        .priority = static_cast<u8>(vlan == hw::no_vlan ? 0 : path.service_level & 7),
        .traffic_class = path.traffic_class,
        .hop_limit = path.hop_limit,
        .loopback = loopback != nullptr,
        .sender = &from,
    };
}

Port::Group* Port::group(const hw::Gid& gid) {
    for (Group& candidate : group_list_) {
        if (candidate.gid == gid)
            return &candidate;
    }
    return nullptr;
}

Outcome<> Port::join(const hw::Gid& gid, hw::QpNum qp) {
    if (!hw::is_multicast(gid))
        return bad_argument(hw::Detail::attribute);
    Group* joined = group(gid);
    if (!joined) {
        joined = NOHCA_TRY(groups_.add(gid));
        group_list_.push_back(*joined);
        ++group_changes_;
    }
    auto* place = std::ranges::find(joined->members, qp);
    if (place == joined->members.end())
        place = std::ranges::find(joined->members, hw::QpNum::none);
    if (place == joined->members.end())
        return refuse(hw::Status::no_resources, hw::Detail::object_limit);
    *place = qp;
    return {};
}

bool Port::remove(Group& group, hw::QpNum qp) {
    auto* place = std::ranges::find(group.members, qp);
    if (place == group.members.end())
        return false;
    *place = hw::QpNum::none;
    if (std::ranges::count(group.members, hw::QpNum::none) != limits::group_members)
        return true;
    ++group_changes_;
    return groups_.erase(group).has_value();
}

Outcome<> Port::leave(const hw::Gid& gid, hw::QpNum qp) {
    Group* left = group(gid);
    if (!left || !remove(*left, qp))
        return bad_argument(hw::Detail::no_such_object);
    return {};
}

void Port::leave_all(hw::QpNum qp) {
    groups_.for_each([&](Group& group) { remove(group, qp); });
}

u32 Port::list_groups(std::span<hw::Gid> into) {
    u32 count = 0;
    for (const Group& joined : group_list_) {
        if (count < into.size())
            into[count++] = joined.gid;
    }
    return count;
}

u32 Port::transmit_with_trouble(const Burst& burst) {
    if (up_) {
        return adapter_.bad_wire.concerns(burst, BadWire::Way::out)
                   ? adapter_.bad_wire.take(burst, BadWire::Way::out)
                   : adapter_.board.transmit(burst);
    }
    if (burst.route->loopback)
        deliver(burst);
    else
        burst.route->sender->report_lost(burst, {Cause::port_down});
    return burst.packets;
}

/// A connection's packets name no source QP. Within one adapter the sender is known, and so a
/// process need not be allowed to speak on a connection of another.
bool Port::stops_intruder(const Burst& burst) {
    const Qp& sender = *burst.route->sender;
    const Qp* target = adapter_.qps.find(raw(burst.destination_qp));
    if (!target || target->attributes().remote_qp == sender.name() ||
        &target->context() == &sender.context() || burst.service == Service::ud ||
        !target->receiving())
        return false;
    adapter_.counters.add(Counter::rx_misaddressed, burst.packets);
    target->drop(burst, {.cause = Cause::wrong_peer_qp,
                         .seen = sender.number,
                         .expected = raw(target->attributes().remote_qp.get())});
    return true;
}

u32 Port::transmit(const Burst& burst) {
    if (burst.route->loopback && stops_intruder(burst)) [[unlikely]]
        return burst.packets;
    looping_back_ = burst.route->loopback;
    const u32 taken = up_ && !adapter_.faults.any() ? adapter_.board.transmit(burst)
                                                    : transmit_with_trouble(burst);
    looping_back_ = false;
    const bool again = std::exchange(soloist_, burst.route->sender) == burst.route->sender;
    solo_ = again && taken == burst.packets ? solo_ + 1 : 0;
    if (taken == 0)
        return 0;
    adapter_.counters.add(Counter::tx_packets, taken);
    adapter_.counters.add(Counter::tx_bytes, burst.bytes_in(taken));
    if (burst.destination_qp == hw::QpNum::multicast)
        deliver(burst);
    return taken;
}

bool Port::transmit_frame(Bytes frame, const Qp& sender) {
    if (!up_ || frame.size() < ethernet_header_size)
        return true;
    if (!adapter_.board.transmit_frame({&frame, 1}, static_cast<u32>(frame.size())))
        return false;
    adapter_.counters.add(Counter::tx_frames);
    if (listens_to(load_from<hw::Mac>(frame.data())))
        adapter_.steering.loop_back(frame, sender);
    return true;
}

void Port::receive(const Burst& burst) {
    if (!up_) [[unlikely]]
        adapter_.journal.drop(burst, {Cause::port_down});
    else if (listens_to(burst.route->destination_mac))
        admit(burst);
}

/// What the adapter sends to itself comes back within that very call, even if a capture has made
/// packets of it. So any other packet from one of its own GIDs is forged.
inline void Port::admit(const Burst& burst) {
    const Route& route = *burst.route;
    if (!route.sender && !looping_back_ && own(route.source, route.vlan)) [[unlikely]]
        drop_forged(burst);
    else
        deliver(burst);
}

void Port::drop_forged(const Burst& burst) {
    drop(burst, Counter::rx_misaddressed, Cause::forged_source);
}

void Port::drop(const Burst& burst, Counter counter, Cause cause) {
    adapter_.counters.add(counter, burst.packets);
    adapter_.journal.drop(burst, {.cause = cause, .seen = burst.pkey});
}

inline void Port::deliver(const Burst& burst) {
    if (adapter_.faults.any() && adapter_.bad_wire.concerns(burst, BadWire::Way::in)) [[unlikely]]
        adapter_.bad_wire.take(burst, BadWire::Way::in);
    else
        accept(burst);
}

void Port::accept(const Burst& burst) {
    Counters& counters = adapter_.counters;
    counters.add(Counter::rx_packets, burst.packets);
    counters.add(Counter::rx_bytes, burst.length);

    // The top bit only tells a full member of the partition from a limited one.
    if ((burst.pkey | 0x8000) != hw::default_pkey)
        return drop(burst, Counter::rx_bad_keys, Cause::wrong_pkey);
    if (burst.destination_qp == hw::QpNum::multicast)
        return deliver_multicast(burst);

    // A connected QP checks the addresses against its own path.
    const Route& route = *burst.route;
    if (burst.service == Service::ud) {
        const Address* address = own(route.destination, route.vlan);
        if (!address || address->vlan != route.vlan)
            return drop(burst, Counter::rx_misaddressed, Cause::not_addressed);
    }
    Qp* qp = adapter_.qps.find(raw(burst.destination_qp));
    if (!qp)
        drop(burst, Counter::rx_misaddressed, Cause::no_such_qp);
    else if (!qp->receive(burst))
        counters.add(Counter::rx_misaddressed, burst.packets);
}

void Port::deliver_multicast(const Burst& burst) {
    const Group* joined = group(burst.route->destination);
    if (!joined)
        return;
    for (const hw::QpNum member : joined->members) {
        if (Qp* qp = adapter_.qps.find(raw(member)))
            qp->receive(burst);
    }
}

void Port::receive_frame(ConstBytes frame) {
    if (!up_ || frame.size() < ethernet_header_size)
        return;
    const auto destination = load_from<hw::Mac>(frame.data());
    const bool ours = listens_to(destination);
    if (ours) {
        roce::Packet packet;
        const auto parsed = packet.parse_frame(frame);
        if (parsed)
            return admit(packet.burst());
        if (parsed.error() != roce::Reject::not_roce)
            return adapter_.count_rejected(parsed.error());
    }
    const bool wanted = ours || flags_.has(hw::PortFlag::promiscuous);
    adapter_.steering.receive(frame, wanted ? ethernet_qp_ : hw::QpNum::none,
                              ours && !hw::is_multicast(destination));
}

} // namespace nohca::firmware
