// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The switch of stations that another thread runs for a while.
#pragma once

#include "mac_table.hpp"

namespace nohca::fabric {

/// It shares nothing with the real switch, so it carries only unicast between its own stations. It
/// refuses anything else, and is then stranded: its stations have to go back, and be resumed.
class Island : Pinned {
public:
    /// `table` has only the island's stations.
    explicit Island(MacTable table) : table_(std::move(table)) {}

    bool is_stranded() const { return stranded_; }

    // The calls of firmware::Board.
    firmware::Sent transmit(Station& from, const Burst& burst, Budget& budget) {
        Station* to = find(from, burst.route->source_mac, burst.route->destination_mac);
        return {to ? to->receive(burst, budget) : 0, to != nullptr};
    }

    bool transmit_frame(Station& from, Gather frame, u32 length, Budget& budget) {
        const ConstBytes copy = copy_frame(frame, length, scratch_);
        if (copy.empty())
            return true;
        const auto [destination, source] = load_from<std::array<hw::Mac, 2>>(copy.data());
        Station* to = find(from, source, destination);
        if (to && to != &from)
            to->receive_frame(copy, budget);
        return to != nullptr;
    }

    void notify_sender(const hw::Mac& adapter, hw::QpNum sender, const hw::Incident& incident) {
        if (Port* port = table_.find(adapter))
            static_cast<Station*>(port)->hear_from_peer(sender, incident);
    }

private:
    /// A new source address is for the real switch to learn.
    Station* find(const Station& from, const hw::Mac& source, const hw::Mac& destination) {
        Port* to = table_.find(source) == &from ? table_.find(destination) : nullptr;
        stranded_ |= to == nullptr;
        return static_cast<Station*>(to);
    }

    MacTable table_;
    bool stranded_ = false;
    std::array<std::byte, max_frame> scratch_;
};

} // namespace nohca::fabric
