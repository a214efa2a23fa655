// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How long a poll that found nothing sleeps. Only a guest that sleeps frees its host's CPU.
#pragma once

#include <algorithm>

#include <nohca/base/types.hpp>

namespace nohca::provider {

/// For the first, which is the default, see courtesy.hpp.
enum class BackoffKind : u8 { courteous, off, fixed, adaptive };

class Backoff {
public:
    static constexpr u32 default_limit_ns = 100'000;
    /// Long enough to wait out a round trip to an adapter that is awake.
    static constexpr u32 polls_before_sleep = 1024;
    static constexpr u32 first_sleep_ns = 1000;

    explicit Backoff(u32 limit_ns) : limit_ns_(limit_ns != 0 ? limit_ns : default_limit_ns) {}

    /// Notes the outcome of a poll, and returns the nanoseconds to sleep.
    template <BackoffKind kind>
    u32 after_poll(bool found) {
        if constexpr (kind == BackoffKind::adaptive)
            return adapt(found);
        return kind == BackoffKind::fixed && !found ? limit_ns_ : 0;
    }

private:
    u32 adapt(bool found) {
        if (found)
            empty_polls_ = sleep_ns_ = 0;
        else if (empty_polls_ < polls_before_sleep)
            ++empty_polls_;
        else
            sleep_ns_ = std::min(std::max(2 * sleep_ns_, first_sleep_ns), limit_ns_);
        return sleep_ns_;
    }

    u32 limit_ns_;
    u32 sleep_ns_ = 0;
    u32 empty_polls_ = 0;
};

} // namespace nohca::provider
