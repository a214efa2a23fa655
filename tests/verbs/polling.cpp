// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Both ways of polling, every variant of CQ, timestamps, and nohcadv.h.
#include <ctime>
#include <sys/resource.h>

#include <infiniband/nohcadv.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

Cq direct_cq(const Rig& rig, const nohcadv_cq_attr& dv, u32 entries = 256, u32 flags = 0) {
    ibv_cq_init_attr_ex attr{.cqe = entries,
                             .wc_flags = IBV_WC_STANDARD_FLAGS,
                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                             .flags = flags};
    return Cq(ibv_cq_ex_to_cq(nohcadv_create_cq(rig.context, &attr, &dv)));
}

/// Causes the same completion twice, and takes it each way.
template <class Cause>
ibv_wc both_ways(ibv_cq* cq, Cause cause, ibv_wc_status status = IBV_WC_SUCCESS) {
    cause();
    const ibv_wc plain = next(cq, status);
    cause();
    const ibv_wc lazy = next_lazily(cq);
    EXPECT_EQ(lazy.wr_id, plain.wr_id);
    EXPECT_EQ(lazy.status, plain.status);
    EXPECT_EQ(lazy.opcode, plain.opcode);
    EXPECT_EQ(lazy.vendor_err, plain.vendor_err);
    EXPECT_EQ(lazy.byte_len, plain.byte_len);
    EXPECT_EQ(lazy.imm_data, plain.imm_data);
    EXPECT_EQ(lazy.qp_num, plain.qp_num);
    EXPECT_EQ(lazy.src_qp, plain.src_qp);
    EXPECT_EQ(lazy.wc_flags, plain.wc_flags);
    EXPECT_EQ(lazy.slid, plain.slid);
    EXPECT_EQ(lazy.sl, plain.sl);
    EXPECT_EQ(lazy.dlid_path_bits, plain.dlid_path_bits);
    return plain;
}

ibv_wc received_both_ways(const Link& link, const Work& work) {
    const ibv_wc wc = both_ways(link.received, [&] {
        receive(link.to, link.target.sge(0, 1000), 0x1122'3344'5566'7788);
        run(link.from, work);
    });
    EXPECT_EQ(wc.wr_id, 0x1122'3344'5566'7788);
    EXPECT_EQ(wc.qp_num, link.to->qp_num);
    return wc;
}

/// Sleeps are voluntary switches; being preempted is not one.
long sleeps_in_empty_polls(ibv_cq* cq, u32 polls) {
    rusage before{};
    rusage after{};
    ibv_wc wc{};
    getrusage(RUSAGE_THREAD, &before);
    for (u32 i = 0; i < polls; ++i)
        EXPECT_EQ(ibv_poll_cq(cq, 1, &wc), 0);
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
}

u64 adapter_clock(const Rig& rig) {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    EXPECT_OK(ibv_query_rt_values_ex(rig.context, &values));
    return values.raw_clock.tv_sec * second + values.raw_clock.tv_nsec;
}

u64 wall_clock() {
    timespec time{};
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * second + time.tv_nsec;
}

long free_huge_pages() {
    return std::stol(read_file("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"));
}

} // namespace

CHECK(both_ways_of_polling_agree_on_send_completions) {
    const Link link(rig, {}, direct_cq(rig, {}));
    const auto completion_of = [&](ibv_wr_opcode opcode, u32 length) {
        return both_ways(link.sent, [&] { post(link.from, link.work(opcode, length, 3)); });
    };
    EXPECT_EQ(completion_of(IBV_WR_RDMA_WRITE, 100).opcode, IBV_WC_RDMA_WRITE);
    EXPECT_EQ(completion_of(IBV_WR_ATOMIC_CMP_AND_SWP, 8).opcode, IBV_WC_COMP_SWAP);
    EXPECT_EQ(completion_of(IBV_WR_ATOMIC_FETCH_AND_ADD, 8).byte_len, 8);
    EXPECT_EQ(completion_of(IBV_WR_RDMA_READ, 5000).byte_len, 5000);

    const auto bad_key = [&] {
        link.reconnect(rig.loopback);
        post(link.from, {.local = {link.source.address(), 8, 0}, .id = 4});
    };
    EXPECT(both_ways(link.sent, bad_key, IBV_WC_LOC_PROT_ERR).vendor_err != 0);
}

CHECK(both_ways_of_polling_agree_on_receives) {
    const Link link(rig, {}, {}, direct_cq(rig, {}));
    ibv_wc wc = received_both_ways(link, link.work(IBV_WR_SEND, 77));
    EXPECT(wc.opcode == IBV_WC_RECV && wc.byte_len == 77 && wc.wc_flags == 0);
    for (const auto opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM}) {
        Work work = link.work(opcode, 99);
        work.immediate = 0x0102'0304;
        wc = received_both_ways(link, work);
        EXPECT_EQ(wc.opcode,
                  opcode == IBV_WR_SEND_WITH_IMM ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
        EXPECT(wc.byte_len == 99 && wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == 0x0102'0304);
    }

    const Owned window(ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
    const u32 unbound = window->rkey;
    wc = both_ways(link.received, [&] {
        window->rkey = unbound;
        const u32 key =
            bind_window(link.to, window, {link.target.mr, link.target.address(), 8, remote_rights});
        receive(link.to, {});
        run(link.from, {.opcode = IBV_WR_SEND_WITH_INV, .remote = {0, key}});
    });
    EXPECT(wc.wc_flags == IBV_WC_WITH_INV && wc.invalidated_rkey == window->rkey);
}

CHECK(both_ways_of_polling_agree_on_datagrams) {
    rig.loopback.address.sl = 5;
    const Link link(rig, {.type = IBV_QPT_UD}, {}, direct_cq(rig, {}));
    const ibv_wc wc = received_both_ways(link, link.work(IBV_WR_SEND_WITH_IMM, 10));
    EXPECT_EQ(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
    EXPECT_EQ(wc.byte_len, grh_size + 10);
    EXPECT_EQ(wc.sl, 2); // IPv4, as UCX expects it
    EXPECT_EQ(wc.src_qp, link.from->qp_num);
}

CHECK(every_cq_variant_keeps_order_across_its_wrap) {
    for (const u32 flags : {0U, u32{IBV_CREATE_CQ_ATTR_SINGLE_THREADED}}) {
        for (const u32 entry_size : {64, 128}) {
            for (const u32 backoff :
                 {NOHCADV_BACKOFF_OFF, NOHCADV_BACKOFF_FIXED, NOHCADV_BACKOFF_ADAPTIVE}) {
                trying("flags %u, %u bytes, back-off %u", flags, entry_size, backoff);
                const Link link(
                    rig, {}, {},
                    direct_cq(rig, {.entry_size = entry_size, .backoff = backoff}, 7, flags));
                ibv_cq_ex* lazy = extended(link.received);
                ibv_poll_cq_attr attr{};
                for (u64 first = 0; first < 20; first += 5) {
                    for (u64 id = first; id < first + 5; ++id)
                        link.deliver(id);
                    EXPECT_EQ(next(link.received).wr_id, first);
                    for (u64 id = first + 1; id < first + 5; ++id) {
                        EXPECT_OK(id == first + 1 ? ibv_start_poll(lazy, &attr)
                                                  : ibv_next_poll(lazy));
                        EXPECT_EQ(lazy->wr_id, id);
                    }
                    EXPECT_EQ(ibv_next_poll(lazy), ENOENT);
                    ibv_end_poll(lazy);
                    EXPECT_EQ(ibv_start_poll(lazy, &attr), ENOENT);
                }
            }
        }
    }
}

CHECK(timestamps_lie_between_post_and_poll) {
    // The driver's estimate of the offset between the clocks is as good as one command is quick.
    constexpr u64 tolerance = 200 * millisecond;
    ibv_device_attr_ex device{};
    EXPECT_OK(ibv_query_device_ex(rig.context, nullptr, &device));
    EXPECT_EQ(device.hca_core_clock, second / 1000);
    EXPECT(device.completion_timestamp_mask == ~u64{0});

    const Link link(rig, {}, {},
                    rig.cq_ex({.cqe = 8,
                               .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                           IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK}));
    ibv_cq_ex* lazy = extended(link.received);
    const u64 raw_before = adapter_clock(rig);
    const u64 wall_before = wall_clock();
    link.deliver(0);
    const u64 raw_after = adapter_clock(rig);
    const u64 wall_after = wall_clock();
    sleep_for(2 * tolerance);

    ibv_poll_cq_attr attr{};
    EXPECT_OK(ibv_start_poll(lazy, &attr));
    EXPECT_GE(ibv_wc_read_completion_ts(lazy), raw_before);
    EXPECT_LE(ibv_wc_read_completion_ts(lazy), raw_after);
    EXPECT_GE(ibv_wc_read_completion_wallclock_ns(lazy), wall_before - tolerance);
    EXPECT_LE(ibv_wc_read_completion_wallclock_ns(lazy), wall_after + tolerance);
    ibv_end_poll(lazy);
}

/// Such a payload reaches its buffer only when the entry is polled, which tells the two ways apart.
CHECK(payload_of_half_an_entry_comes_inside_it) {
    for (const u32 entry_size : {64, 128}) {
        const nohcadv_cq_attr dv{.flags = NOHCADV_CQ_PAYLOAD_IN_ENTRY, .entry_size = entry_size};
        for (const bool shared : {false, true}) {
            const Owned srq = rig.srq(4);
            const Link link(rig, {.srq = shared ? srq.get() : nullptr}, {}, direct_cq(rig, dv));
            for (const u32 length : {4U, entry_size / 2, entry_size / 2 + 1}) {
                trying("%u bytes in an entry of %u, SRQ %d", length, entry_size, shared);
                fill(link.source.bytes(0, length), length);
                fill(link.target.bytes(length, 64), 0);
                link.deliver(0, length);
                EXPECT_EQ(holds(link.target.bytes(0, length), length), length > entry_size / 2);
                EXPECT_EQ((shared ? next_lazily(link.received) : next(link.received)).byte_len,
                          length);
                EXPECT(holds(link.target.bytes(0, length), length));
                EXPECT(holds(link.target.bytes(length, 64), 0));
            }
        }
    }
}

CHECK(reads_and_atomics_come_inside_the_entry) {
    const Link link(rig, {}, direct_cq(rig, {.flags = NOHCADV_CQ_PAYLOAD_IN_ENTRY}));
    nohcadv_cq_ring ring{};
    EXPECT_OK(nohcadv_take_cq(link.sent, &ring));
    for (const auto& [opcode, length] :
         {std::pair{IBV_WR_RDMA_READ, 32U}, {IBV_WR_ATOMIC_FETCH_AND_ADD, 8U}}) {
        fill(link.target.bytes(0, length), length);
        post(link.from, link.work(opcode, length));
        for (Waiting waiting; !nohcadv_cq_peek(&ring);)
            waiting.pause();
        EXPECT_EQ(nohcadv_cq_peek(&ring)->flags, NOHCADV_CQE_PAYLOAD);
        u64 id = 0;
        EXPECT_OK(nohcadv_retire(link.sent, ring.consumer, &id));
        nohcadv_cq_pop(&ring);
        EXPECT(holds(link.source.bytes(0, length), length));
    }
}

CHECK(program_reads_a_ring_that_it_took_over) {
    Link link(rig, {}, {}, direct_cq(rig, {.entry_size = 128}, 7));
    link.deliver(0);
    next(link.received);
    nohcadv_cq_ring ring{};
    EXPECT_OK(nohcadv_take_cq(link.received, &ring));
    EXPECT(ring.entry_size == 128 && ring.consumer == 1 && *ring.alive != 0);
    ibv_wc wc{};
    EXPECT_EQ(ibv_poll_cq(link.received, 1, &wc), -EBUSY);
    EXPECT_EQ(ibv_resize_cq(link.received, 100), EBUSY);

    for (u32 i = 1; i < 200; ++i) {
        EXPECT(!nohcadv_cq_peek(&ring));
        link.deliver(i, i);
        const nohcadv_cqe* entry = nohcadv_cq_peek(&ring);
        EXPECT(entry && entry->status == IBV_WC_SUCCESS && entry->opcode == IBV_WC_RECV);
        EXPECT_EQ(le32toh(entry->byte_count), i);
        u64 id = 0;
        EXPECT_OK(nohcadv_retire(link.received, ring.consumer, &id));
        EXPECT_EQ(id, i);
        nohcadv_cq_pop(&ring);
    }
    trying("the provider does not clean it");
    link.deliver(0, 9);
    link.to.reset();
    EXPECT(nohcadv_cq_peek(&ring) && le32toh(nohcadv_cq_peek(&ring)->byte_count) == 9);
}

CHECK(backoff_is_off_fixed_or_adaptive) {
    constexpr u32 backoff_ns = 20 * millisecond;
    const auto with = [&](u32 backoff) {
        Cq cq = direct_cq(rig, {.backoff = backoff, .backoff_ns = backoff_ns});
        sleeps_in_empty_polls(cq, 1); // a page fault can sleep too
        return cq;
    };
    EXPECT_EQ(sleeps_in_empty_polls(with(NOHCADV_BACKOFF_OFF), 10'000), 0);

    const Cq fixed = with(NOHCADV_BACKOFF_FIXED);
    const u64 started = now();
    sleeps_in_empty_polls(fixed, 3);
    EXPECT_GE(now() - started, 3 * backoff_ns);

    const Link link(rig, {}, {}, with(NOHCADV_BACKOFF_ADAPTIVE));
    for (u32 round = 0; round < 2; ++round) {
        EXPECT_EQ(sleeps_in_empty_polls(link.received, 500), 0);
        EXPECT_GE(sleeps_in_empty_polls(link.received, 545), 1);
        link.deliver(0);
        next(link.received);
    }
}

KERNEL_CHECK(cq_ring_lies_in_huge_pages) {
    const long before = free_huge_pages();
    {
        const Link link(rig, {}, {}, direct_cq(rig, {.flags = NOHCADV_CQ_HUGE_PAGES}));
        EXPECT_EQ(free_huge_pages(), before - 1);
        link.deliver(1);
        EXPECT_OK(ibv_resize_cq(link.received, 30'000));
        EXPECT_LE(free_huge_pages(), before - 1);
        link.deliver(2);
        EXPECT_EQ(next(link.received).wr_id, 1);
        EXPECT_EQ(next(link.received).wr_id, 2);

        ibv_cq_init_attr_ex attr{.cqe = mib};
        const nohcadv_cq_attr dv{.flags = NOHCADV_CQ_HUGE_PAGES};
        EXPECT_REFUSED(nohcadv_create_cq(rig.context, &attr, &dv), ENOMEM);
    }
    EXPECT_EQ(free_huge_pages(), before);
}
