// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Regions and windows: what their keys reach, and when they stop reaching it.
#include <sys/mman.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

/// Whether the peer may write there. After a refusal the link is connected anew.
bool can_write(const Rig& rig, const Link& link, Remote remote, u32 length = 8) {
    post(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, length), remote});
    ibv_wc wc{};
    for (Waiting waiting; ibv_poll_cq(link.sent, 1, &wc) == 0;)
        waiting.pause();
    if (wc.status == IBV_WC_SUCCESS)
        return true;
    EXPECT_EQ(wc.status, IBV_WC_REM_ACCESS_ERR);
    link.reconnect(rig.loopback);
    return false;
}

ibv_mw_bind_info middle_of(const Region& region, unsigned access = IBV_ACCESS_REMOTE_WRITE) {
    return {region.mr, region.address(1000), 100, access};
}

} // namespace

CHECK(unaligned_region_ends_where_it_says) {
    const Link link(rig);
    const Owned mr(ibv_reg_mr(rig.pd, &link.target.bytes()[4093], 8195, all_rights));
    fill(link.source.bytes(), 1);
    EXPECT(!can_write(rig, link, {link.target.address(4092), mr->rkey}, 1));
    EXPECT(!can_write(rig, link, {link.target.address(4093), mr->rkey}, 8196));
    EXPECT(can_write(rig, link, {link.target.address(4093), mr->rkey}, 8195));
    EXPECT(holds(link.target.bytes(4093, 8195), 1));
    EXPECT(link.target.bytes()[4092] == 0 && link.target.bytes()[4093 + 8195] == 0);
}

CHECK(region_answers_to_its_own_iova) {
    const Link link(rig);
    for (const u64 iova : {u64{100}, u64{0x7700'0000'0001'0064}}) {
        trying("iova %#lx", iova);
        const Owned mr(
            ibv_reg_mr_iova(rig.pd, &link.target.bytes()[100], 20'000, iova, all_rights));
        fill(link.source.bytes(0, 9000), iova);
        EXPECT(!can_write(rig, link, {link.target.address(100), mr->rkey}));
        EXPECT(can_write(rig, link, {iova + 5000, mr->rkey}, 9000));
        EXPECT(holds(link.target.bytes(5100, 9000), iova));
        run(link.from,
            {IBV_WR_RDMA_WRITE, {iova + 5000, 9000, mr->lkey}, link.source.remote(10'000)});
        EXPECT(holds(link.source.bytes(10'000, 9000), iova));
    }
}

KERNEL_CHECK(region_lies_in_huge_pages) {
    constexpr u32 length = 5 * mib;
    const Link link(rig);
    const Region small(rig.pd, length);
    const Memory huge(8 * mib, MAP_HUGETLB);
    // The second iova shares only its low 16 bits with the address, so it forces small pages.
    for (const u64 iova : {huge.address(mib + 3), u64{0x5'0003}}) {
        trying("iova %#lx", iova);
        const Owned mr(ibv_reg_mr_iova(rig.pd, &huge.bytes()[mib + 3], length, iova, all_rights));
        fill(small.bytes(), iova);
        run(link.from, {IBV_WR_RDMA_WRITE, small.sge(0, length), {iova, mr->rkey}});
        EXPECT(holds(huge.bytes(mib + 3, length), iova));
    }
}

CHECK(rereg_moves_a_region) {
    const Link link(rig);
    const Region region(rig.pd, 4 * kib);
    const Memory elsewhere(64 * kib);
    fill(link.source.bytes(), 1);
    EXPECT_OK(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr,
                           elsewhere.bytes().data(), 64 * kib, 0));
    EXPECT(!can_write(rig, link, region.remote()));
    EXPECT(can_write(rig, link, {elsewhere.address(), region.mr->rkey}, 64 * kib));
    EXPECT(holds(elsewhere.bytes(), 1));
}

CHECK(rereg_changes_access) {
    const Link link(rig);
    const Region region(rig.pd, 4 * kib, IBV_ACCESS_REMOTE_READ);
    fill(link.source.bytes(0, 8), 1);
    EXPECT(!can_write(rig, link, region.remote()));
    EXPECT_OK(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, all_rights));
    EXPECT(can_write(rig, link, region.remote()));
    // Pages that were pinned only for reading may have been the kernel's shared page of zeroes.
    EXPECT(holds(region.bytes(0, 8), 1));
    EXPECT_OK(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                           IBV_ACCESS_LOCAL_WRITE));
    EXPECT(!can_write(rig, link, region.remote()));
}

CHECK(rereg_changes_the_pd) {
    const Link link(rig);
    const Owned other(ibv_alloc_pd(rig.context));
    const Region region(other, 4 * kib);
    EXPECT(!can_write(rig, link, region.remote()));
    EXPECT_OK(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_PD, rig.pd, nullptr, 0, 0));
    EXPECT(can_write(rig, link, region.remote()));
}

CHECK(refused_rereg_leaves_the_region) {
    const Link link(rig);
    EXPECT_EQ(ibv_rereg_mr(link.target.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                           IBV_ACCESS_REMOTE_WRITE),
              IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(errno, EINVAL);
    EXPECT_EQ(ibv_rereg_mr(link.target.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr,
                           reinterpret_cast<void*>(4096), 4096, 0),
              IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(errno, EFAULT);
    EXPECT(can_write(rig, link, link.target.remote()));
}

CHECK(type_1_window_narrows_a_region_until_it_is_rebound) {
    const Link link(rig);
    const Region region(rig.pd, 4 * kib, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    const Owned window(ibv_alloc_mw(rig.pd, IBV_MW_TYPE_1));
    fill(link.source.bytes(0, 100), 1);
    EXPECT(!can_write(rig, link, {region.address(1000), window->rkey}));

    const u32 first = bind_window(link.to, window, middle_of(region));
    EXPECT(can_write(rig, link, {region.address(1000), first}, 100));
    EXPECT(holds(region.bytes(1000, 100), 1));
    EXPECT(!can_write(rig, link, {region.address(999), first}));
    EXPECT(!can_write(rig, link, {region.address(1000), first}, 101));
    EXPECT_EQ(ibv_dereg_mr(region.mr), EBUSY);

    const u32 second = bind_window(link.to, window, middle_of(region));
    EXPECT(!can_write(rig, link, {region.address(1000), first}));
    EXPECT(can_write(rig, link, {region.address(1000), second}));
    const u32 read_only = bind_window(link.to, window, middle_of(region, IBV_ACCESS_REMOTE_READ));
    EXPECT(!can_write(rig, link, {region.address(1000), read_only}));
    const u32 unbound = bind_window(link.to, window, {region.mr, 0, 0, IBV_ACCESS_REMOTE_WRITE});
    EXPECT(!can_write(rig, link, {region.address(1000), unbound}));
}

CHECK(type_2_window_serves_one_qp_until_it_is_invalidated) {
    const Link link(rig);
    const Link other(rig);
    const Owned window(ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
    Remote remote{link.target.address(1000), bind_window(link.to, window, middle_of(link.target))};
    EXPECT(!can_write(rig, other, remote));
    EXPECT(can_write(rig, link, remote));
    EXPECT_EQ(run(link.to, {.opcode = IBV_WR_LOCAL_INV, .remote = remote}).opcode,
              IBV_WC_LOCAL_INV);
    EXPECT(!can_write(rig, link, remote));

    remote = {0,
              bind_window(link.to, window,
                          middle_of(link.target, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED))};
    fill(link.source.bytes(0, 100), 1);
    EXPECT(can_write(rig, link, remote, 100));
    EXPECT(holds(link.target.bytes(1000, 100), 1));
    receive(link.to, {});
    run(link.from, {.opcode = IBV_WR_SEND_WITH_INV, .remote = remote});
    EXPECT_EQ(next(link.received).invalidated_rkey, remote.key);
    EXPECT(!can_write(rig, link, remote));
}

CHECK(bad_bind_completes_with_a_bind_error) {
    const Link link(rig);
    const Region unbindable(rig.pd, 4 * kib, IBV_ACCESS_LOCAL_WRITE);
    const Region read_only(rig.pd, 4 * kib, IBV_ACCESS_MW_BIND);
    const Region short_region(rig.pd, 1099);
    for (const auto type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
        const Owned window(ibv_alloc_mw(rig.pd, type));
        for (const Region* region : {&unbindable, &read_only, &short_region}) {
            bind_window(link.to, window, middle_of(*region), IBV_WC_MW_BIND_ERR);
            link.reconnect(rig.loopback);
        }
    }
}

/// Closing a context destroys its objects in the kernel's order, not the program's.
CHECK(context_closes_with_windows_bound_and_work_posted) {
    Rig doomed;
    static const Link* const link = new Link(doomed);
    for (const auto type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2})
        bind_window(link->to, ibv_alloc_mw(doomed.pd, type), middle_of(link->target));
    post(link->from, link->work(IBV_WR_SEND, 8));
    EXPECT(doomed.pd.release());
}

/// As on mlx5 and rxe, ib_core decides: it counts the page that an unaligned address lies in.
CHECK(region_of_length_0_works_unless_it_is_on_a_page_boundary) {
    const Link link(rig);
    const Memory memory(1);
    EXPECT_REFUSED(ibv_reg_mr(rig.pd, memory.bytes().data(), 0, all_rights), EINVAL);
    const Owned empty(ibv_reg_mr(rig.pd, memory.bytes().data() + 16, 0, all_rights));
    const Remote start{memory.address(16), empty->rkey};
    run(link.from, {IBV_WR_RDMA_WRITE, {start.address, 0, empty->lkey}, start});
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, 1), start}, IBV_WC_REM_ACCESS_ERR);
}

/// Behind an IOMMU, each small page is a DMA mapping of its own.
PROGRAM(regions_work_until_one_is_refused) {
    const Link link(rig);
    const Memory memory(400 * mib);
    EXPECT_OK(madvise(memory.bytes().data(), memory.bytes().size(), MADV_NOHUGEPAGE));
    std::vector<Owned<ibv_mr>> regions;
    size_t offset = 0;
    for (const size_t length : {size_t{mib}, size_t{4 * kib}}) {
        while (ibv_mr* mr =
                   ibv_reg_mr(rig.pd, memory.bytes().data() + offset, length, all_rights)) {
            regions.emplace_back(mr);
            offset += length;
            run(link.from, {IBV_WR_RDMA_WRITE,
                            {memory.address(offset - 8), 8, mr->lkey},
                            link.target.remote()});
            EXPECT_LE(offset + mib, memory.bytes().size());
        }
        EXPECT_EQ(errno, ENOMEM);
    }
}
