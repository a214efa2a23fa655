// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The faults that have been asked for, and whether one strikes now.
#pragma once

#include <nohca/hw/faults.hpp>
#include <nohca/hw/incidents.hpp>

#include "firmware/base/board.hpp"
#include "firmware/base/errors.hpp"

namespace nohca::firmware {

class Faults {
public:
    struct Entry {
        bool aims_at(hw::QpNum qp, hw::QpType type) const;
        /// Whether it strikes a packet, by its odds.
        bool strikes();
        hw::Finding finding() const {
            return {.cause = hw::Cause::injected, .seen = fault.id, .expected = raw(fault.kind)};
        }

        hw::Fault fault;
        SplitMix random;
        u64 chances;                 ///< how many it has had
        std::array<Time, 2> free_at; ///< a rate limit: when each way can take the next packet
    };

    /// The data path asks nothing more unless this is true.
    bool any() const { return count_ != 0; }
    std::span<Entry> all() { return std::span(entries_).first(count_); }

    static CommandResult<> check(const hw::Fault& fault);
    CommandResult<u32> add(const hw::Fault& fault);
    CommandResult<> clear(u32 id);
    hw::Fault next(u32 after) const;
    /// The link's own limit, or with 0 none. It is a fault whose id is 0, which no command names.
    void enforce_rate(u64 bits_a_second);

    /// Counts one event, such as a WQE or a command, for each fault of this kind that aims at the
    /// QP or at none. Returns the fault that strikes now.
    [[gnu::cold]] const Entry* offer(hw::FaultKind kind, hw::QpNum qp = hw::QpNum::none,
                                     hw::QpType type = hw::QpType::rc);
    /// The first of this kind that aims at the QP, or null.
    Entry* find(hw::FaultKind kind, hw::QpNum qp, hw::QpType type);
    /// Whether such a fault has struck, and still stands.
    bool has_struck(hw::FaultKind kind) const;

private:
    template <class Predicate>
    u32 remove_if(const Predicate& goes) {
        const auto gone = static_cast<u32>(std::ranges::remove_if(all(), goes).size());
        count_ -= gone;
        return gone;
    }

    std::array<Entry, hw::max_faults + 1> entries_{};
    u32 count_ = 0;
    u32 last_id_ = 0;
};

} // namespace nohca::firmware
