// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What programs do to their descriptors and with fork, which the process board has to follow.
#include <atomic>
#include <csignal>
#include <fcntl.h>
#include <functional>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

void expect_traffic(const Link& link, u64 seed) {
    fill(link.source.bytes(0, 5000), seed);
    run(link.from, link.work(IBV_WR_RDMA_WRITE, 5000, seed));
    EXPECT(holds(link.target.bytes(0, 5000), seed));
}

void in_a_child(const std::function<void()>& body) {
    const pid_t child = fork();
    if (child == 0) {
        body();
        std::exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_OK(status);
}

} // namespace

PROGRAM(closing_unknown_descriptors_harms_nothing) {
    const Link link(rig);
    for (int descriptor = STDERR_FILENO + 1; descriptor < 1024; ++descriptor) {
        if (descriptor != rig.context->cmd_fd && descriptor != rig.context->async_fd)
            close(descriptor);
    }
    closefrom(std::max(rig.context->cmd_fd, rig.context->async_fd) + 1);
    expect_traffic(link, 1);
    EXPECT_OK(std::system("exec nohca status | grep -q RTS"));
}

PROGRAM(a_copy_of_the_descriptor_keeps_the_context) {
    const Link link(rig);
    const int copy = fcntl(rig.context->cmd_fd, F_DUPFD_CLOEXEC, 100);
    EXPECT_OK(close(std::exchange(rig.context->cmd_fd, copy)));
    expect_traffic(link, 1);
}

PROGRAM(a_child_leaves_its_parents_objects_alone) {
    const Link link(rig);
    in_a_child([&] {
        EXPECT_EQ(ibv_destroy_qp(link.from), EOPNOTSUPP);
        closefrom(STDERR_FILENO + 1);
        const Rig own;
        expect_traffic(Link(own), 2);
    });
    in_a_child([] {
        execlp("ibv_devinfo", "ibv_devinfo", nullptr);
        fail("ibv_devinfo");
    });
    expect_traffic(link, 1);
}

/// As Python's subprocess does.
PROGRAM(a_child_of_vfork_closes_only_its_own) {
    const Link link(rig);
    const pid_t child = vfork(); // NOLINT(*-vfork, *-unsafe-functions)
    if (child == 0) {
        dup2(STDERR_FILENO, rig.context->cmd_fd);
        close_range(STDERR_FILENO + 1, ~0U, 0);
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    expect_traffic(link, 1);
    expect_traffic(Link(rig), 2);
}

PROGRAM(low_numbers_are_the_programs) {
    const Link link(rig);
    for (int descriptor = STDERR_FILENO + 1; descriptor < 256; ++descriptor) {
        if (descriptor != rig.context->cmd_fd && descriptor != rig.context->async_fd)
            EXPECT_EQ(dup2(STDERR_FILENO, descriptor), descriptor);
    }
    expect_traffic(link, 1);
}

PROGRAM(a_signal_handler_may_exit_in_a_poll) {
    for (u32 round = 0; round < 20; ++round) {
        in_a_child([] {
            const Rig own;
            const Cq cq = own.cq();
            std::signal(SIGALRM, [](int) { std::exit(0); }); // NOLINT(*-signal-handler)
            ualarm(2000, 0);
            for (ibv_wc completion{};;)
                ibv_poll_cq(cq, 1, &completion);
        });
    }
}

PROGRAM(each_thread_on_a_cm_channel_gets_an_event) {
    // More channels than are remembered after they have been closed.
    for (u32 round = 0; round < 100; ++round) {
        rdma_event_channel* channel = rdma_create_event_channel();
        std::array<rdma_cm_id*, 3> ids{};
        std::vector<std::jthread> waiters;
        for (rdma_cm_id*& id : ids) {
            EXPECT_OK(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP));
            waiters.emplace_back([channel] {
                rdma_cm_event* event = nullptr;
                EXPECT_OK(rdma_get_cm_event(channel, &event));
                rdma_ack_cm_event(event);
            });
        }
        sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        for (rdma_cm_id* id : ids)
            EXPECT_OK(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&loopback), 1000));
        waiters.clear();
        for (rdma_cm_id* id : ids)
            rdma_destroy_id(id);
        rdma_destroy_event_channel(channel);
    }
}

/// As the rping of newer releases does. Its read would block for ever if the event had gone.
PROGRAM(event_that_a_thread_has_polled_outlasts_its_id) {
    rdma_event_channel* channel = rdma_create_event_channel();
    rdma_cm_id* id = nullptr;
    EXPECT_OK(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP));
    std::atomic<u32> polled = 0;
    std::atomic<u32> taken = 0;
    std::jthread reader([&] {
        while (taken < 2) {
            pollfd readable{channel->fd, POLLIN};
            EXPECT_EQ(poll(&readable, 1, -1), 1);
            ++polled;
            for (const u64 until = now() + 2 * millisecond; now() < until;) {
            }
            rdma_cm_event* event = nullptr;
            EXPECT_OK(rdma_get_cm_event(channel, &event));
            ++taken;
            rdma_ack_cm_event(event);
        }
    });
    sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    EXPECT_OK(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&loopback), 1000));
    while (taken < 1)
        sched_yield();
    EXPECT_OK(rdma_resolve_route(id, 1000));
    while (polled < 2)
        sched_yield();
    EXPECT_OK(rdma_destroy_id(id));
    EXPECT_EQ(taken.load(), 2U);
    reader.join();
    rdma_destroy_event_channel(channel);
}
