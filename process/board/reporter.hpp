// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A process's part in the diagnostics of its fabric: it reports to the hub, and takes up its
// faults.
#pragma once

#include <map>

#include "firmware/device.hpp"
#include "process/common/fabric.hpp"

namespace nohca::process {

class Reporter {
public:
    Reporter(firmware::Device& device, const Card& card, const Mail& hub, Slot slot)
        : device_(device), card_(card), hub_(hub), slot_(slot) {}

    /// At once, since a crash may follow.
    void report_new_failures() {
        if (device_.failures() != failures_) [[unlikely]]
            report_incidents(reported_);
    }
    /// With the serial of the survey that it answers, if any.
    void report_all(u32 serial = 0);
    /// The link's rate too.
    void take_up_faults();

private:
    template <hw::Command Command>
    hw::ReplyTo<Command> ask(const Command& command);
    void report_incidents(u64 after);
    void report(Word word, ConstBytes part) const { hub_.send(Mail::Wait::yes, {word}, part); }

    firmware::Device& device_;
    const Card& card_;
    const Mail& hub_;
    Slot slot_;
    u64 rate_bits_ = std::bit_cast<u64>(hw::default_link_rate);
    u32 failures_ = 0;
    u64 reported_ = 0;             ///< the sequence number of the latest incident
    std::map<u32, u32> fault_ids_; ///< the firmware's, by the fabric's
};

} // namespace nohca::process
