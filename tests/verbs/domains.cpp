// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Thread domains, and parent domains with their allocators.
#include <cstdlib>

#include <infiniband/nohcadv.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

Cq cq_in(const Rig& rig, ibv_pd* parent) {
    return rig.cq_ex({.cqe = 64,
                      .wc_flags = IBV_WC_STANDARD_FLAGS,
                      .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                      .parent_domain = parent});
}

void exchange(const Link& link) {
    for (u32 i = 0; i < 100; ++i) {
        fill(link.source.bytes(0, 100), i);
        link.deliver(i, 100);
        EXPECT_EQ(next_lazily(link.received).wr_id, i);
        EXPECT(holds(link.target.bytes(0, 100), i));
    }
}

struct Allocator {
    enum class Answer { memory, use_default, nothing };

    static void* allocate(ibv_pd*, void* context, size_t size, size_t alignment, u64 type) {
        auto& self = *static_cast<Allocator*>(context);
        if (self.answer != Answer::memory)
            return self.answer == Answer::nothing ? nullptr : IBV_ALLOCATOR_USE_DEFAULT;
        ++self.live[type];
        auto* memory = static_cast<u8*>(std::aligned_alloc(alignment, size));
        fill({memory, size}, 1);
        return memory;
    }

    static void release(ibv_pd*, void* context, void* memory, u64 type) {
        --static_cast<Allocator*>(context)->live[type];
        std::free(memory);
    }

    Answer answer = Answer::memory;
    int live[NOHCADV_RESOURCE_SRQ + 1] = {};
};

} // namespace

CHECK(thread_domain_carries_traffic) {
    ibv_td_init_attr td_attr{};
    const Owned td(ibv_alloc_td(rig.context, &td_attr));
    ibv_parent_domain_init_attr attr{.pd = rig.pd, .td = td};
    const Owned parent(ibv_alloc_parent_domain(rig.context, &attr));
    const Link link(rig, {.pd = parent}, cq_in(rig, parent), cq_in(rig, parent));
    exchange(link);

    const Region in_parent(parent, 4 * kib);
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, 100), in_parent.remote()});
    EXPECT(holds(in_parent.bytes(0, 100), 99));
    EXPECT_EQ(ibv_dealloc_td(td), EBUSY);
    EXPECT_EQ(ibv_dealloc_pd(parent), EBUSY);
}

CHECK(parent_domain_allocates_the_rings) {
    Allocator allocator;
    ibv_parent_domain_init_attr attr{.pd = rig.pd,
                                     .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                  IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                     .alloc = Allocator::allocate,
                                     .free = Allocator::release,
                                     .pd_context = &allocator};
    const Owned parent(ibv_alloc_parent_domain(rig.context, &attr));
    ibv_srq_init_attr srq_attr{.attr = {.max_wr = 8, .max_sge = 1}};
    for (const auto answer : {Allocator::Answer::memory, Allocator::Answer::use_default}) {
        allocator.answer = answer;
        const int each = answer == Allocator::Answer::memory ? 1 : 0;
        const Owned srq(ibv_create_srq(parent, &srq_attr));
        const Link link(rig, {.srq = srq, .pd = parent}, cq_in(rig, parent), cq_in(rig, parent));
        exchange(link);
        EXPECT_EQ(allocator.live[NOHCADV_RESOURCE_CQ], 2 * each);
        EXPECT_EQ(allocator.live[NOHCADV_RESOURCE_QP], 2 * each);
        EXPECT_EQ(allocator.live[NOHCADV_RESOURCE_SRQ], each);
    }
    allocator.answer = Allocator::Answer::nothing;
    EXPECT_REFUSED(ibv_create_srq(parent, &srq_attr), ENOMEM);
}
