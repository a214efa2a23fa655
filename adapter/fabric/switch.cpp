// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Choosing a port, and the way that a burst takes to it.
#include "switch.hpp"

#include "firmware/wire/roce.hpp"

namespace nohca::fabric {

void Switch::attach(Station& station, const hw::Mac& mac) {
    add(station);
    station.mac_ = mac;
    table_.learn(mac, station);
}

void Switch::add(Port& port) {
    auto free = std::ranges::find(ports_, nullptr);
    if (free == ports_.end())
        free = ports_.insert(free, nullptr);
    *free = &port;
    port.number_ = free - ports_.begin();
    if (port.is_staged())
        staged_.push_back(static_cast<StagedPort*>(&port));
}

void Switch::remove(Port& port) {
    ports_[port.number()] = nullptr;
    std::erase(staged_, &port);
    table_.forget(port);
    forget_groups();
    for (StagedPort* other : staged_)
        other->forget(port);
}

Port& Switch::head_of(Port& port) {
    Port* head = &port;
    for (; head->ally_; head = head->ally_) {
        if (head->ally_->ally_)
            head->ally_ = head->ally_->ally_;
    }
    return *head;
}

void Switch::ally(Port& one, Port& other) {
    if (Port& head = head_of(one); &head != &head_of(other))
        head.ally_ = &head_of(other);
}

bool Switch::group_has_wire(const Port& group) const {
    return std::ranges::any_of(staged_, [&](Port* wire) { return &head_of(*wire) == &group; });
}

void Switch::forget_groups() {
    for (Port* port : ports_) {
        if (port)
            port->ally_ = nullptr;
        if (port && !port->is_staged())
            static_cast<Station*>(port)->latest_peer_ = nullptr;
    }
}

Station& Switch::reach(Port& station) {
    auto& reached = static_cast<Station&>(station);
    if (reached.recall_) [[unlikely]]
        reached.recall_->recall();
    return reached;
}

firmware::Sent Switch::transmit(Station& from, const Burst& burst, Budget& budget) {
    table_.learn(burst.route->source_mac, from);
    Port* to = table_.find(burst.route->destination_mac);
    if (to && std::exchange(from.latest_peer_, to) != to) [[unlikely]]
        ally(from, *to);
    if (to && to->is_staged())
        return {static_cast<StagedPort*>(to)->stage(from, burst, observer_)};
    if (!to || observer_) [[unlikely]]
        return {transmit_packets(from, static_cast<Station*>(to), burst, budget), to != nullptr};
    return {reach(*to).receive(burst, budget), true};
}

/// To one station, or without one to every port. Returns how many packets the budget allowed.
[[gnu::noinline]] u32 Switch::transmit_packets(Station& from, Station* to, const Burst& burst,
                                               Budget& budget) {
    firmware::roce::PacketWriter writer(burst);
    do {
        const Bytes frame = Bytes(scratch_).first(writer.next_size());
        writer.write(frame);
        if (observer_)
            observer_->observe(frame);
        if (to)
            reach(*to).receive_frame(frame, budget);
        else
            flood(from, frame, budget);
    } while (!writer.done() && !budget.used_up());
    return writer.written();
}

void Switch::notify_sender(const hw::Mac& adapter, hw::QpNum sender, const hw::Incident& incident) {
    if (Port* port = table_.find(adapter); port && !port->is_staged())
        reach(*port).hear_from_peer(sender, incident);
}

bool Switch::transmit_frame(Station& from, Gather frame, u32 length, Budget& budget) {
    const ConstBytes copy = copy_frame(frame, length, scratch_);
    return copy.empty() || carry(from, copy, budget);
}

bool Switch::carry(Port& from, ConstBytes frame, Budget& budget) {
    const auto [destination, source] = load_from<std::array<hw::Mac, 2>>(frame.data());
    if (Port* former = table_.learn(source, from);
        former && from.is_staged() && !former->is_staged()) {
        auto& station = static_cast<Station&>(*former);
        station.address_conflict_ |= station.mac_ == source;
    }
    Port* to = table_.find(destination);
    if (to)
        ally(from, *to);
    if (!to) {
        flood(from, frame, budget);
    } else if (to == &from) {
        // The destination is on the sender's side, and has the frame already.
    } else if (!to->is_staged()) {
        reach(*to).receive_frame(frame, budget);
    } else {
        auto& wire = static_cast<StagedPort&>(*to);
        if (!(from.is_staged() ? static_cast<StagedPort&>(from).forward(wire, frame)
                               : wire.stage(from, frame)))
            return false;
    }
    if (observer_)
        observer_->observe(frame);
    return true;
}

void Switch::flood(const Port& from, ConstBytes frame, Budget& budget) {
    for (Port* port : ports_) {
        if (!port || port == &from)
            continue;
        if (port->is_staged())
            static_cast<StagedPort*>(port)->stage_flooded(from, frame);
        else
            reach(*port).receive_frame(frame, budget);
    }
}

bool Switch::run() {
    bool moved = false;
    for (StagedPort* port : staged_)
        moved |= port->run();
    return moved;
}

Time Switch::next_deadline() const {
    Time earliest = firmware::never;
    for (const StagedPort* port : staged_)
        earliest = std::min(earliest, port->next_deadline());
    return earliest;
}

} // namespace nohca::fabric
