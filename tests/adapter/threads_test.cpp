// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A server that lends adapters to other threads: the real program, and the same under TSan.
#include <bitset>
#include <csignal>
#include <deque>
#include <fstream>

#include <sys/wait.h>

#include <gtest/gtest.h>

#include "guest.hpp"

namespace nohca::test {
namespace {

/// Three pairs. QP 0 leads to the partner, and QP 1 to the guest across the ring.
class Threads : public testing::TestWithParam<bool> {
protected:
    static constexpr u32 count = 6;
    static constexpr u32 message = 256 * 1024;
    static constexpr u32 depth = 64;

    void SetUp() override {
        std::vector<std::string> arguments{directory / "control"};
        for (u32 index = 0; index < count; ++index)
            arguments.push_back(directory / std::to_string(index));
        if (!GetParam())
            arguments.insert(arguments.begin(), {"serve", "--threads", "3", "--control"});
        server.emplace(arguments, GetParam() ? THREADED_SERVER : NOHCA_PROGRAM);
        ASSERT_TRUE(server->ready()) << server->errors();
        for (u32 index = 0; index < count; ++index)
            guests.emplace_back(directory / std::to_string(index), index + 1, 2);
        for (u32 index = 0; index < count; ++index) {
            guests[index].connect_to(guests[index ^ 1]);
            guests[index].connect_to(guests[across(index)], {1, 1, hw::Mtu::bytes_4096});
        }
    }

    void TearDown() override {
        EXPECT_EQ(server->finish(SIGTERM), 0) << server->errors();
        EXPECT_FALSE(server->errors().contains("ThreadSanitizer")) << server->errors();
    }

    static u32 across(u32 index) { return (index + count / 2) % count; }

    /// Fills the queue of each pair's first guest.
    void stream() {
        for (u32 index = 0; index < guests.size(); index += 2) {
            for (; const auto status = guests[index].poll(); --in_flight[index]) {
                ASSERT_EQ(status, hw::CompletionStatus::success);
                has_delivered.set(index / 2);
            }
            for (; in_flight[index] < depth; ++in_flight[index])
                guests[index].post_send(hw::SendOpcode::write, 0, 0, streamed);
        }
    }

    /// Each loan has one timer.
    size_t loans() const {
        std::ifstream timers("/proc/" + std::to_string(server->pid()) + "/timers");
        const std::vector<std::string> words{std::istream_iterator<std::string>(timers), {}};
        return std::ranges::count(words, "ID:");
    }

    /// A loan alone shows no traffic: the commands of the set-up can earn one.
    bool stream_until_lent(size_t wanted) {
        return eventually([&] { return stream(), has_delivered.all() && loans() >= wanted; });
    }

    Directory directory;
    std::optional<Program> server;
    std::deque<Guest> guests;
    std::array<u32, count> in_flight{};
    std::bitset<count / 2> has_delivered;
    u32 streamed = message;
};

INSTANTIATE_TEST_SUITE_P(, Threads, testing::Bool(),
                         [](auto each) { return each.param ? "under_tsan" : "plain"; });

TEST_P(Threads, PairsRunSideBySideAndAnyOfThemCanStillBeReached) {
    for (u32 index = 1; index < count; index += 2) {
        ASSERT_TRUE(stream_until_lent(2));
        Guest& sender = guests[index];
        std::ranges::fill(sender.data().subspan(message, message), static_cast<std::byte>(index));
        // By commands, by the control socket, and by a message from another group.
        EXPECT_NE(sender.counter(hw::Counter::rx_packets), 0U);
        if (index == 1) {
            EXPECT_EQ(Program({"status", "-c", directory / "control"}).finish(), 0);
            ASSERT_TRUE(stream_until_lent(2));
        }
        sender.post_send(hw::SendOpcode::write, message, size_t{2} * message, message, 1);
        ASSERT_EQ(sender.wait(), hw::CompletionStatus::success);
        const Bytes target = guests[across(index)].data().subspan(size_t{2} * message, message);
        EXPECT_EQ(std::ranges::count(target, static_cast<std::byte>(index)), message);
        EXPECT_EQ(sender.counter(hw::Counter::retransmitted_packets), 0U);
    }
}

TEST_P(Threads, GuestsLeaveAndComeWhileTheirAdaptersAreLent) {
    ASSERT_TRUE(stream_until_lent(2));
    guests.clear();
    for (u32 index = 0; index < count; ++index)
        EXPECT_EQ(Guest(directory / std::to_string(index), index + 1).state(),
                  hw::DeviceState::running);
}

/// TSan holds a signal back until a copy is over.
struct StoppedThreads : Threads {};
INSTANTIATE_TEST_SUITE_P(, StoppedThreads, testing::Values(false));

TEST_P(StoppedThreads, WriteNothingAfterTheLease) {
    streamed = 8 << 20;
    for (u32 index = 0; index < count; index += 2)
        std::ranges::fill(guests[index].data(), std::byte{1});
    ASSERT_TRUE(stream_until_lent(2));
    kill(server->pid(), SIGSTOP);
    waitpid(server->pid(), nullptr, WUNTRACED);
    for (u32 index = 1; index < count; index += 2) {
        guests[index].block().lease.store(0);
        std::ranges::fill(guests[index].data(), std::byte{0});
    }
    usleep(1'100'000); // a driver waits for longer
    kill(server->pid(), SIGCONT);
    for (u32 index = 1; index < count; index += 2) {
        ASSERT_TRUE(eventually([&] { return guests[index].state() == hw::DeviceState::failed; }));
        EXPECT_EQ(std::ranges::count(guests[index].data(), std::byte{1}), 0);
    }
}

} // namespace
} // namespace nohca::test
