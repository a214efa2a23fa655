// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Small parts of the host program: vfio-user messages, the memory quota, and the choice to spin.
#include <random>

#include <gtest/gtest.h>

#include "adapter/card.hpp"
#include "adapter/contention.hpp"
#include "adapter/crowd_gauge.hpp"
#include "adapter/vfio/session.hpp"
#include "client.hpp"

namespace nohca::test {
namespace {

using firmware::millisecond;
using firmware::Time;

TEST(MessageReader, DescriptorsStayWithTheirMessageHoweverTheStreamIsCut) {
    constexpr size_t size = 24;
    std::array<std::byte, 3 * size> stream{};
    for (u16 id = 0; id < 3; ++id)
        store_to(&stream[id * size], vfio::Header{.id = id, .size = size});

    for (size_t cut = size + 1; cut <= 2 * size; ++cut) {
        vfio::MessageReader reader;
        std::vector<size_t> descriptor_counts;
        const auto feed = [&](ConstBytes bytes, size_t descriptors) {
            std::ranges::copy(bytes, reader.space().begin());
            reader.received(bytes.size(), std::vector<os::Descriptor>(descriptors));
            while (const auto message = reader.next().value()) {
                EXPECT_EQ(message->header.id, descriptor_counts.size());
                descriptor_counts.push_back(message->descriptors.size());
            }
        };
        feed(Bytes(stream).first(5), 0);
        feed(Bytes(stream).first(cut).subspan(5), 2);
        feed(Bytes(stream).subspan(cut), 0);
        EXPECT_EQ(descriptor_counts, (std::vector<size_t>{0, 2, 0}));
    }
}

TEST(MessageReader, DescriptorsCannotPileUp) {
    vfio::MessageReader reader;
    for (int i = 0; i < 3; ++i)
        reader.received(1, std::vector<os::Descriptor>(vfio::max_descriptors));
    EXPECT_FALSE(reader.next());
}

TEST(Session, EveryRequestGetsOneWellFormedReply) {
    const adapter::Clock clock;
    fabric::Switch fabric(clock.now());
    adapter::Card card("card", mac(1), clock, fabric);
    os::Poller poller;
    vfio::Session session(card.function(), poller);
    const Ram ram(1 << 16);

    // Values that mean something in some field, and the ends of each range.
    constexpr std::array<u32, 16> words{0, 0, 0, 0,    0,    0,    1,        2,
                                        4, 6, 7, 0x10, 0x24, 4096, 1U << 31, ~0U};
    std::mt19937 random(1);
    size_t accepted = 0;
    for (u16 id = 0; id < 60'000; ++id) {
        std::vector<u32> body(random() % 10);
        std::ranges::generate(body, [&] { return words[random() % words.size()]; });
        vfio::Message message{{.id = id, .command = vfio::Command(random() % 17)},
                              std::as_bytes(std::span(body))};
        while (random() % 3 == 0)
            message.descriptors.push_back(ram.copy_of_file());
        session.handle(std::move(message));
        card.run();

        const std::vector<std::byte> reply = std::exchange(session.replies(), {});
        ASSERT_GE(reply.size(), sizeof(vfio::Header));
        const auto header = load_from<vfio::Header>(reply.data());
        ASSERT_EQ(header.id, id);
        ASSERT_EQ(header.size, reply.size());
        ASSERT_LE(header.size, vfio::max_message);
        ASSERT_EQ((header.flags & vfio::Header::failed) != 0, header.error != 0);
        accepted += header.error == 0 ? 1 : 0;
    }
    EXPECT_GT(accepted, 5000U);
}

TEST(QuotaHeap, MemoryIsZeroedAndStaysWithinTheQuota) {
    adapter::QuotaHeap heap(1 << 20);
    EXPECT_EQ(heap.allocate(SIZE_MAX), nullptr);
    for (const size_t size : {100'000, 600'000, 100'000}) {
        std::vector<std::byte*> blocks;
        while (void* block = heap.allocate(size))
            blocks.push_back(static_cast<std::byte*>(block));
        EXPECT_EQ(blocks.size(), (1 << 20) / size);
        for (std::byte* block : blocks) {
            EXPECT_EQ(std::exchange(block[size - 1], std::byte{1}), std::byte{0});
            heap.release(block, size);
        }
    }
}

/// The part of ten seconds in which it would spin, if it lost `gap` in every `period` of spinning.
double spinning_part(adapter::Contention& contention, Time& now, Time gap, Time period) {
    Time spun = 0;
    for (const Time end = now + 10'000 * millisecond; now < end; now += period) {
        if (contention.may_spin(now)) {
            spun += period;
            contention.lost(gap, now);
        }
    }
    return double(spun) / (10'000 * millisecond);
}

TEST(Contention, SpinsUnlessTheCoreIsSharedAndAgainOnceItIsFree) {
    adapter::Contention contention;
    Time now = 1000 * millisecond;
    EXPECT_EQ(spinning_part(contention, now, millisecond, 10 * millisecond), 1);
    EXPECT_EQ(spinning_part(contention, now, 30 * millisecond, 1000 * millisecond), 1);
    EXPECT_LT(spinning_part(contention, now, 3 * millisecond, 6 * millisecond), 0.1);
    EXPECT_GT(spinning_part(contention, now, millisecond, 10 * millisecond), 0.95);
}

TEST(CrowdGauge, AdvisesOnlyWhileThreadsWaitAndForAWhileAfter) {
    using enum hw::Crowding;
    adapter::CrowdGauge gauge;
    Time now = 1000 * millisecond;
    const auto run = [&](u32 milliseconds, bool waiting, bool working) {
        for (; milliseconds != 0; --milliseconds) {
            gauge.sample(waiting, now += millisecond);
            gauge.note_round(working, now);
        }
        return gauge.advice(now);
    };
    EXPECT_EQ(run(100, false, true), none);
    EXPECT_EQ(run(1, true, true), none);
    EXPECT_EQ(run(1, true, true), bulk);
    EXPECT_EQ(run(10, false, false), crowded);
    EXPECT_EQ(run(1000, false, true), none);
}

} // namespace
} // namespace nohca::test
