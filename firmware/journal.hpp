// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The latest incidents, in a fixed amount of memory.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "board.hpp"

namespace nohca::firmware {

constexpr bool may_see(const hw::Viewer& viewer, const hw::Creator& creator) {
    return viewer.privileged != 0 || (viewer.user == creator.user && creator.user != hw::no_user);
}

class Journal : Pinned {
public:
    explicit Journal(Board& board) : board_(board) {}

    /// A `hidden` incident only serves `take_reason`.
    void record(const hw::Incident& incident, bool hidden = false);

    /// Records a packet that no QP of this adapter has been found for. Its sender hears of it.
    [[gnu::cold]] void drop(const Burst& packet, const hw::Finding& finding);

    /// Puts into a failed request's incident what an earlier one has to say about its packets,
    /// the `psns` from its own on.
    void take_reason(hw::Incident& failure, u32 psns);

    hw::Incident next(const hw::QueryIncident& query) const;

private:
    struct Entry {
        hw::Incident incident;
        Time time;
        bool hidden;
    };

    struct Shelf {
        std::array<Entry, 128> entries{};
        u32 added = 0;

        /// With 0, the newest.
        Entry& from_end(u32 age) { return entries[(added - 1 - age) % entries.size()]; }
    };

    Board& board_;
    u64 sequence_ = 0;
    /// Failures, and apart from them drops and flushes, of which anyone can cause a flood.
    std::array<Shelf, 2> shelves_;
};

/// An incident about a packet, as its receiver sees it.
hw::Incident incident_about(const Burst& packet, hw::IncidentKind kind, const hw::Finding& finding);

} // namespace nohca::firmware
