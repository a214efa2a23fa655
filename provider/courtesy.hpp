// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// When a thread that polls in vain lets others have its CPU.
#pragma once

#include <algorithm>
#include <utility>

#include <nohca/hw/completion.hpp>

namespace nohca::provider {

/// Yielding costs little where no other thread waits, but in a guest it frees no core of the host.
/// What does free one delays the next completion, and so takes the adapter's advice.
///
/// Each thread has one for all its CQs, since an idle CQ must not hold up a busy one.
class Courtesy {
public:
    struct Pace {
        u32 polls_between_looks; ///< a power of two
        u32 patience_ns;         ///< a wait that is shorter is not disturbed
    };
    /// Where each poll runs the firmware, and a peer that runs answers within a microsecond.
    static constexpr Pace within_process{8, 2'000};
    /// Several round trips by way of an adapter that has to be woken.
    static constexpr Pace beside_adapter{64, 120'000};

    enum class Way : u8 {
        none,
        yield,
        defer, ///< read the doorbell page, which stops the CPU until the adapter has run
        nap,
    };

    struct Step {
        Way way;
        u32 nap_ns;
    };

    void note_completion() { empty_polls_ = 0; }

    /// True when `look` is due.
    bool note_empty_poll(Pace pace) {
        return (++empty_polls_ & (pace.polls_between_looks - 1)) == 0;
    }

    Step look(u64 now_ns, Pace pace, hw::Crowding crowding) {
        const u64 since_look = now_ns - std::exchange(looked_at_, now_ns);
        if (empty_polls_ == pace.polls_between_looks)
            waiting_since_ = now_ns;
        const u64 waited = now_ns - waiting_since_;
        // A thread that takes longer between polls has other work.
        if (waited == 0 || since_look > pace.polls_between_looks * slowest_poll)
            return {};
        if (crowding == hw::Crowding::bulk)
            return {Way::nap, bulk_nap};
        if (waited < pace.patience_ns)
            return {};
        if (crowding == hw::Crowding::none)
            return {Way::yield};
        if (waited >= nap_after)
            return {Way::nap, static_cast<u32>(std::min(waited / 8, longest_nap))};
        if (now_ns - deferred_at_ < pace.patience_ns)
            return {Way::yield};
        deferred_at_ = now_ns;
        return {Way::defer};
    }

    /// The time that a step took is not the thread's own work.
    void note_return(u64 now_ns) { looked_at_ = now_ns; }

private:
    static constexpr u64 slowest_poll = 4'000;
    /// Longer than the shortest nap, or two threads that answer each other would nap in turn.
    static constexpr u64 nap_after = 400'000;
    static constexpr u64 longest_nap = 1'000'000;
    static constexpr u32 bulk_nap = 200'000;

    u32 empty_polls_ = 0;
    u64 waiting_since_ = 0;
    u64 looked_at_ = 0;
    u64 deferred_at_ = 0;
};

} // namespace nohca::provider
