// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Eight threads share two QPs, an SRQ and two CQs, while a ninth runs the adapters.
#include "../fixture.hpp"

namespace nohca::sim {
namespace {

constexpr u32 thread_count = 8;
constexpr u32 messages = 16'000;
constexpr u32 slots = 64;

/// Each thread does everything: sends, takes send completions, receives and posts receives again.
struct Threads : EachPath {
    void work(u32 thread) {
        for (u32 next = thread; sent < messages || received < messages;) {
            if (stop)
                return;
            const bool posted = next < messages && send(next);
            next += posted ? thread_count : 0;
            const auto done = send_cq.poll();
            if (done) {
                EXPECT_TRUE(done->ok());
                ++completions[done->id];
                ++sent;
            }
            if (!receive() && !posted && !done) {
                receive_cq.arm();
                std::this_thread::yield();
            }
        }
    }

    bool send(u32 number) {
        store_to(&outbox.bytes()[4 * number], number);
        const Send request{.id = number, .sges = {outbox.sge(4 * number, 4)}};
        const int error = error_of([&] { clients[number / thread_count % 2]->post(request); });
        EXPECT_TRUE(error == 0 || error == ENOMEM);
        return error == 0;
    }

    bool receive() {
        const auto message = receive_cq.poll();
        if (!message)
            return false;
        EXPECT_TRUE(message->ok());
        ++arrivals.at(load_from<u32>(&inbox.bytes()[4 * message->id]));
        srq.post(message->id, {inbox.sge(4 * message->id, 4)});
        ++received;
        return true;
    }

    Region& outbox = a.create_region(4 * messages);
    Region& inbox = b.create_region(4 * slots);
    Cq& send_cq = a.create_cq({.entries = 2 * slots});
    Cq& receive_cq = b.create_cq({.entries = slots});
    Srq& srq = b.create_srq(slots);
    std::vector<Qp*> clients;

    // Plain counts: two threads that got the same completion would be a race.
    std::vector<u32> completions = std::vector<u32>(messages);
    std::vector<u32> arrivals = std::vector<u32>(messages);
    std::atomic<u32> sent = 0;
    std::atomic<u32> received = 0;
    std::atomic<bool> stop = false;
};

INSTANTIATE_TEST_SUITE_P(, Threads, testing::Values(Path::one_copy, Path::wire), path_name);

TEST_P(Threads, LoseNothing) {
    for (int i = 0; i < 2; ++i) {
        clients.push_back(&a.create_qp({.send = {slots, 1}, .send_cq = &send_cq}));
        connect(*clients.back(), b.create_qp({.receive_cq = &receive_cq, .srq = &srq}));
    }
    for (u32 slot = 0; slot < slots; ++slot)
        srq.post(slot, {inbox.sge(4 * slot, 4)});

    world.use_real_time();
    {
        std::vector<std::jthread> threads;
        threads.reserve(thread_count);
        for (u32 thread = 0; thread < thread_count; ++thread)
            threads.emplace_back([this, thread] { work(thread); });
        const auto finished = [&] {
            std::this_thread::yield();
            return sent == messages && received == messages;
        };
        EXPECT_TRUE(world.run_until(finished, 300 * second));
        stop = true;
    }
    EXPECT_EQ(std::ranges::count(completions, 1), messages);
    EXPECT_EQ(std::ranges::count(arrivals, 1), messages);
}

} // namespace
} // namespace nohca::sim
