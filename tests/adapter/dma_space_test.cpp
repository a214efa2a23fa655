// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The DMA map table, and the guard on guest memory.
#include <random>

#include <gtest/gtest.h>

#include "adapter/pci/dma_space.hpp"
#include "client.hpp"

namespace nohca::test {
namespace {

constexpr auto reading = pci::DmaDirection::read;
constexpr auto writing = pci::DmaDirection::write;
constexpr u64 page = 4096;

class DmaSpace : public testing::Test {
protected:
    DmaSpace() { space.set_bus_master(true); }

    pci::Status add(u64 address, u64 size, u64 offset = 0, bool writable = true) {
        return space.add({address, size, offset, true, writable}, ram.copy_of_file());
    }

    Ram ram{256 * page};
    pci::DmaSpace space;
};

TEST_F(DmaSpace, ReachesExactlyWhatIsMapped) {
    ASSERT_TRUE(add(8 * page, 2 * page, page));
    EXPECT_TRUE(space.translate(8 * page - 1, 2, reading).empty());
    EXPECT_TRUE(space.translate(10 * page, 1, reading).empty());
    const Bytes end = space.translate(10 * page - 3, 100, writing);
    ASSERT_EQ(end.size(), 3U);
    end[0] = std::byte{42};
    EXPECT_EQ(ram.bytes()[3 * page - 3], std::byte{42});
}

TEST_F(DmaSpace, CachedTranslationsKeepPermissionsAndBusMaster) {
    ASSERT_TRUE(add(0, page, 0, false));
    EXPECT_FALSE(space.translate(0, 1, reading).empty());
    EXPECT_TRUE(space.translate(0, 1, writing).empty());
    space.set_bus_master(false);
    EXPECT_TRUE(space.translate(0, 1, reading).empty());
}

TEST_F(DmaSpace, RefusesWhatItCannotHonour) {
    ASSERT_TRUE(add(4 * page, 4 * page));
    EXPECT_EQ(add(7 * page, page).error(), std::errc::file_exists);
    EXPECT_EQ(add(0, 5 * page).error(), std::errc::file_exists);
    EXPECT_FALSE(add(20 * page, 0));
    EXPECT_FALSE(add(20 * page + 8, page));
    EXPECT_FALSE(add(-page, 2 * page));
    EXPECT_FALSE(add(20 * page, 2 * page, 255 * page));
    EXPECT_FALSE(add(20 * page, 2 * page, -page));
    EXPECT_FALSE(space.remove(5 * page, 8 * page));
    EXPECT_FALSE(space.remove(0, 5 * page));
    EXPECT_EQ(space.translate(4 * page, 9 * page, writing).size(), 4 * page);
    EXPECT_TRUE(add(-page, page));
}

TEST_F(DmaSpace, HoldsAllTheMapsOfAnIommu) {
    for (u64 i = 0; i < 256; ++i)
        ram.bytes()[i * page] = std::byte(i);
    for (u64 i = 0; i < 65535; ++i)
        ASSERT_TRUE(add(2 * i * page, page, i % 251 * page));
    EXPECT_EQ(add(page, page).error(), std::errc::no_space_on_device);

    std::vector<bool> mapped(65535, true);
    std::mt19937 random(1);
    for (int step = 0; step < 100'000; ++step) {
        const u64 i = random() % (step % 2 == 0 ? mapped.size() - 1 : 2000);
        const Bytes found = space.translate(2 * i * page, 1, reading);
        ASSERT_EQ(!found.empty(), mapped[i]);
        ASSERT_TRUE(found.empty() || found[0] == std::byte(i % 251));
        if (step % 101 == 0) {
            ASSERT_TRUE(space.remove(2 * i * page, 4 * page));
            mapped[i] = mapped[i + 1] = false;
            ASSERT_TRUE(space.translate(2 * i * page, 1, reading).empty());
        }
    }
}

TEST_F(DmaSpace, ACopyThatResumesWithoutTheLeaseWritesNothing) {
    pci::MemoryFile::install_handlers();
    ASSERT_TRUE(add(0, 2 * page));
    ram.bytes()[0] = std::byte{5};
    space.accept_lease(hw::DmaAddress{0});
    space.guard_lease(hw::DmaAddress{0});
    volatile std::byte* target = space.translate(page, page, writing).data();

    std::raise(SIGCONT);
    target[0] = std::byte{1};
    EXPECT_FALSE(space.tripped());
    ram.bytes()[0] = std::byte{6};
    std::raise(SIGCONT);
    target[1] = std::byte{2};
    EXPECT_EQ(ram.bytes()[page], std::byte{1});
    EXPECT_EQ(ram.bytes()[page + 1], std::byte{0});

    EXPECT_EQ(space.recover(), pci::Guard::Trip::lease_lost);
    target[2] = std::byte{3};
    EXPECT_EQ(ram.bytes()[page + 2], std::byte{3});
}

} // namespace
} // namespace nohca::test
