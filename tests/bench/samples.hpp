// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Rates, measured five times over.
#pragma once

#include <array>
#include <chrono>

namespace nohca::bench {

using Samples = std::array<double, 5>;

constexpr double gigabits(double bytes) {
    return bytes * 8e-9;
}

/// Calls `work`, which returns how much it did, for about that long.
double rate_of(auto&& work, double seconds) {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    std::chrono::duration<double> elapsed{};
    double done = 0;
    for (; elapsed.count() < seconds; elapsed = Clock::now() - start)
        done += static_cast<double>(work());
    return done / elapsed.count();
}

Samples per_second(auto work, double seconds = 0.2) {
    Samples rates{};
    for (double& rate : rates)
        rate = rate_of(work, seconds);
    return rates;
}

} // namespace nohca::bench
