// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The simulator's clock and main loop.
#include "world.hpp"

#include <chrono>

namespace nohca::sim {
namespace {

Time real_time() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace

World::World(u64 seed) : random_(seed) {
    if (std::exchange(current_, this))
        complain("two worlds exist at once");
}

World::~World() {
    allocations_until_failure_.reset();
    network_.filter = nullptr;
    for (Host& host : hosts_)
        host.stop();
    if (driver_allocations != 0)
        complain("the driver leaked " + std::to_string(driver_allocations) + " allocations");
    current_ = nullptr;
}

Host& World::add_host(const HostOptions& options) {
    Host& host = hosts_.emplace_back(*this, static_cast<u32>(hosts_.size() + 1), options);
    if (options.start)
        host.start();
    return host;
}

Time World::next_deadline() const {
    Time earliest = never;
    for (const Host& host : hosts_) {
        earliest = std::min(earliest, host.next_deadline());
        if (earliest <= now_)
            return earliest;
    }
    return std::min(earliest, network_.next_deadline());
}

void World::step(Time limit) {
    if (real_time_offset_)
        now_ = real_time() + *real_time_offset_;
    else // Work takes a little time, and never quite the same.
        now_ = std::max(now_ + random_.between(100, 900),
                        std::min({next_deadline(), limit, now_ + second}));
    for (Host& host : hosts_)
        host.run();
    network_.run();
}

void World::run_for(Time duration) {
    run_until([] { return false; }, duration);
}

bool World::run_until(const std::function<bool()>& done, Time patience) {
    for (const Time limit = now_ + patience; !done(); step(limit)) {
        if (now_ >= limit)
            return false;
    }
    return true;
}

void World::use_real_time() {
    real_time_offset_ = now_ - real_time();
}

bool World::allocation_succeeds() {
    if (is_reclaiming)
        complain("an invalidation allocates memory");
    if (!allocations_until_failure_ || (*allocations_until_failure_)-- != 0)
        return true;
    allocations_until_failure_.reset();
    return false;
}

} // namespace nohca::sim
