// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A client outlives its server: the keeper answers it, and hands it to the next.
#include <csignal>
#include <fstream>

#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <sys/wait.h>

#include <gtest/gtest.h>

#include "adapter/keeper/keeper.hpp"
#include "client.hpp"

namespace nohca::test {
namespace {

using hw::DeviceState;
using vfio::Command;

class Keeper : public testing::Test {
protected:
    std::optional<Program>& serve(std::vector<std::string> more = {}) {
        more.insert(more.begin(), {"serve", path, "--control", directory / "control"});
        EXPECT_TRUE(server.emplace(more).ready());
        return server;
    }

    pid_t keeper() const {
        const std::string pid = std::to_string(server->pid());
        pid_t child = 0;
        std::ifstream("/proc/" + pid + "/task/" + pid + "/children") >> child;
        return child;
    }

    void stop_server() const {
        kill(server->pid(), SIGSTOP);
        waitpid(server->pid(), nullptr, WUNTRACED);
    }

    /// As a driver does it, which knows nothing of what QEMU has told the server.
    void expect_adapter_back() {
        ASSERT_TRUE(eventually([&] { return client.state() == DeviceState::reset; }));
        client.start();
        EXPECT_EQ(client.query().mac[0], 2);
    }

    Directory directory;
    std::string path = directory / "a";
    std::optional<Program> server;
    Client client{(serve(), path)};
};

TEST_F(Keeper, EachNewServerFindsTheMapsAndTheInterruptRoutes) {
    client.write(Client::config, client.capability(PCI_CAP_ID_MSIX),
                 u32{PCI_MSIX_FLAGS_ENABLE} << 16);
    const os::Descriptor interrupt = client.route(VFIO_PCI_MSIX_IRQ_INDEX, 0);
    client.bring_up();
    for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
        server->finish(signal);
        EXPECT_EQ(client.state(), DeviceState::absent);
        EXPECT_EQ(client.read(Client::config, PCI_VENDOR_ID) & 0xffff, hw::pci_vendor);
        u64 count = 0;
        if (readable(interrupt, 0))
            read_all(interrupt, bytes_of(count));

        serve();
        expect_adapter_back();
        EXPECT_TRUE(readable(interrupt));
    }
}

TEST_F(Keeper, AGuestCanBootWithoutAServer) {
    client.bring_up();
    server->finish(SIGKILL);
    const vfio::DmaUnmap all{.size = sizeof(all), .flags = VFIO_DMA_UNMAP_FLAG_ALL};
    EXPECT_EQ(client.call(Command::dma_unmap, bytes_of(all)).error, 0);
    EXPECT_EQ(client.call(Command::device_reset, {}).error, 0);
    EXPECT_EQ(client.read(Client::config, PCI_COMMAND) & 0xffff, 0);
    client.map_ram();
    client.enable();

    serve();
    expect_adapter_back();
}

TEST_F(Keeper, MoreMapsThanAChannelHoldsArriveAndNoneThatWasRemoved) {
    constexpr u64 maps = 3000;
    const auto map_page = [](u64 page) {
        return vfio::DmaMap{sizeof(vfio::DmaMap), VFIO_DMA_MAP_FLAG_READ, 0, page * 8192, 4096};
    };
    const std::vector file{client.ram.file().get()};
    const pid_t stalled = keeper();
    kill(stalled, SIGSTOP);
    u64 sent = 0;
    const auto send_map = [&] {
        client.send(Command::dma_map, bytes_of(map_page(sent++)), file, vfio::Header::no_reply);
    };
    // Once the channel is full, the server stops reading, and the client's socket fills too.
    while (sent < maps && writable(client.socket, 200))
        send_map();
    kill(stalled, SIGCONT);
    while (sent < maps)
        send_map();
    const vfio::DmaUnmap removal{.size = sizeof(removal), .address = 7 * u64{8192}, .length = 4096};
    EXPECT_EQ(client.call(Command::dma_unmap, bytes_of(removal)).error, 0);
    client.bring_up();

    server->finish(SIGKILL);
    serve();
    expect_adapter_back();
    for (u64 page = 0; page < maps; ++page)
        ASSERT_EQ(client.call(Command::dma_map, bytes_of(map_page(page)), file).error,
                  page == 7 ? 0 : EEXIST)
            << page;
}

TEST_F(Keeper, AGuestKeepsItsKindOfInterrupt) {
    client.bring_up();
    server->finish(SIGTERM);
    serve({"--hot-plug"});
    expect_adapter_back();
    EXPECT_NE(client.capability(PCI_CAP_ID_MSIX), 0);
    client.socket = {};
    EXPECT_NE(Client(path).capability(PCI_CAP_ID_MSI), 0);
}

TEST_F(Keeper, AnAdapterThatIsAddedAgainGetsItsGuestBack) {
    client.bring_up();
    EXPECT_EQ(Program({"remove", "a", "--force", "-c", directory / "control"}).finish(), 0);
    EXPECT_EQ(client.state(), DeviceState::absent);
    EXPECT_EQ(Program({"add", path, "-c", directory / "control"}).finish(), 0);
    expect_adapter_back();
}

TEST_F(Keeper, AnswersForAStoppedServerWhichThenLeavesTheGuestsMemoryAlone) {
    client.bring_up();
    stop_server();
    // The lease stands, since no driver has been told of the reset.
    EXPECT_EQ(client.call(Command::device_reset, {}).error, 0);
    client.enable();
    const u32 beat = client.block().heartbeat.load();
    kill(server->pid(), SIGCONT);
    ASSERT_TRUE(eventually([&] { return client.state() == DeviceState::reset; }));
    EXPECT_EQ(client.block().heartbeat.load(), beat);
    expect_adapter_back();
}

TEST_F(Keeper, NobodyAnswersARequestThatQemuMayHaveForgotten) {
    client.bring_up();
    const pid_t both = keeper();
    kill(both, SIGSTOP);
    stop_server();
    const vfio::RegionAccess magic{.offset = raw(hw::Register::magic), .count = 4};
    client.send(Command::region_read, bytes_of(magic));
    EXPECT_FALSE(readable(client.socket, 4600));
    kill(both, SIGCONT);
    kill(server->pid(), SIGCONT);

    const u32 beat = client.block().heartbeat.load();
    ASSERT_TRUE(eventually([&] { return client.block().heartbeat.load() - beat > 1; }));
    EXPECT_FALSE(readable(client.socket, 0));
    EXPECT_EQ(client.state(), DeviceState::running);
}

TEST_F(Keeper, GivesNothingToAnotherUserAndEndsWithItsGuest) {
    const std::string process = "/proc/" + std::to_string(keeper());
    client.bring_up();
    server->finish(SIGKILL);

    const os::Address name = os::Address::abstract(keeper::name_for(path));
    ASSERT_EQ(seteuid(65534), 0) << "this test needs root";
    const os::Descriptor intruder = os::connect_to(name);
    ASSERT_EQ(seteuid(0), 0);
    char note = 0;
    ASSERT_TRUE(readable(intruder));
    EXPECT_EQ(read(intruder.get(), &note, 1), 0);

    EXPECT_TRUE(std::filesystem::exists(process + "/exe"));
    client.socket = {};
    EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(process + "/exe"); }));
}

} // namespace
} // namespace nohca::test
