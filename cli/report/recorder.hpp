// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sampling adapters for a report.
#pragma once

#include "cli/companion.hpp"
#include "cli/incidents.hpp"
#include "history.hpp"

namespace nohca::cli {

class Recorder final : public Companion {
public:
    static constexpr u64 default_interval = 200'000'000;

    /// Without a file for the page, it prints each sample as a line of JSON.
    Recorder(Selection selection, Typed page, u64 interval = default_interval);

    u64 run(u64 now) override;
    void finish() override;

private:
    void sample();

    Selection selection_;
    Typed page_;
    u64 interval_;
    u64 due_ = 0;
    IncidentReader incidents_{selection_};
    History history_;
};

/// Throws std::system_error.
void write_page(const History& history, const std::string& file);

} // namespace nohca::cli
