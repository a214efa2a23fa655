// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A learning Ethernet switch between adapters and wires. It does no I/O and reads no clock.
#pragma once

#include "mac_table.hpp"
#include "staged_port.hpp"

namespace nohca::fabric {

class Switch : Pinned {
public:
    /// The caller keeps `now` up to date.
    explicit Switch(const Time& now) : now_(now) {}

    Time now() const { return now_; }

    void attach(Station& station, const hw::Mac& mac);
    void detach(Station& station) { remove(station); }

    /// While there is an observer, or with nullptr no longer, stations too exchange real packets.
    void set_observer(Observer* observer) { observer_ = observer; }

    // The calls of firmware::Board.
    firmware::Sent transmit(Station& from, const Burst& burst, Budget& budget);
    bool transmit_frame(Station& from, Gather frame, u32 length, Budget& budget);
    void notify_sender(const hw::Mac& adapter, hw::QpNum sender, const hw::Incident& incident);

    /// Resumes senders for which there is room again, and moves held frames on; true if it did.
    /// Call it after wires have taken frames, and at `next_deadline`.
    bool run();
    Time next_deadline() const;

    /// The same for ports that have exchanged unicast, also by way of others, since
    /// `forget_groups`.
    static const Port& group_of(Port& port) { return head_of(port); }
    bool group_has_wire(const Port& group) const;
    void forget_groups();

    /// Until it is null again, the switch calls `recall` before it calls the station.
    static void set_away(Station& station, Recall* recall) { station.recall_ = recall; }
    const MacTable& table() const { return table_; }

private:
    friend class StagedPort;

    static Port& head_of(Port& port);
    static void ally(Port& one, Port& other);
    static Station& reach(Port& station);
    static void resume(Port& port) { (port.is_staged() ? port : reach(port)).resume(); }

    void add(Port& port);
    void remove(Port& port);
    StagedPort& staged_port(size_t number) { return static_cast<StagedPort&>(*ports_[number]); }

    u32 transmit_packets(Station& from, Station* to, const Burst& burst, Budget& budget);
    bool carry(Port& from, ConstBytes frame, Budget& budget);
    void flood(const Port& from, ConstBytes frame, Budget& budget);

    const Time& now_;
    Observer* observer_ = nullptr;
    MacTable table_;
    std::vector<Port*> ports_; ///< by number, with gaps
    std::vector<StagedPort*> staged_;
    std::array<std::byte, max_frame> scratch_;
};

} // namespace nohca::fabric
