// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The simulated world: hosts on a network, under one clock and one seed. Includes all the rest.
#pragma once

#include "host.hpp"

namespace nohca::sim {

/// The hosts' wall clock less the world's own.
inline constexpr Time wall_clock_offset = 1'800'000'000 * second;

/// Time passes only in `step`, which the driver's sleeps call too. One world exists at a time.
class World : Pinned {
public:
    explicit World(u64 seed = 1);
    ~World();

    static World& current() { return *current_; }

    Host& add_host(const HostOptions& options = {});

    Time now() const { return now_; }
    /// For whoever runs an adapter by hand, in place of `step`.
    void set_now(Time now) { now_ = now; }
    Random& random() { return random_; }
    Network& network() { return network_; }

    /// Moves the clock to the next thing that happens, or to `limit`, and runs everything once.
    void step(Time limit = never);
    void run_for(Time duration);
    /// False if `done` is still false after `patience`.
    bool run_until(const std::function<bool()>& done, Time patience = 10 * second);

    /// From now on the clock keeps pace with the real one: for benchmarks, and for other threads.
    void use_real_time();

    /// After `count` more allocations by any driver or firmware, one fails.
    void fail_allocation_after(u64 count) { allocations_until_failure_ = count; }
    /// Whether that failure has come. If not, it no longer will.
    bool allocation_failed() { return !std::exchange(allocations_until_failure_, std::nullopt); }
    bool allocation_succeeds();
    size_t driver_allocations = 0;
    bool is_reclaiming = false; ///< so nothing may allocate
    /// The time that all adapters have spent, by Adapter::spend.
    Time work = 0;

private:
    Time next_deadline() const;

    static inline World* current_ = nullptr;

    Time now_ = second;
    std::optional<Time> real_time_offset_;
    std::optional<u64> allocations_until_failure_;
    Random random_;
    std::list<Host> hosts_;
    Network network_{now_, random_}; ///< goes first, since its ports say farewell to the adapters
};

} // namespace nohca::sim
