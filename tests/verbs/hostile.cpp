// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An unprivileged process does its worst, and another process's traffic goes on unharmed.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <grp.h>
#include <random>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <nohca/hw/ring.hpp>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <uapi/rdma/nohca-abi.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

constexpr uid_t nobody = 65534;

/// What the culprit knows of the bystander.
struct Loot {
    ibv_sge memory;
    Remote remote;
    u32 fresh_qp; ///< connected, and still at the PSN that every connection here starts with
    u32 busy_qp;
};

/// Null on the kernel board, which takes wake-ups by a system call.
volatile u32* doorbell_page() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.contains(" rw-s ") && line.contains("uverbs"))
            return reinterpret_cast<u32*>(std::stoull(line, nullptr, 16));
    }
    return nullptr;
}

class Culprit {
public:
    explicit Culprit(const Loot& loot) : loot_(loot) {}

    void use_foreign_keys() const {
        const Link link(rig_);
        for (const auto opcode :
             {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
            trying("foreign keys with opcode %d", opcode);
            run(link.from, {opcode, loot_.memory, link.target.remote()}, IBV_WC_LOC_PROT_ERR);
            link.reconnect(rig_.loopback);
            run(link.from, {opcode, link.source.sge(0, 8), loot_.remote}, IBV_WC_REM_ACCESS_ERR);
            link.reconnect(rig_.loopback);
        }
        trying("a foreign key in a receive");
        receive(link.to, loot_.memory);
        run(link.from, link.work(IBV_WR_SEND, 8), IBV_WC_REM_OP_ERR);
        next(link.received, IBV_WC_LOC_PROT_ERR);
        EXPECT_EQ(link.source.word(0) | link.target.word(0), 0);
    }

    void join_foreign_connections() const {
        const Link link(rig_);
        for (const u32 foreign : {loot_.fresh_qp, loot_.busy_qp}) {
            trying("the foreign QP %u", foreign);
            move_to(link.from, IBV_QPS_RESET);
            connect(link.from, foreign, {rig_.loopback.address, IBV_MTU_1024, 10, 0});
            run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, 8), loot_.remote},
                IBV_WC_RETRY_EXC_ERR);
        }
    }

    /// One thread posts good requests while another writes over them, and over every record.
    /// Returns whether that has ruined a QP.
    bool scribble(ibv_qp_type type, u32 seed) {
        trying("scribbles with seed %u", seed);
        rings_.clear();
        ibv_parent_domain_init_attr attr{.pd = rig_.pd,
                                         .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                         .alloc = allocate,
                                         .free = release,
                                         .pd_context = this};
        const Owned parent(ibv_alloc_parent_domain(rig_.context, &attr));
        const auto cq = [&] {
            return rig_.cq_ex(
                {.cqe = 31, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent});
        };
        const Link link(rig_, {.type = type, .cap = {8, 8, 2, 2}, .pd = parent}, cq(), cq());

        std::atomic<bool> done = false;
        std::thread racer([&] {
            std::minstd_rand random(seed + 1);
            for (u32 turn = 0; turn < 200; ++turn) {
                spoil(random);
                wake(std::array<u32, 5>{link.from->qp_num, link.to->qp_num, loot_.fresh_qp,
                                        loot_.busy_qp, static_cast<u32>(random())}[turn % 5]);
            }
            done = true;
        });
        const auto opcodes = std::array{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
        for (u32 turn = 0; !done; ++turn) {
            try_receive(link.to, link.target.sge(0, Link::size));
            try_post(link.from, link.work(opcodes[turn % 3], type == IBV_QPT_UD ? 100 : 20'000));
            ibv_wc wc{};
            ibv_poll_cq(link.sent, 1, &wc);
            ibv_poll_cq(link.received, 1, &wc);
        }
        racer.join();
        return attributes_of(link.from).qp_state != IBV_QPS_RTS;
    }

private:
    static void* allocate(ibv_pd*, void* self, size_t size, size_t alignment, u64) {
        auto* memory = static_cast<u8*>(std::aligned_alloc(alignment, size));
        static_cast<Culprit*>(self)->rings_.emplace_back(memory, size);
        return memory;
    }

    static void release(ibv_pd*, void*, void* memory, u64) { std::free(memory); }

    void spoil(std::minstd_rand& random) const {
        // The rings take less than this much of their page.
        constexpr u32 in_use = 2 * kib;
        const Bytes ring = rings_[random() % rings_.size()];
        const u32 way = random() % 16;
        const size_t offset = way == 0 ? random() % 4 * nohca::cache_line
                                       : nohca::hw::record_size + random() % in_use;
        if (way > 11)
            std::memcpy(&ring[offset / sizeof(ibv_sge) * sizeof(ibv_sge)], &loot_.memory,
                        sizeof(ibv_sge));
        else
            std::atomic_ref(ring[offset]).store(static_cast<u8>(random()));
    }

    void wake(u32 value) const {
        if (doorbell_) {
            *doorbell_ = value;
            return;
        }
        alignas(u64) std::array<u8, sizeof(ib_uverbs_ioctl_hdr) + sizeof(ib_uverbs_attr)> call{};
        auto* header = reinterpret_cast<ib_uverbs_ioctl_hdr*>(call.data());
        header->length = call.size();
        header->object_id = NOHCA_IB_OBJECT_DOORBELL;
        header->method_id = NOHCA_IB_METHOD_WAKE;
        header->num_attrs = 1;
        header->driver_id = NOHCA_DRIVER_ID;
        header->attrs[0] = {
            .attr_id = NOHCA_IB_ATTR_WAKE_VALUE, .len = sizeof(value), .data = value};
        EXPECT_OK(ioctl(rig_.context->cmd_fd, RDMA_VERBS_IOCTL, header));
    }

    Loot loot_;
    Rig rig_;
    volatile u32* doorbell_ = doorbell_page();
    std::vector<Bytes> rings_;
};

/// In the child of a fork, which first gives up all that it has of its parent's context.
[[noreturn]] void misbehave(const Rig& inherited, const Loot& loot) {
    if (volatile u32* page = doorbell_page())
        EXPECT_OK(munmap(const_cast<u32*>(page), sizeof(u32)));
    EXPECT_OK(close(inherited.context->cmd_fd));
    const bool is_another_user = getuid() == 0;
    EXPECT(!is_another_user ||
           (setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0));

    Culprit culprit(loot);
    culprit.use_foreign_keys();
    if (is_another_user)
        culprit.join_foreign_connections();
    u32 ruined = 0;
    for (u32 seed = 0; seed < 18 || ruined < 3; ++seed) {
        EXPECT_LE(seed, 1000);
        ruined += culprit.scribble(std::array{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}[seed % 3], seed);
    }
    std::_Exit(0);
}

void exchange_round(const Link& link, u64 round) {
    constexpr u32 length = 5000;
    trying("the bystander's round %llu", static_cast<unsigned long long>(round));
    fill(link.source.bytes(0, length), round);
    link.deliver(round, length);
    EXPECT_EQ(next(link.received).wr_id, round);
    EXPECT(holds(link.target.bytes(0, length), round));

    fill(link.target.bytes(0, length), ~round);
    run(link.from, link.work(IBV_WR_RDMA_READ, length, round));
    EXPECT(holds(link.source.bytes(0, length), ~round));
}

} // namespace

CHECK(hostile_process_harms_only_its_own_queues) {
    const Link busy(rig);
    const Link fresh(rig);
    const Region secret(rig.pd, 4 * kib);
    fill(secret.bytes(), 1);
    const Loot loot{secret.sge(0, 8), secret.remote(), fresh.to->qp_num, busy.to->qp_num};

    const pid_t child = fork();
    EXPECT_GE(child, 0);
    if (child == 0)
        misbehave(rig, loot);
    int status = -1;
    for (u64 round = 0; waitpid(child, &status, WNOHANG) == 0; ++round) {
        exchange_round(busy, round);
        sleep_for(millisecond);
    }
    EXPECT_EQ(status, 0);

    exchange_round(busy, 0);
    exchange_round(fresh, 0);
    EXPECT(holds(secret.bytes(), 1));
    rig.expect_no_event();
}
