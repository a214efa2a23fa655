// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// When a poller yields, and when it naps.
#include <gtest/gtest.h>

#include "provider/courtesy.hpp"

namespace nohca::provider {
namespace {

using hw::Crowding;

struct Waiting : testing::Test {
    struct Outcome {
        u32 yields;
        u32 deferrals;
        u64 first_nap_at; ///< into the wait
        u32 longest_nap;
    };

    /// Polls in vain for `duration`, after a completion.
    Outcome wait(u64 duration, Crowding crowding, u64 poll_ns = 50) {
        constexpr Courtesy::Pace pace = Courtesy::beside_adapter;
        Outcome outcome{};
        courtesy.note_completion();
        for (const u64 start = now; now - start < duration; now += poll_ns) {
            if (!courtesy.note_empty_poll(pace))
                continue;
            const Courtesy::Step step = courtesy.look(now, pace, crowding);
            outcome.yields += step.way == Courtesy::Way::yield ? 1 : 0;
            outcome.deferrals += step.way == Courtesy::Way::defer ? 1 : 0;
            if (step.nap_ns != 0 && outcome.longest_nap == 0)
                outcome.first_nap_at = now - start;
            outcome.longest_nap = std::max(outcome.longest_nap, step.nap_ns);
            courtesy.note_return(now += step.nap_ns);
        }
        return outcome;
    }

    static constexpr u64 microsecond = 1000;
    static constexpr u64 millisecond = 1000 * microsecond;
    Courtesy courtesy;
    u64 now = 1000 * millisecond;
};

TEST_F(Waiting, WithCoresToSpareItOnlyYields) {
    const Outcome outcome = wait(50 * millisecond, Crowding::none);
    EXPECT_GT(outcome.yields, 1000U);
    EXPECT_EQ(outcome.deferrals + outcome.longest_nap, 0U);
    EXPECT_EQ(wait(100 * microsecond, Crowding::none).yields, 0U);
}

TEST_F(Waiting, OnACrowdedMachineItDefersAndThenNapsEverLonger) {
    const Outcome outcome = wait(50 * millisecond, Crowding::crowded);
    EXPECT_EQ(outcome.deferrals, 3U);
    EXPECT_NEAR(outcome.first_nap_at, 400 * microsecond, 10 * microsecond);
    EXPECT_EQ(outcome.longest_nap, millisecond);
    EXPECT_EQ(wait(100 * microsecond, Crowding::crowded).deferrals, 0U);
    EXPECT_LE(wait(800 * microsecond, Crowding::crowded).longest_nap, 100 * microsecond);
}

TEST_F(Waiting, BehindLongMessagesItNapsAtOnce) {
    const Outcome outcome = wait(millisecond, Crowding::bulk);
    EXPECT_LT(outcome.first_nap_at, 10 * microsecond);
    EXPECT_NE(outcome.longest_nap, 0U);
}

TEST_F(Waiting, AThreadWithOtherWorkKeepsItsCpu) {
    const Outcome outcome = wait(50 * millisecond, Crowding::bulk, 10 * microsecond);
    EXPECT_EQ(outcome.yields + outcome.deferrals + outcome.longest_nap, 0U);
}

} // namespace
} // namespace nohca::provider
