// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On-demand paging, while the address space changes under the traffic.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

#include "support/child.hpp"
#include "support/setup.hpp"
#include "support/traffic.hpp"

namespace checks {
namespace {

constexpr int paged_rights = all_rights | IBV_ACCESS_ON_DEMAND;
constexpr u32 size = 256 * kib;

void* start_of(const Memory& memory, size_t offset = 0) {
    return memory.bytes().data() + offset;
}

void map_anew(void* start, size_t length) {
    EXPECT(mmap(start, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == start);
}

/// `from` stays mapped, so that nothing else can come to lie there, but has new pages.
void move_pages(const Memory& from, const Memory& to) {
    const size_t length = from.bytes().size();
    EXPECT(mremap(start_of(from), length, length, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
                  start_of(to)) == start_of(to));
}

ibv_wc outcome_of(const Link& link, const Work& work) {
    post(link.from, work);
    ibv_wc wc{};
    for (Waiting waiting; ibv_poll_cq(link.sent, 1, &wc) == 0;)
        waiting.pause();
    return wc;
}

u64 kib_in(const char* file, const char* field) {
    const std::string text = read_file(file);
    return std::stoul(text.substr(text.find(field) + std::strlen(field)));
}

/// Calls `change` over and over in a thread, and `transfer` in this one, for `seconds`.
void at_once(const std::function<void(u32)>& change, const std::function<void(u32)>& transfer) {
    constexpr u32 fewest = 12;
    const u64 end = now() + number_argument("seconds", 1) * second;
    std::atomic<u32> changes = 0;
    const std::jthread changer([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); sleep_for(u64{changes} % 5 * 400 * microsecond))
            change(changes++);
    });
    for (u32 round = 1; round < fewest || changes < fewest || now() < end; ++round)
        transfer(round);
}

} // namespace

CHECK(paged_regions_serve_each_operation) {
    const Link link(rig);
    const Memory all(8 * size);
    const Owned named(ibv_reg_mr(rig.pd, start_of(all), all.bytes().size(), paged_rights));
    const Owned implicit(ibv_reg_mr(rig.pd, nullptr, SIZE_MAX, paged_rights));
    for (const ibv_mr* mr : {named.get(), implicit.get()}) {
        trying("length %#zx", mr->length);
        map_anew(start_of(all), all.bytes().size());
        const auto part = [&](u32 index) {
            return ibv_sge{all.address(index * size + 8), size - 8, mr->lkey};
        };
        const auto remote = [&](u32 index) { return Remote{part(index).addr, mr->rkey}; };
        const u64 faults = rig.counter("page_faults");
        fill(all.bytes(8, size - 8), mr->lkey);
        run(link.from, {IBV_WR_RDMA_WRITE, part(0), remote(1)});
        run(link.from, {IBV_WR_RDMA_READ, part(2), remote(1)});
        receive(link.to, part(3));
        run(link.from, {IBV_WR_SEND, part(2)});
        next(link.received);
        EXPECT(holds(all.bytes(3 * size + 8, size - 8), mr->lkey));
        run(link.from, {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                        .local = {part(4).addr, 8, mr->lkey},
                        .remote = remote(5),
                        .operand = 5});
        EXPECT_EQ(all.word(5 * size / 8 + 1), 5);
        EXPECT_GE(rig.counter("page_faults"), faults + 6);
    }
}

CHECK(paged_datagram_is_not_lost) {
    const Link link(rig, {.type = IBV_QPT_UD});
    const Region target(rig.pd, 4 * kib, paged_rights);
    fill(link.source.bytes(0, 1000), 1);
    receive(link.to, target.sge(0, 4 * kib));
    run(link.from, link.work(IBV_WR_SEND, 1000));
    next(link.received);
    EXPECT(holds(target.bytes(grh_size, 1000), 1));
}

CHECK(paged_region_of_64_gib_pins_nothing_and_costs_little) {
    constexpr u64 length = u64{64} << 30;
    const Link link(rig);
    const Memory memory(length, MAP_NORESERVE);
    const u64 pinned = pinned_kib();
    const u64 resident = kib_in("/proc/self/status", "VmRSS:");
    const Owned mr(ibv_reg_mr(rig.pd, start_of(memory), length, paged_rights));
    fill(link.source.bytes(0, 100), 1);
    for (const u64 offset : {u64{0}, length / 3, length - 100}) {
        run(link.from,
            {IBV_WR_RDMA_WRITE, link.source.sge(0, 100), {memory.address(offset), mr->rkey}});
        EXPECT(holds(memory.bytes(offset, 100), 1));
    }
    EXPECT_EQ(pinned_kib(), pinned);
    // Three huge pages at the most, and under `nohca run` the adapter's own.
    EXPECT_LE(kib_in("/proc/self/status", "VmRSS:"), resident + 12 * kib);
}

CHECK(paged_memory_that_is_gone_gives_an_error_until_it_is_back) {
    const Link link(rig);
    const Region region(rig.pd, size, paged_rights);
    const u32 page = getpagesize();
    void* middle = start_of(region, 16 * kib / page * page);
    const Work into{IBV_WR_RDMA_WRITE, link.source.sge(0, Link::size), region.remote()};
    const Work out_of{IBV_WR_RDMA_WRITE, region.sge(0, Link::size), link.target.remote()};
    fill(link.source.bytes(), 1);
    run(link.from, into);

    EXPECT_OK(mprotect(middle, page, PROT_READ));
    run(link.from, out_of);
    run(link.from, into, IBV_WC_REM_ACCESS_ERR);
    link.reconnect(rig.loopback);
    EXPECT_OK(munmap(middle, page));
    EXPECT_EQ(run(link.from, out_of, IBV_WC_LOC_PROT_ERR).vendor_err, 0x1f);
    map_anew(middle, page);
    link.reconnect(rig.loopback);
    run(link.from, into);
    EXPECT(holds(region.bytes(0, Link::size), 1));
}

CHECK(advice_brings_pages_in) {
    const Link link(rig);
    const Region region(rig.pd, Link::size, paged_rights);
    ibv_sge all = region.sge(0, Link::size);
    EXPECT_OK(ibv_advise_mr(rig.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                            &all, 1));
    const u64 faults = rig.counter("page_faults");
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, Link::size), region.remote()});
    EXPECT_EQ(rig.counter("page_faults"), faults);
    ++all.length;
    EXPECT_EQ(ibv_advise_mr(rig.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &all, 1), EFAULT);
}

/// A write that went to a page's former place would be missed here.
CHECK(bytes_stay_right_while_pages_move) {
    const Link link(rig);
    const Region source(rig.pd, size, paged_rights);
    const Region target(rig.pd, size, paged_rights);
    const Region copy(rig.pd, size, paged_rights);
    const bool compacts = number_argument("compact", 0) != 0;
    at_once(
        [&](u32 count) {
            const Region& region = *std::array{&source, &target, &copy}[count / 3 % 3];
            if (count % 3 == 0)
                Child([](Child&) {}).join();
            else if (count % 3 == 1)
                EXPECT_OK(madvise(start_of(region), size, MADV_PAGEOUT));
            else if (compacts)
                EXPECT_OK(write_file("/proc/sys/vm/compact_memory", "1"));
            else
                EXPECT_OK(mprotect(start_of(region), size,
                                   PROT_READ | PROT_WRITE | (count % 2 != 0 ? PROT_EXEC : 0)));
        },
        [&](u32 round) {
            trying("round %u", round);
            fill(source.bytes(), round);
            run(link.from, {IBV_WR_RDMA_WRITE, source.sge(0, size), target.remote()});
            run(link.from, {IBV_WR_RDMA_READ, copy.sge(0, size), target.remote()});
            EXPECT(holds(target.bytes(), round) && holds(copy.bytes(), round));
        });
}

CHECK(pages_that_are_taken_away_get_no_more_writes) {
    const Link link(rig);
    const Region source(rig.pd, size);
    const Region target(rig.pd, size, paged_rights);
    const Memory aside(size);
    const Work write{IBV_WR_RDMA_WRITE, source.sge(0, size), target.remote()};
    at_once(
        [&](u32 count) {
            if (count % 4 == 0) {
                move_pages(target, aside);
                const std::vector<u8> before(aside.bytes().begin(), aside.bytes().end());
                sleep_for(3 * millisecond);
                EXPECT(std::ranges::equal(aside.bytes(), before));
            } else if (count % 4 == 1) {
                EXPECT_OK(madvise(start_of(target), size, MADV_DONTNEED));
            } else if (count % 4 == 2) {
                EXPECT_OK(mprotect(start_of(target, size / 2), size / 2, PROT_NONE));
            } else {
                map_anew(start_of(target), size);
            }
        },
        [&](u32 round) {
            fill(source.bytes(), round);
            if (const ibv_wc_status status = outcome_of(link, write).status) {
                EXPECT_EQ(status, IBV_WC_REM_ACCESS_ERR);
                link.reconnect(rig.loopback);
            }
        });
    map_anew(start_of(target), size);
    fill(source.bytes(), 0);
    run(link.from, write);
    EXPECT(holds(target.bytes(), 0));
}

/// For a test that lowers RLIMIT_MEMLOCK, and looks at the statistics.
PROGRAM(hold_paged_region) {
    const Link link(rig);
    const Region region(rig.pd, 16 * mib, paged_rights);
    EXPECT_OK(madvise(start_of(region), 16 * mib, MADV_NOHUGEPAGE));
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, start_of(region), 16 * mib, all_rights), ENOMEM);
    ibv_sge second = region.sge(mib, 8 * kib);
    EXPECT_OK(ibv_advise_mr(rig.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                            &second, 1));
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, 64 * kib), region.remote()});
    EXPECT_OK(madvise(start_of(region), 12 * kib, MADV_DONTNEED));
    std::puts("holding");
    pause();
}

} // namespace checks
