// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What has happened in a run, gathered from the samples of a recording.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nohca/base/types.hpp>

namespace nohca::cli {

/// Bytes over time. A long one keeps fewer points, and loses no byte.
class Traffic {
public:
    struct Point {
        double time; ///< seconds since 1970, as all times here
        u64 out;     ///< since the first point
        u64 in;
    };

    /// With the running totals of an adapter or a QP. The first call only says where they start.
    void add(const Point& totals);
    const std::vector<Point>& points() const { return points_; }
    Point total() const { return points_.empty() ? Point{} : points_.back(); }

private:
    std::vector<Point> points_;
    Point latest_{};
    u64 stride_ = 1;
    u64 count_ = 0;
};

struct History {
    static constexpr size_t most_marks = 1000; ///< of each kind, for each adapter

    struct Mark {
        double from;
        double until;
        std::string text;
    };

    struct Qp {
        u32 number;
        std::string type;
        std::string owner;
        Traffic traffic;
    };

    struct Adapter {
        Traffic traffic;
        std::map<std::pair<u32, u32>, Qp> qps; ///< by number and process; only those with traffic
        std::vector<Mark> faults;
        std::vector<Mark> errors;
        u64 marks_left_out = 0;
        std::map<std::string, size_t> standing; ///< the faults of the latest sample
        std::optional<u64> link_downs;
    };

    /// One line of a recording. Throws std::invalid_argument if it is none.
    void add(const std::string& line);

    std::map<std::string, Adapter> adapters;
    std::vector<Mark> notes; ///< about the whole run
    double start = 0;
    double end = 0;
};

/// One page that needs nothing else, and has no script.
std::string page_of(const History& history);

} // namespace nohca::cli
