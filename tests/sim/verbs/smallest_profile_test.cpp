// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver on the smallest card that Documentation/hardware-interface.md allows.
#include <nohca/hw/diagnostics.hpp>

#include "verbs.hpp"

namespace nohca::sim {
namespace {

using hw::Opcode;

constexpr Flags<hw::Feature> smallest_features = hw::Feature::ethernet;

/// The limits of features that it lacks mean nothing, so they are not 0 here.
constexpr hw::Limits smallest_limits{.max_region_size = 1U << 20,
                                     .page_sizes = page_size,
                                     .max_contexts = 2,
                                     .max_pds = 4,
                                     .max_keys = 8,
                                     .max_cqs = 8,
                                     .max_cq_depth = 1024,
                                     .max_qps = 4,
                                     .max_srqs = 99,
                                     .max_work_depth = 512,
                                     .max_sges = 2,
                                     .max_inline = 0,
                                     .max_message = 1U << 20,
                                     .max_reads = 1,
                                     .max_fast_pages = 99,
                                     .max_gids = 4,
                                     .max_groups = 99,
                                     .max_group_members = 99,
                                     .max_vectors = 1,
                                     .max_interface_mtu = 1500,
                                     .max_rules = 99};

constexpr Link link{.max_reads = 1};
constexpr QpOptions small_qp{.send = {16, 2}, .receive = {16, 2}};

template <hw::Command Command>
Command payload_as(const hw::Request& request) {
    return load_from<Command>(request.payload.data());
}

bool is_plain(const hw::CreateKey& key) {
    constexpr Flags<Access> rights{Access::local_write, Access::remote_write, Access::remote_read,
                                   Access::zero_based};
    return (key.kind == hw::KeyKind::region || key.kind == hw::KeyKind::dma) &&
           rights.has(key.access) && (key.memory.length == 0 || key.memory.page_shift == 12);
}

bool is_plain(const hw::CreateQp& qp) {
    return (qp.type == QpType::rc || qp.type == QpType::gsi || qp.type == QpType::ethernet) &&
           qp.srq == hw::SrqNum::none &&
           std::max(qp.send.depth.get(), qp.receive.depth.get()) <= smallest_limits.max_work_depth;
}

bool in_profile(const hw::Request& request) {
    using enum Opcode;
    switch (request.opcode) {
    case query_device:
    case query_counters:
    case query_port:
    case set_gid:
    case create_context:
    case destroy_context:
    case create_pd:
    case destroy_pd:
    case destroy_key:
    case destroy_cq:
    case destroy_qp:
    case modify_qp:
    case query_qp:
        return true;
    case create_eq:
        return payload_as<hw::CreateEq>(request).vector == 0;
    case set_port:
        return payload_as<hw::SetPort>(request).interface_mtu <= smallest_limits.max_interface_mtu;
    case create_key:
        return is_plain(payload_as<hw::CreateKey>(request));
    case replace_region:
        return is_plain(payload_as<hw::ReplaceRegion>(request).region);
    case create_cq: {
        const auto cq = payload_as<hw::CreateCq>(request);
        return cq.vector == 0 && cq.flags.get().empty() &&
               cq.shape.depth <= smallest_limits.max_cq_depth;
    }
    case create_qp:
        return is_plain(payload_as<hw::CreateQp>(request));
    default:
        return false;
    }
}

hw::ControlBlock& control_block(Host& host) {
    const Bytes block = host.dma().reach(*host.adapter().device().lease_address(),
                                         sizeof(hw::ControlBlock), firmware::DmaDirection::write);
    return *reinterpret_cast<hw::ControlBlock*>(block.data());
}

/// Its firmware never polls, and is made to report the profile. Any command outside the profile
/// fails the test.
Host& add_smallest_host(World& world) {
    Host& host = world.add_host({.polls = false, .start = false});
    host.adapter().on_command = [](const hw::Request& request) {
        EXPECT_TRUE(in_profile(request)) << "command 0x" << std::hex << raw(request.opcode.get());
    };
    host.adapter().on_answer = [&host, answered = 0]() mutable {
        if (answered++ != 0)
            return;
        hw::ControlBlock& block = control_block(host);
        ASSERT_EQ(block.requests[0].opcode.get(), Opcode::query_device);
        auto info = load_from<hw::DeviceInfo>(block.answers[0].payload.data());
        info.features = smallest_features;
        info.limits = smallest_limits;
        store_to(block.answers[0].payload.data(), info);
    };
    host.start();
    return host;
}

/// `a` has the smallest card, and `b` a whole nohca adapter.
struct SmallestProfile : testing::TestWithParam<Variant> {
    SmallestProfile() { world.network().path = GetParam().path; }

    World world;
    Host& host = add_smallest_host(world);
    Process& a = GetParam().kernel ? host.kernel_client() : host.spawn();
    Process& b = world.add_host().spawn();
};
NOHCA_VARIANTS(SmallestProfile, Variant{false, Path::wire}, Variant{true, Path::wire});

TEST_P(SmallestProfile, TheDriverAdvertisesOnlyWhatItHas) {
    const nohca_caps& caps = host.caps();
    EXPECT_EQ(caps.features, smallest_features.bits());
    EXPECT_TRUE(caps.ethernet);
    EXPECT_FALSE(caps.heartbeat || caps.atomics || caps.placement || caps.resize ||
                 caps.moderation || caps.timestamps || caps.xrc || caps.raw_ethernet);
    EXPECT_EQ(caps.max_windows | caps.max_fast_pages | caps.max_srqs | caps.max_groups |
                  caps.max_group_members | caps.max_inline,
              0U);
    EXPECT_EQ((std::vector<u64>{caps.completion_vectors, caps.page_sizes, caps.max_sges,
                                caps.max_reads, caps.max_work_depth, caps.max_cq_depth}),
              (std::vector<u64>{1, page_size, 2, 1, 512, 1024}));

    for (u8 opcode = 0; opcode <= raw(Op::segment); ++opcode)
        EXPECT_EQ(hw::offers(smallest_features, Op{opcode}), Op{opcode} <= Op::read) << +opcode;
}

TEST_P(SmallestProfile, WhatItLacksIsRefusedWithoutACommand) {
    Cq& cq = a.create_cq();
    Qp& qp = a.create_qp(small_qp);
    const u64 commands = host.counter(Counter::commands);

    for (const QpType type : {QpType::uc, QpType::ud, QpType::xrc_send, QpType::xrc_receive})
        EXPECT_REFUSED(EOPNOTSUPP, a.create_qp({type, {}, {}, &cq, &cq}));
    EXPECT_REFUSED(EOPNOTSUPP, a.create_srq(4, 1));
    EXPECT_REFUSED(EOPNOTSUPP, a.create_window(1));
    EXPECT_REFUSED(EOPNOTSUPP, a.create_indirect_key(1));
    EXPECT_REFUSED(EOPNOTSUPP, a.create_fast_region(1));
    EXPECT_REFUSED(EOPNOTSUPP, a.create_region(1, {.access = Access::flush}));
    for (const hw::CqFlag flag : {hw::CqFlag::timestamps, hw::CqFlag::payload_in_entry})
        EXPECT_REFUSED(EOPNOTSUPP, a.create_cq({.flags = flag}));
    EXPECT_REFUSED(EOPNOTSUPP, cq.moderate(1, 1));
    EXPECT_REFUSED(EOPNOTSUPP, qp.attach({0xff, 0x0e}));
    EXPECT_REFUSED(EOPNOTSUPP, qp.detach({0xff, 0x0e}));
    if (!a.is_kernel()) {
        EXPECT_REFUSED(EOPNOTSUPP, a.create_qp({QpType::ethernet, {1, 1}, {1, 1}, &cq, &cq}));
        EXPECT_REFUSED(EOPNOTSUPP, cq.resize(1000));
    }

    u64 now = 0;
    u64 offset = 0;
    EXPECT_EQ(nohca_core_read_clock(a.core(), &now, &offset), -EOPNOTSUPP);
    const nohca_caller caller{.context = a.context(), .privileged = true};
    std::array<std::byte, hw::mailbox_payload> payload{};
    EXPECT_EQ(nohca_core_diagnose(a.core(), &caller, raw(Opcode::list_qp), &payload), -EOPNOTSUPP);
    EXPECT_EQ(nohca_core_set_creator(a.core(), &caller), 0);

    EXPECT_REFUSED(EINVAL, a.create_cq({.entries = 1024}));
    EXPECT_REFUSED(EINVAL, a.create_cq({.vector = 1}));
    for (const queues::WorkCapacity sends : {queues::WorkCapacity{513, 1}, {1, 3}, {1, 1, 1}})
        EXPECT_REFUSED(EINVAL, a.create_qp({QpType::rc, sends, {}, &cq, &cq}));
    EXPECT_REFUSED(EINVAL, a.create_region(smallest_limits.max_region_size + 1, {.access = {}}));
    EXPECT_EQ(host.counter(Counter::commands), commands);
}

TEST_P(SmallestProfile, SendsWritesAndReadsWorkWithAWakeUpForEachPost) {
    constexpr Flags<Access> habitual = hw::remote_access | Access::local_write | Access::bind;
    Region& local = a.create_region(10'000, {.access = habitual});
    local.reregister(habitual);
    Region& remote = b.create_region(10'000);
    const auto [client, server] = connect(a, small_qp, b, {}, link);

    for (const Op opcode :
         {Op::write, Op::write_immediate, Op::send, Op::send_immediate, Op::read}) {
        local.randomize();
        remote.randomize();
        server.post_receive(0, {remote.sge()});
        const u64 wakeups = host.counter(Counter::wakeups);
        client.send_cq().arm();
        client.post({.id = 1,
                     .opcode = opcode,
                     .sges = {local.sge(0, 3000), local.sge(3000, 7000)},
                     .remote = remote.at()});
        expect_events(client.send_cq(), {EventType::completion});
        expect_one(client.send_cq(), {1});
        EXPECT_EQ(local.contents(), remote.contents());
        EXPECT_EQ(host.counter(Counter::wakeups), wakeups + 1);
    }

    remote.randomize();
    client.post_receive(2, {local.sge()});
    EXPECT_TRUE(server.run({.sges = {remote.sge()}}).ok());
    expect_one(client.receive_cq(), {2});
    EXPECT_EQ(local.contents(), remote.contents());

    client.move_to(QpState::error);
    client.post_receive(3, {});
    expect_one(client.receive_cq(), {3, Status::flushed});
}

// With the sizes that ib_mad and the netdev ask for.
TEST_P(SmallestProfile, TheKernelsOwnQueuesFitAndQp1CarriesDatagrams) {
    Process& kernel = host.kernel_client();
    kernel.create_dma_key();
    Cq& sent = kernel.create_cq({.entries = 128});
    Cq& received = kernel.create_cq({.entries = 512});
    kernel.create_qp({QpType::ethernet, {128, 1}, {512, 1}, &sent, &received})
        .bring_up({.port = 1});

    Cq& cq = kernel.create_cq({.entries = 128 + 512});
    Qp& ours = kernel.create_qp({QpType::gsi, {128, 2}, {512, 1}, &cq, &cq});
    ours.bring_up();
    Qp& theirs = b.host().kernel_client().create_qp({.type = QpType::gsi});
    theirs.bring_up();
    Region& inbox = theirs.process().create_region(hw::grh_size);
    theirs.post_receive(1, {inbox.sge()});
    EXPECT_TRUE(ours.run({.to = theirs.address()}).ok());
    expect_one(theirs.receive_cq(), {1});
}

TEST_P(SmallestProfile, WithoutAHeartbeatOnlyAnUnansweredCommandMeansDeath) {
    Qp& client = connect(a, small_qp, b, {}, link).client;
    client.post_receive(1, {});
    host.adapter().paused = true;
    world.run_for(60 * second);
    EXPECT_EQ(host.death(), "");

    EXPECT_REFUSED(ENODEV, a.create_cq());
    expect_one(client.receive_cq(), {1, Status::flushed, Cause::device_dead});
}

} // namespace
} // namespace nohca::sim
