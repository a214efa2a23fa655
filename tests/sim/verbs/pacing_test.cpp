// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Rate limits of send queues.
#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

struct Pacing : Verbs {
    static void limit(Qp& qp, u32 kbit_per_second) {
        qp.modify({.rate_limit = kbit_per_second}, QpField::rate_limit);
    }

    /// Of payload, over enough requests that a late last turn hardly counts.
    double kbit_per_second(Qp& qp, const Send& request) {
        constexpr u32 count = 120;
        const Time start = world.now();
        for (u32 posted = 0; posted < count; ++posted)
            qp.post(request);
        for (u32 done = 0; done < count; ++done)
            EXPECT_TRUE(qp.send_cq().wait().ok());
        return count * request.sges[0].length * 8e6 / static_cast<double>(world.now() - start);
    }

    /// What the headers leave of the rate, at the links' MTU.
    static constexpr double payload_share = 1024.0 / (1024 + 58);
};
NOHCA_VARIANTS(Pacing, NOHCA_USERS, NOHCA_KERNEL);

TEST_P(Pacing, EachTypeOfQpKeepsToItsRate) {
    for (const u32 rate : {1'000U, 100'000U}) {
        for (const QpType type : {QpType::rc, QpType::uc, QpType::ud}) {
            SCOPED_TRACE(text("type %u at %u", raw(type), rate));
            Send request = type == QpType::ud ? send(1, 1024) : write(1, 4096);
            Qp& qp = type == QpType::ud ? datagram_qp(a) : connect(a, b, {}, {.type = type}).client;
            if (type == QpType::ud)
                request.to = datagram_qp(b).address();
            limit(qp, rate);
            EXPECT_NEAR(kbit_per_second(qp, request) / rate, payload_share, 0.06);
        }
    }
}

TEST_P(Pacing, OthersAreNotHeldUpAndTheLimitCanBeLifted) {
    const Pair slow = connect(a, b, {.timeout = 8, .retry_count = 1});
    limit(slow.client, 8);
    EXPECT_EQ(slow.client.query().rate_limit, 8);
    slow.client.post(write(1, region_size));
    EXPECT_GT(kbit_per_second(connect(a, b).client, write(2, 4096)), 1e6);
    world.run_for(3 * second);
    expect_completions(slow.client.send_cq(), {});
    limit(slow.client, 0);
    expect_one(slow.client.send_cq(), {1});
    EXPECT_REFUSED(EINVAL, limit(slow.client, hw::max_rate_limit + 1));
}

} // namespace
} // namespace nohca::sim
