// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the processes have reported of one device, put together as if it were of one adapter.
#pragma once

#include <map>

#include <nohca/hw/counters.hpp>
#include <nohca/hw/mailbox.hpp>

#include "firmware/base/board.hpp"
#include "process/common/fabric.hpp"

namespace nohca::process {

using firmware::Time;

class Ledger {
public:
    /// Who reports. No number is used twice.
    enum class Source : u64 { hub = 0 };
    using Counters = std::array<u64, hw::counter_count>;

    /// Of those that have ended, the oldest incidents go.
    static constexpr size_t max_old_incidents = 1024;

    explicit Ledger(Card& card) : card_(card) {}

    /// A part of a report. False if it makes no sense.
    bool take(Source source, Message& part, Time now);
    void count(hw::Counter counter, u64 amount = 1) { past_[raw(counter)] += amount; }
    u64 total(size_t counter) const;
    Counters totals() const;
    /// Its incidents stay, and what it has counted.
    void close(Source source);

    /// As Device::diagnose.
    hw::Answer diagnose(const hw::Request& request, Time now);
    bool is_link_up() const;
    /// Whether a fault keeps everything from going that way between the device and that peer.
    bool is_cut_off(const hw::Gid& peer, hw::Way way) const;

private:
    struct Entry {
        hw::Incident incident;
        Time time;
    };

    struct Account {
        std::map<u64, u64> sequences; ///< the ledger's, by the source's
        std::map<u64, u64> doubtful;  ///< those that a report in progress has not repeated yet
        Counters counters{};
        std::vector<hw::QpSummary> qps;
        std::map<u32, u64> hits; ///< by fault
    };

    void take_incident(Account& account, const hw::Incident& incident, Time now);
    hw::Incident next_incident(u64 after, Time now) const;
    hw::QpSummary qp_at(u32 place) const;
    hw::CounterValues counters_from(u32 first) const;
    hw::Fault next_fault(u32 after) const;
    hw::Status set_fault(hw::Fault fault);
    hw::Status clear_faults(u32 id);

    Card& card_;
    std::map<Source, Account> accounts_;
    std::map<u64, Entry> incidents_;
    std::vector<u64> old_incidents_;
    u64 last_sequence_ = 0;
    u32 last_fault_ = 0;
    Counters past_{};
};

} // namespace nohca::process
