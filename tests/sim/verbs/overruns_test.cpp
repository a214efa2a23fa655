// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// CQs that ignore overruns.
#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_USERS(IgnoredOverruns);

TEST_P(IgnoredOverruns, TheNewestEntriesAreLostAndNothingFails) {
    Cq& cq = a.create_cq({.entries = 3, .ignores_overruns = true});
    const Pair pair = connect(a, {.send = {8, 1}, .send_cq = &cq}, b, {});
    for (u32 round = 0; round < 3; ++round) {
        for (u64 id = 0; id < 6; ++id)
            pair.client.post(write(id));
        expect_completions(cq, run_of(0, 3));
        // A later one retires those that were lost.
        EXPECT_EQ(pair.client.run(write(9)).id, 9);
    }
    expect_events(cq, {});
    expect_events(pair.client, {});
    EXPECT_EQ(a.host().counter(Counter::cq_overruns), 9);
    EXPECT_SAYS(why(a), "lost a completion");
}

} // namespace
} // namespace nohca::sim
