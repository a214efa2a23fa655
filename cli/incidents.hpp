// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Following the adapters' incidents.
#pragma once

#include <map>
#include <set>

#include "adapters.hpp"

namespace nohca::cli {

using Records = std::vector<Found<hw::Incident>>;

/// Gives each incident once. It looks for the adapters anew each time, since they come and go.
class IncidentReader {
public:
    explicit IncidentReader(Selection selection) : selection_(std::move(selection)) {}

    Records news();

private:
    /// The user hears of each death once.
    std::vector<Adapter> answering();

    Selection selection_;
    std::map<std::string, u64> seen_; ///< each adapter's last sequence number
    std::set<std::string> silent_;
};

} // namespace nohca::cli
