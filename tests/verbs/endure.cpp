// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Verified verbs traffic and disk I/O that go on until the device is lost, for
// tests/guest/outages.py.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <semaphore>
#include <thread>
#include <unistd.h>

#include "support/traffic.hpp"

namespace checks {
namespace {

constexpr u32 block = 128 * kib;
/// A disk starts with this many blocks that never change, and as many that do.
constexpr u32 blocks = 8;

int open_disk() {
    const int disk = open(argument("disk").c_str(), O_RDWR | O_DIRECT);
    EXPECT(disk >= 0);
    return disk;
}

bool store(int disk, const Memory& buffer, u32 index, u64 seed) {
    fill(buffer.bytes(), seed);
    return pwrite(disk, buffer.bytes().data(), block, off_t{index} * block) == block;
}

/// A read may fail, but one that succeeds has to be right.
bool load(int disk, const Memory& buffer, u32 index, u64 seed) {
    std::memset(buffer.bytes().data(), 0, block);
    if (pread(disk, buffer.bytes().data(), block, off_t{index} * block) != block)
        return false;
    EXPECT(holds(buffer.bytes(), seed));
    return true;
}

/// The disk may fail, or come back with the device.
void keep_disk_busy(const std::stop_token& stop, int disk, std::binary_semaphore& started) {
    const Memory buffer(block);
    for (u32 index = 0; index < blocks; ++index)
        EXPECT(load(disk, buffer, index, index));
    started.release();
    for (u64 seed = now(); !stop.stop_requested() &&
                           store(disk, buffer, blocks + seed % blocks, seed) &&
                           load(disk, buffer, blocks + seed % blocks, seed);)
        ++seed;
}

/// Each request has to complete, whatever becomes of the device.
bool completes_well(ibv_cq* cq) {
    ibv_wc wc{};
    for (Waiting waiting; ibv_poll_cq(cq, 1, &wc) == 0;)
        waiting.pause();
    EXPECT(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR);
    return wc.status == IBV_WC_SUCCESS;
}

bool moves_data(const Link& link, u64 seed) {
    constexpr u32 depth = 16;
    fill(link.source.bytes(), seed);
    receive(link.to, link.target.sge(0, Link::size));
    for (u32 posted = 0; posted < depth; ++posted)
        post(link.from, link.work(posted == 0 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, Link::size));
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

PROGRAM(prepare_disk) {
    const int disk = open_disk();
    const Memory buffer(block);
    for (u32 index = 0; index < blocks; ++index)
        EXPECT(store(disk, buffer, index, index));
}

/// Says "running" once all is under way, and "lost" once the device is. It then holds on to all
/// that it has until SIGUSR1, by when nothing may have written to its memory.
PROGRAM(endure) {
    sigset_t go_on{};
    sigaddset(&go_on, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go_on, nullptr);
    {
        const Link link(rig);
        std::binary_semaphore started(0);
        std::jthread io;
        if (!argument("disk", "").empty()) {
            io = std::jthread(keep_disk_busy, open_disk(), std::ref(started));
            started.acquire();
        }
        EXPECT(moves_data(link, 0));
        std::puts("running");
        for (u64 seed = 1; moves_data(link, seed); ++seed)
            sleep_for(number_argument("pause_us", 0) * microsecond);
        expect_fatal_event(rig);

        constexpr u64 untouched = ~u64{0};
        fill(link.target.bytes(), untouched - 1);
        run(link.from, link.work(IBV_WR_RDMA_WRITE, 8), IBV_WC_WR_FLUSH_ERR);
        std::puts("lost");
        int signal = 0;
        sigwait(&go_on, &signal);
        EXPECT(holds(link.target.bytes(), untouched - 1));
        expect_empty(link.sent);
    }
    // A device that is gone has no counters to look for leaks in.
    rig.pd.reset();
    rig.context.reset();
    std::_Exit(0);
}

} // namespace checks
