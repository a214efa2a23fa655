// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Traffic, and what a program has to see of its device's end.
#include "endurance.hpp"

#include <sys/mman.h>

#include "traffic.hpp"

namespace checks {
namespace {

/// Each request has to complete, whatever becomes of the device.
bool completes_well(ibv_cq* cq) {
    ibv_wc wc{};
    // Long naps: a dead adapter takes seconds to notice, and waking is dear on the debug kernel.
    for (const u64 start = now(); ibv_poll_cq(cq, 1, &wc) == 0;) {
        EXPECT_LE(now() - start, patience);
        sleep_for(std::min((now() - start) / 4, 50 * millisecond));
    }
    if (wc.status != IBV_WC_WR_FLUSH_ERR)
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
    return wc.status == IBV_WC_SUCCESS;
}

/// The last write goes to `paged`, whose pages are taken away meanwhile.
bool moves_data(const Link& link, const Region& paged, u64 seed) {
    constexpr u32 depth = 16;
    fill(link.source.bytes(), seed);
    receive(link.to, link.target.sge(0, Link::size));
    for (u32 posted = 0; posted < depth - 1; ++posted)
        post(link.from, link.work(posted == 0 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, Link::size));
    post(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, Link::size), paged.remote()});
    EXPECT_OK(madvise(paged.bytes().data(), Link::size, MADV_DONTNEED));
    bool well = completes_well(link.received);
    for (u32 done = 0; done < depth; ++done)
        well &= completes_well(link.sent);
    EXPECT(!well || holds(link.target.bytes(), seed));
    return well;
}

void expect_fatal_event(const Rig& rig) {
    ibv_async_event event{};
    do {
        EXPECT(is_readable(rig.context->async_fd, patience));
        EXPECT_OK(ibv_get_async_event(rig.context, &event));
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

} // namespace

void endure(const Rig& rig, u64 pause, const std::function<void()>& running,
            const std::function<void()>& lost) {
    const Link link(rig);
    const Region paged(rig.pd, Link::size, all_rights | IBV_ACCESS_ON_DEMAND);
    EXPECT(moves_data(link, paged, 0));
    running();
    for (u64 seed = 1; moves_data(link, paged, seed); ++seed)
        sleep_for(pause);
    expect_fatal_event(rig);

    constexpr u64 untouched = ~u64{1};
    fill(link.target.bytes(), untouched);
    EXPECT_OK(madvise(paged.bytes().data(), Link::size, MADV_DONTNEED));
    fill(paged.bytes(), untouched);
    run(link.from, link.work(IBV_WR_RDMA_WRITE, 8), IBV_WC_WR_FLUSH_ERR);
    lost();
    EXPECT(holds(link.target.bytes(), untouched) && holds(paged.bytes(), untouched));
    expect_empty(link.sent);
}

} // namespace checks
