// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What one client must not be able to do to another: hold the wire, the CPU or a lock.
#include "board/kernel.hpp"
#include "fixture.hpp"

namespace nohca::sim {
namespace {

constexpr u32 mib = 1U << 20;
constexpr Link large_packets{.mtu = hw::Mtu::bytes_4096};

/// Whether their packets wait for ARP or in a traffic class that takes nothing, and how many.
struct DeadPeers : testing::TestWithParam<std::tuple<bool, u8>> {};
INSTANTIATE_TEST_SUITE_P(, DeadPeers, testing::Combine(testing::Bool(), testing::Values(3, 40)));

TEST_P(DeadPeers, LeaveTheWireToAHealthyQp) {
    const auto [unresolved, peers] = GetParam();
    World world;
    Host& host = world.add_host({.watch_time = 0, .kernel_cpus = 1});
    Process& a = host.spawn();
    Process& b = world.add_host({.watch_time = 0}).spawn();
    Process& other = host.spawn();
    Region& local = a.create_region(64);
    Region& remote = b.create_region(64);
    Region& large = other.create_region(mib);
    const Pair healthy = connect(a, b, large_packets);

    for (u8 peer = 0; peer < peers; ++peer) {
        Qp& qp = other.create_qp();
        nohca_qp_attr attributes = qp.attributes_towards(healthy.server, large_packets);
        attributes.path.destination[15] = 100 + peer;
        nohca_soft& kernel = host.adapter().kernel();
        (unresolved ? kernel.unresolved : kernel.stuck)
            .insert(std::to_array(attributes.path.destination));
        qp.bring_up(attributes);
        qp.post({.opcode = Op::write, .sges = {large.sge()}});
    }

    Time worst = 0;
    for (const Time end = world.now() + second; world.now() < end;) {
        world.run_for(10 * millisecond);
        const Time start = world.now();
        ASSERT_TRUE(healthy.client.run({0, Op::write, {local.sge()}, remote.at()}).ok());
        worst = std::max(worst, world.now() - start);
    }
    // With more stuck destinations than lanes, it waits once until a lane is known to be stuck.
    EXPECT_LT(worst, unresolved || peers < NOHCA_LANES ? millisecond : 300 * millisecond);
}

/// The opcode, and whether the boards are kernels.
struct CrowdAtOneHost : testing::TestWithParam<std::tuple<Op, bool>> {};
INSTANTIATE_TEST_SUITE_P(Crowd, CrowdAtOneHost,
                         testing::Combine(testing::Values(Op::read, Op::write, Op::send),
                                          testing::Bool()));

// The data is four times what the kernel queues, and the hub is as slow as an emulated guest.
TEST_P(CrowdAtOneHost, IsSlowedDownAndNeverFailed) {
    constexpr u32 qps = 1024;
    constexpr u32 length = 64 * 1024;
    const auto [opcode, in_kernel] = GetParam();
    World world;
    world.network().path = Path::wire;
    HostOptions options{.watch_time = 0, .kernel_cpus = in_kernel ? 1U : 0U, .slowness = 150};
    Process& hub = world.add_host(options).spawn();
    options.slowness = 1;
    std::array<Region*, 4> sources{};
    for (Region*& source : sources)
        source = &world.add_host(options).spawn().create_region(length).randomize();
    Region& target = hub.create_region(qps * length);

    std::vector<Pair> pairs;
    pairs.reserve(qps);
    for (u32 i = 0; i < qps; ++i)
        pairs.push_back(connect(hub, sources[i % 4]->process(), large_packets,
                                {.send = {1, 1}, .receive = {1, 1}}));
    for (u32 i = 0; i < qps; ++i) {
        const Region& source = *sources[i % 4];
        const Sge place = target.sge(i * length, length);
        if (opcode == Op::send)
            pairs[i].client.post_receive(i, {place});
        if (opcode == Op::read)
            pairs[i].client.post({i, opcode, {place}, source.at()});
        else
            pairs[i].server.post({i, opcode, {source.sge()}, target.at(i * length)});
    }

    for (u32 i = 0; i < qps; ++i) {
        const Qp& requester = opcode == Op::read ? pairs[i].client : pairs[i].server;
        ASSERT_EQ(requester.send_cq().wait(60 * second).status, Status::success) << i;
        ASSERT_TRUE(
            same_bytes(sources[i % 4]->bytes(), target.bytes().subspan(i * length, length)));
    }
}

struct TinyStripes : testing::TestWithParam<std::tuple<Op, u32>> {};
INSTANTIATE_TEST_SUITE_P(, TinyStripes,
                         testing::Combine(testing::Values(Op::write, Op::read, Op::send),
                                          testing::Values(0, 1)));

// One colour of an RGB image is copied to another. That takes 10 ms in all.
TEST_P(TinyStripes, KeepTheCpuForOnlyAShortTurn) {
    constexpr u32 pixels = 256 * 1024;
    const auto [opcode, kernel_cpus] = GetParam();
    World world;
    Process& a = world.add_host({.kernel_cpus = kernel_cpus, .slowness = 1}).spawn();
    Region& image = a.create_region(3 * pixels).randomize();
    const auto [client, server] = connect(a, a, large_packets);
    const auto colour = [&](u32 offset) {
        const hw::Key key = a.create_indirect_key(1).key();
        const Send make{.opcode = Op::make_key,
                        .sges = {image.sge(offset, 1)},
                        .remote = {0, key},
                        .pattern = {.repeats = pixels, .access = full_access},
                        .skips = {2}};
        EXPECT_TRUE(client.run(make).ok());
        return key;
    };
    const hw::Key red = colour(0);
    const hw::Key green = colour(1);

    server.post_receive(0, {{0, pixels, raw(green)}});
    client.post({0, opcode, {{0, pixels, raw(red)}}, {0, green}});
    Time longest = 0;
    std::optional<Completion> completion;
    while (!(completion = client.send_cq().poll())) {
        const Time before = world.work;
        world.step();
        longest = std::max(longest, world.work - before);
    }
    EXPECT_TRUE(completion->ok());
    // A process's wake-up of the kernel board is 32 turns.
    EXPECT_LT(longest, (kernel_cpus != 0 ? 40 : 1) * 200 * microsecond);
    for (u32 pixel = 0; pixel < pixels; ++pixel) {
        if (image.bytes()[3 * pixel] != image.bytes()[3 * pixel + 1])
            FAIL() << "pixel " << pixel;
    }
}

// A command's caller may hold RTNL, and holds up all other commands.
TEST(KernelBoard, RunsNoTrafficInACommand) {
    World world;
    Host& host = world.add_host({.kernel_cpus = 1});
    Process& client = host.kernel_client();
    Qp& qp = connect(client, client).client;
    world.run_for(10 * millisecond);

    qp.post({.opcode = Op::write});
    bool up = false;
    nohca_link_rate rate{};
    check(nohca_core_query_port(host.core(), &up, &rate));
    EXPECT_EQ(host.counter(Counter::tx_packets), 0U);
    EXPECT_TRUE(qp.send_cq().wait().ok());
}

} // namespace
} // namespace nohca::sim
