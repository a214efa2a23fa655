// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The latencies that `make bench` needs and perftest does not measure.
#include <algorithm>
#include <cstdio>

#include "support/peer.hpp"
#include "support/traffic.hpp"

using namespace checks;

namespace {

u64 cycle_count() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now();
#endif
}

/// In microseconds. It counts cycles, as perftest does: the guest's clock may cost a system call.
void print_percentile(const char* name, u32 percent, u32 count, const auto& step,
                      const auto& between) {
    std::vector<u64> cycles(count);
    const u64 started = now();
    const u64 first_cycle = cycle_count();
    for (u64& taken : cycles) {
        between();
        const u64 before = cycle_count();
        step();
        taken = cycle_count() - before;
    }
    const double cycle = 1.0 * (now() - started) / (cycle_count() - first_cycle) / microsecond;
    std::ranges::sort(cycles);
    std::printf("%s %f\n", name, cycle * cycles[count * percent / 100]);
}

} // namespace

/// The cheapest mailbox command: a register write, and an interrupt that wakes the caller.
PROGRAM(measure_bare_interrupt) {
    print_percentile("microseconds", 50, 3000, [&] { rig.counter("wakeups"); }, [] {});
}

/// A 64-byte read from the other guest, alone and beside another QP's 1 MiB writes.
PROGRAM(measure_read_beside_stream) {
    const std::string server = argument("server", "");
    const Peer peer(server);
    const Region region(rig.pd, 2 * mib);
    const Remote remote = peer.trade(region.remote());
    const ibv_gid own = peer.own_gid();
    const Path path{Rig::route(rig.index_of(own), peer.trade(own)), IBV_MTU_4096};
    const Cq reads = rig.cq();
    const Cq writes = rig.cq();
    const Qp reader = rig.qp(reads, reads);
    const Qp writer = rig.qp(writes, writes);
    for (ibv_qp* qp : {reader.get(), writer.get()})
        connect(qp, peer.trade(qp->qp_num), path);
    peer.meet();

    ibv_wc wc{};
    const auto completed = [&](ibv_cq* cq) {
        const bool found = ibv_poll_cq(cq, 1, &wc) == 1;
        EXPECT(!found || wc.status == IBV_WC_SUCCESS);
        return found;
    };
    const auto read = [&] {
        post(reader, {IBV_WR_RDMA_READ, region.sge(mib, 64), {remote.address + mib, remote.key}});
        while (!completed(reads)) {
        }
    };
    const auto write = [&] { post(writer, {IBV_WR_RDMA_WRITE, region.sge(0, mib), remote}); };
    if (!server.empty()) {
        print_percentile("idle", 50, 20'000, read, [] {});
        for (u32 posted = 0; posted < 16; ++posted)
            write();
        u64 written = 0;
        const u64 started = now();
        print_percentile("loaded", 99, 20'000, read, [&] {
            for (; completed(writes); written += mib)
                write();
        });
        std::printf("stream %f\n", 8.0 * written / (now() - started));
    }
    peer.meet();
}
