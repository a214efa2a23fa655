// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// checker-cases NAME: the corners of the checker's rules, on both sides of each.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <tuple>
#include <utility>

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "examples/mistakes/helper.hpp"

namespace {

int post(const End& end, ibv_send_wr request) {
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(end.qp, &request, &bad);
}

ibv_send_wr unsignalled(ibv_send_wr request) {
    request.send_flags = 0;
    return request;
}

void cancel(const End& end) {
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    check(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), "ibv_modify_qp");
}

/// Gives the client another QP, and connects the two afresh.
void replace_qp(Pair& pair, ibv_qp_init_attr_ex attr) {
    auto& [client, server] = pair;
    attr.send_cq = attr.recv_cq = client.cq;
    attr.cap = {queue_depth, queue_depth, 2, 2, 0};
    attr.qp_type = client.qp->qp_type;
    attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
    attr.pd = client.pd;
    ibv_destroy_qp(std::exchange(client.qp, ibv_create_qp_ex(client.pd->context, &attr)));
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    check(ibv_modify_qp(server.qp, &reset, IBV_QP_STATE), "ibv_modify_qp");
    client.connect(client.settings_for(server));
    server.connect(server.settings_for(client));
}

void destroyed_twice() {
    End end;
    ibv_mr* region = end.new_region(0);
    ibv_dereg_mr(region);
    expect(ibv_dereg_mr(region) == EINVAL, "it was not refused");
}

void destroyed_qp() {
    auto [client, server] = Pair();
    ibv_destroy_qp(client.qp);
    expect(post(client, client.request(IBV_WR_RDMA_WRITE, 8, server)) == EINVAL,
           "it was not refused");
    client.qp = nullptr;
}

void destroyed_cq() {
    End end;
    ibv_cq* cq = ibv_create_cq(end.pd->context, 4, nullptr, nullptr, 0);
    ibv_destroy_cq(cq);
    ibv_wc completion{};
    expect(ibv_poll_cq(cq, 1, &completion) < 0, "it was not refused");
}

void stale_lkey() {
    auto [client, server] = Pair();
    const ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 8, server);
    ibv_dereg_mr(std::exchange(client.region, nullptr));
    client.post(request);
    for (ibv_wc completion{}; ibv_poll_cq(client.cq, 1, &completion) == 0;) {
    }
}

void changed_in_batch() {
    Pair pair;
    auto& [client, server] = pair;
    replace_qp(pair, {.comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                      .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE});
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(client.qp);
    ibv_wr_start(qp);
    for (const uint64_t id : {1, 2}) {
        qp->wr_id = id;
        qp->wr_flags = id == 2 ? IBV_SEND_SIGNALED : 0;
        ibv_wr_rdma_write(qp, server.region->rkey, address_of(server.region));
        ibv_wr_set_sge(qp, client.region->lkey, address_of(client.region) + 1000 * id, 333);
    }
    check(ibv_wr_complete(qp), "ibv_wr_complete");
    ++client.bytes()[1332];
    auto* cq = reinterpret_cast<ibv_cq_ex*>(client.cq);
    for (ibv_poll_cq_attr attr{}; ibv_start_poll(cq, &attr) != 0;) {
    }
    ibv_end_poll(cq);
}

void changed_at_other_iova() {
    auto [client, server] = Pair();
    const uint64_t iova = address_of(client.region) % 4096;
    ibv_mr* region = ibv_reg_mr_iova(client.pd, client.bytes(), 64, iova, 0);
    const ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 64, server);
    client.sge = {iova, 64, region->lkey};
    client.post(request);
    ++client.bytes()[0];
    client.wait();
    ibv_dereg_mr(region);
}

void srq_with_one_buffer() {
    Pair pair;
    auto& [client, server] = pair;
    ibv_srq_init_attr attr{.attr = {4, 1}};
    ibv_srq* srq = ibv_create_srq(client.pd, &attr);
    replace_qp(pair, {.srq = srq});
    ibv_sge space{address_of(client.region), 64, client.region->lkey};
    ibv_recv_wr second{.wr_id = 2, .sg_list = &space, .num_sge = 1};
    ibv_recv_wr first{.wr_id = 1, .next = &second, .sg_list = &space, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    check(ibv_post_srq_recv(srq, &first, &bad), "ibv_post_srq_recv");
    server.run(server.request(IBV_WR_SEND, 8, client));
    client.wait();
    ibv_destroy_qp(std::exchange(client.qp, nullptr));
    ibv_destroy_srq(srq);
}

void orphan(bool goes_on) {
    auto [client, server] = Pair();
    ibv_mr* own = std::exchange(client.region, client.new_region(full_access));
    client.post_receive(64);
    ibv_dereg_mr(std::exchange(client.region, own));
    if (goes_on)
        client.run(client.request(IBV_WR_RDMA_WRITE, 8, server));
}

void destroyed_with_events() {
    auto [client, server] = Pair();
    client.arm();
    client.run(client.request(IBV_WR_RDMA_WRITE, 8, server));
    client.wait_for_event();
}

void closed_with_objects() {
    ibv_device** list = ibv_get_device_list(nullptr);
    ibv_context* context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    ibv_alloc_pd(context);
    ibv_close_device(context);
}

/// The same helper at the same depth of the stack, from two lines.
void two_callers() {
    auto [client, server] = Pair();
    client.run(client.request(IBV_WR_RDMA_WRITE, 8, server));
    client.post(client.request(IBV_WR_RDMA_WRITE, 8, server));
    client.wait();
    std::printf("%d\n", __LINE__ + 1);
    client.post(client.request(IBV_WR_RDMA_WRITE, 8, server));
    ++client.bytes()[0];
    client.wait();
}

void posts_until_refused() {
    auto [client, server] = Pair({.depth = 10}, {});
    int posted = 0;
    for (; posted < 12; ++posted)
        client.post(client.request(IBV_WR_RDMA_WRITE, 8, server));
    client.wait();
    --posted;
    while (post(client, client.request(IBV_WR_RDMA_WRITE, 8, server)) == 0)
        ++posted;
    for (; posted != 0; --posted)
        client.wait();
}

void prints_depths() {
    const End end({.cq_entries = 5, .depth = 10});
    ibv_qp_attr attr{};
    ibv_qp_init_attr made{};
    check(ibv_query_qp(end.qp, &attr, IBV_QP_CAP, &made), "ibv_query_qp");
    ibv_srq_init_attr shared{.attr = {3, 1}};
    ibv_srq* srq = ibv_create_srq(end.pd, &shared);
    check(ibv_query_srq(srq, &shared.attr), "ibv_query_srq");
    ibv_recv_wr empty{};
    int taken = 0;
    for (ibv_recv_wr* bad = nullptr; ibv_post_srq_recv(srq, &empty, &bad) == 0;)
        ++taken;
    std::printf("%d %u %u %u %d\n", end.cq->cqe, attr.cap.max_send_wr, made.cap.max_recv_wr,
                shared.attr.max_wr, taken);
    ibv_destroy_srq(srq);
}

void cancels() {
    auto [client, server] = Pair();
    client.post(unsignalled(client.request(IBV_WR_RDMA_WRITE, 64, server)));
    client.post_receive(64, 64);
    cancel(client);
    std::memset(client.bytes(), 1, 128);
    ibv_dereg_mr(std::exchange(client.region, nullptr));
}

void ends_after_the_answer() {
    auto [client, server] = Pair();
    client.post_receive(64, 64);
    client.post(unsignalled(client.request(IBV_WR_RDMA_WRITE, 64, server)));
    server.run(server.request(IBV_WR_SEND, 8, client));
    client.wait();
}

void polls_arms_and_waits(bool asks) {
    auto [client, server] = Pair();
    client.post_receive(64);
    client.poll();
    client.arm();
    if (asks)
        client.post(unsignalled(client.request(IBV_WR_RDMA_WRITE, 8, server, 64)));
    server.run(server.request(IBV_WR_SEND, 8, client));
    client.wait_for_event();
    ibv_ack_cq_events(client.cq, 1);
    client.wait();
}

void has_one_place_for_grhs() {
    Pair pair(IBV_QPT_UD);
    auto& [client, server] = pair;
    replace_qp(pair, {});
    for (const uint64_t offset : {64, 128}) {
        ibv_sge parts[]{{address_of(client.region), 40, client.region->lkey},
                        {address_of(client.region) + offset, 64, client.region->lkey}};
        ibv_recv_wr request{.sg_list = parts, .num_sge = 2};
        ibv_recv_wr* bad = nullptr;
        check(ibv_post_recv(client.qp, &request, &bad), "ibv_post_recv");
    }
    server.run(server.request(IBV_WR_SEND, 64, client));
    client.wait();
}

void takes_turns_under_a_lock() {
    const End end;
    ibv_cq_init_attr_ex attr{.cqe = 4,
                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                             .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    ibv_cq* cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(end.pd->context, &attr));
    const auto poll = [](void* shared) -> void* {
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        for (int polls = 0; polls < 100; ++polls, usleep(100)) {
            ibv_wc completion{};
            pthread_mutex_lock(&lock);
            ibv_poll_cq(static_cast<ibv_cq*>(shared), 1, &completion);
            pthread_mutex_unlock(&lock);
        }
        return nullptr;
    };
    pthread_t other{};
    check(pthread_create(&other, nullptr, poll, cq), "pthread_create");
    poll(cq);
    pthread_join(other, nullptr);
    ibv_destroy_cq(cq);
}

void has_a_child() {
    const End end;
    if (fork() == 0)
        std::exit(0);
    int status = 0;
    expect(wait(&status) > 0 && status == 0, "the child has failed");
}

void crashes_with_a_handler_for_once() {
    struct sigaction action{};
    action.sa_handler = [](int) { std::ignore = write(STDOUT_FILENO, "once\n", 5); };
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    sigaction(SIGSEGV, &action, nullptr);
    const End end;
    *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
        1;
}

void freed_device_memory() {
    const End end;
    ibv_alloc_dm_attr attr{.length = 64};
    ibv_dm* memory = ibv_alloc_dm(end.pd->context, &attr);
    ibv_free_dm(memory);
    expect(ibv_memcpy_to_dm(memory, 0, "late", 4) == EINVAL, "it was not refused");
}

/// The list lives on after a tagged buffer's MR has gone.
void tagged_orphan(bool deletes_first) {
    const End end;
    ibv_srq_init_attr_ex attr{.attr = {4, 1},
                              .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                           IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
                              .srq_type = IBV_SRQT_TM,
                              .pd = end.pd,
                              .cq = end.cq,
                              .tm_cap = {4, 4}};
    ibv_srq* srq = ibv_create_srq_ex(end.pd->context, &attr);
    ibv_mr* region = end.new_region(IBV_ACCESS_LOCAL_WRITE);
    ibv_sge buffer{address_of(region), 64, region->lkey};
    ibv_ops_wr op{.tm = {.add = {.sg_list = &buffer, .num_sge = 1}}};
    const auto post_as = [&](ibv_ops_wr_opcode opcode) {
        ibv_ops_wr* bad = nullptr;
        op.opcode = opcode;
        check(ibv_post_srq_ops(srq, &op, &bad), "ibv_post_srq_ops");
    };
    post_as(IBV_WR_TAG_ADD);
    if (deletes_first)
        post_as(IBV_WR_TAG_DEL);
    ibv_dereg_mr(region);
    buffer = {address_of(end.region), 64, end.region->lkey};
    post_as(IBV_WR_TAG_ADD);
    ibv_destroy_srq(srq);
}

std::optional<End> global;

void fails_by_itself() {
    const End end;
    std::exit(3);
}

constexpr std::pair<const char*, void (*)()> cases[]{
    {"destroyed-twice", destroyed_twice},
    {"destroyed-qp", destroyed_qp},
    {"destroyed-cq", destroyed_cq},
    {"changed-in-batch", changed_in_batch},
    {"changed-at-other-iova", changed_at_other_iova},
    {"srq-with-one-buffer", srq_with_one_buffer},
    {"orphan-on-live-qp", [] { orphan(true); }},
    {"destroyed-with-events", destroyed_with_events},
    {"closed-with-objects", closed_with_objects},
    {"arms-and-only-waits", [] { polls_arms_and_waits(false); }},
    {"stale-lkey", stale_lkey},
    {"freed-device-memory", freed_device_memory},
    {"tagged-orphan", [] { tagged_orphan(false); }},
    {"deletes-its-tag-first", [] { tagged_orphan(true); }},
    {"two-callers", two_callers},
    {"posts-until-refused", posts_until_refused},
    {"prints-depths", prints_depths},
    {"orphan-at-teardown", [] { orphan(false); }},
    {"cancels", cancels},
    {"ends-after-the-answer", ends_after_the_answer},
    {"arms-and-then-asks", [] { polls_arms_and_waits(true); }},
    {"has-one-place-for-grhs", has_one_place_for_grhs},
    {"takes-turns-under-a-lock", takes_turns_under_a_lock},
    {"has-a-child", has_a_child},
    {"cleans-up-in-a-destructor", [] { global.emplace(); }},
    {"crashes-with-a-handler-for-once", crashes_with_a_handler_for_once},
    {"fails-by-itself", fails_by_itself},
};

} // namespace

int main(int count, char** words) {
    for (const auto& [name, run] : cases) {
        if (count == 2 && std::strcmp(words[1], name) == 0) {
            run();
            return 0;
        }
    }
    expect(false, "there is no such case");
}
