// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RDMA through the real program, by each way that it has to carry it.
#include <csignal>
#include <cstring>
#include <random>

#include <sys/wait.h>

#include <gtest/gtest.h>

#include "guest.hpp"

namespace nohca::test {
namespace {

using hw::CompletionStatus;
using hw::SendOpcode;

constexpr u32 length = (4 << 20) + 1; // far more than a staging ring holds

void fill(Bytes bytes, u64 seed) {
    std::mt19937_64 random(seed);
    for (size_t i = 0; i + sizeof(u64) <= bytes.size(); i += sizeof(u64))
        store_to(&bytes[i], random());
}

bool same(const Guest& a, size_t in_a, const Guest& b, size_t in_b) {
    return std::memcmp(&a.data()[in_a], &b.data()[in_b], length) == 0;
}

class Traffic : public testing::Test {
protected:
    void serve(std::vector<std::string> arguments) {
        arguments.insert(arguments.begin(), "serve");
        servers.push_back(std::make_unique<Program>(arguments));
        ASSERT_TRUE(servers.back()->ready()) << servers.back()->errors();
    }

    void connect() {
        a.emplace(directory / "a", 1);
        b.emplace(directory / "b", 2);
        a->connect_to(*b);
        b->connect_to(*a);
    }

    /// Both sides write and read at once.
    void exchange() {
        fill(a->data().first(length + 8), ++seed);
        fill(b->data().first(length + 8), ++seed);
        for (Guest* guest : {&*a, &*b}) {
            guest->post_send(SendOpcode::write, 1, 8 << 20, length);
            guest->post_send(SendOpcode::read, 16 << 20, 3, length);
        }
        for (Guest* guest : {&*a, &*a, &*b, &*b})
            ASSERT_EQ(guest->wait(), CompletionStatus::success);
        EXPECT_TRUE(same(*a, 1, *b, 8 << 20));
        EXPECT_TRUE(same(*b, 1, *a, 8 << 20));
        EXPECT_TRUE(same(*a, 16 << 20, *b, 3));
        EXPECT_TRUE(same(*b, 16 << 20, *a, 3));
    }

    Directory directory;
    std::vector<std::unique_ptr<Program>> servers;
    std::optional<Guest> a;
    std::optional<Guest> b;
    u64 seed = 0;
};

TEST_F(Traffic, WithinOneServer) {
    serve({directory / "a", directory / "b"});
    connect();
    exchange();
    EXPECT_EQ(a->counter(hw::Counter::retransmitted_packets), 0U);
}

TEST_F(Traffic, AsCapturedPackets) {
    serve({directory / "a", directory / "b", "--capture", directory / "pcap"});
    connect();
    exchange();
    EXPECT_EQ(servers[0]->finish(SIGTERM), 0);
    EXPECT_GT(std::filesystem::file_size(directory / "pcap"), 4 * length);
}

TEST_F(Traffic, BetweenTwoServers) {
    serve({directory / "a", "--listen", directory / "hub"});
    serve({directory / "b", "--connect", directory / "hub"});
    connect();
    exchange();
    EXPECT_EQ(a->counter(hw::Counter::rx_bad_icrc), 0U);
}

TEST_F(Traffic, ThroughAHubThatIsKilledAndComesBack) {
    serve({"--listen", directory / "hub"});
    serve({directory / "a", "--connect", directory / "hub"});
    serve({directory / "b", "--connect", directory / "hub"});
    connect();
    exchange();

    servers[0]->finish(SIGKILL);
    a->post_send(SendOpcode::write, 0, 24 << 20, length);
    serve({"--listen", directory / "hub"});
    EXPECT_EQ(a->wait(), CompletionStatus::success);
    EXPECT_TRUE(same(*a, 0, *b, 24 << 20));
    exchange();
}

// Most of the server's time goes into copies here, so most of these stops find it in one.
TEST_F(Traffic, AServerStoppedInMidCopyWritesNothingAfterTheLease) {
    for (int attempt = 0; attempt < 10; ++attempt) {
        servers.clear();
        serve({directory / "a", directory / "b"});
        connect();
        const Bytes target = b->data().first(length);
        fill(a->data().first(length), 1);
        for (int i = 0; i < 250; ++i)
            a->post_send(SendOpcode::write, 0, 0, length);
        ASSERT_EQ(a->wait(), CompletionStatus::success);
        kill(servers[0]->pid(), SIGSTOP);
        waitpid(servers[0]->pid(), nullptr, WUNTRACED);

        b->block().lease.store(0);
        std::ranges::fill(target, std::byte{0});
        kill(servers[0]->pid(), SIGCONT);
        ASSERT_TRUE(eventually([&] { return b->state() == hw::DeviceState::failed; }));
        ASSERT_EQ(std::ranges::count(target, std::byte{0}), length);
        ASSERT_EQ(a->state(), hw::DeviceState::running);
    }
}

TEST_F(Traffic, AdaptersThatStartAnewDoNotAllBeginWithOneQpNumber) {
    serve({directory / "a", directory / "b", directory / "c"});
    connect();
    EXPECT_FALSE(a->qp() == b->qp() && b->qp() == Guest(directory / "c", 3).qp());
}

} // namespace
} // namespace nohca::test
