// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sizing of rings, and the lengths of the provider's back-off.
#include "bench.hpp"
#include "provider/backoff.hpp"

namespace nohca::queues::test {

TEST(Sizing, GrantsAtLeastWhatWasAskedAndAgreesWithItself) {
    for (const auto type : {hw::QpType::rc, hw::QpType::ud}) {
        for (u32 sges = 0; sges <= hw::max_sges; ++sges) {
            for (u32 bytes = 0; bytes <= hw::max_inline; ++bytes) {
                const WorkLayout first = *size_send(limits, type, {5, sges, bytes});
                const WorkCapacity got = first.granted;
                ASSERT_TRUE(got.requests == 8 && got.sges >= sges && got.inline_bytes >= bytes);
                ASSERT_EQ(size_send(limits, type, got)->shape.stride, first.shape.stride);
            }
        }
    }
}

TEST(Sizing, ChecksLimitsAfterRounding) {
    hw::Limits odd = limits;
    odd.max_work_depth = 100;
    EXPECT_EQ(size_receive(odd, {64, 1})->shape.depth, 64U);
    EXPECT_EQ(error_of(size_receive(odd, {65, 1})), Errno::invalid);
}

TEST(Sizing, RefusesWhatExceedsALimit) {
    for (const WorkCapacity wanted : {WorkCapacity{hw::max_work_depth + 1, 1, 0},
                                      {~0U, 1, 0},
                                      {1, hw::max_sges + 1, 0},
                                      {1, 1U << 28, 0},
                                      {1, 1, hw::max_inline + 1}})
        EXPECT_EQ(error_of(size_qp(limits, hw::QpType::rc, wanted, {})), Errno::invalid);
    EXPECT_EQ(error_of(size_srq(limits, {1, hw::max_sges + 1})), Errno::invalid);
    EXPECT_EQ(error_of(size_srq(limits, {0, 1})), Errno::invalid);
}

TEST(Sizing, MissingSideTakesNoMemory) {
    EXPECT_EQ(size_qp(limits, hw::QpType::rc, {0, 1}, {0, 1})->bytes(), 0U);
}

TEST(Sizing, CqKeepsItsSpareSlotOutOfItsCapacity) {
    EXPECT_EQ(cq_capacity(*size_cq(limits, 1, 64)), 1U);
    EXPECT_EQ(cq_capacity(*size_cq(limits, 16, 128)), 31U);
    for (const u32 entries : {0U, hw::max_completion_depth, ~0U})
        EXPECT_EQ(error_of(size_cq(limits, entries, 64)), Errno::invalid);
    EXPECT_EQ(error_of(size_cq(limits, 1, 32)), Errno::invalid);
}

TEST(Backoff, FixedSleepsOnlyAfterAnEmptyPoll) {
    using enum provider::BackoffKind;
    provider::Backoff backoff(5000);
    EXPECT_EQ(backoff.after_poll<fixed>(false), 5000U);
    EXPECT_EQ(backoff.after_poll<fixed>(true), 0U);
    EXPECT_EQ(backoff.after_poll<off>(false), 0U);
}

TEST(Backoff, AdaptiveSpinsThenDoublesAndStartsOver) {
    using enum provider::BackoffKind;
    provider::Backoff backoff(5000);
    for (int round = 0; round < 2; ++round) {
        for (u32 poll = 0; poll < provider::Backoff::polls_before_sleep; ++poll)
            ASSERT_EQ(backoff.after_poll<adaptive>(false), 0U);
        for (const u32 sleep : {1000, 2000, 4000, 5000, 5000})
            EXPECT_EQ(backoff.after_poll<adaptive>(false), sleep);
        EXPECT_EQ(backoff.after_poll<adaptive>(true), 0U);
    }
}

} // namespace nohca::queues::test
