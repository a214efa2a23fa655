// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Programs that lose their device under traffic, for tests/guest/outages.py.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <iostream>
#include <semaphore>
#include <sstream>
#include <thread>
#include <unistd.h>

#include <infiniband/nohcadv.h>
#include <nohca/hw/diagnostics.hpp>

#include "support/endurance.hpp"
#include "support/setup.hpp"
#include "support/traffic.hpp"

namespace checks {
namespace {

namespace hw = nohca::hw;

constexpr u32 block = 128 * kib;
/// A disk starts with this many blocks that never change, and as many that do.
constexpr u32 blocks = 4;

bool store(int disk, const Memory& buffer, u32 index, u64 seed) {
    fill(buffer.bytes(), seed);
    return pwrite(disk, buffer.bytes().data(), block, off_t{index} * block) == block;
}

/// A read may fail, but one that succeeds has to be right.
bool load(int disk, const Memory& buffer, u32 index, u64 seed) {
    std::memset(buffer.bytes().data(), 0, block);
    if (pread(disk, buffer.bytes().data(), block, off_t{index} * block) != block)
        return false;
    EXPECT(holds(buffer.bytes(), seed));
    return true;
}

void prepare(int disk) {
    const Memory buffer(block);
    for (u32 index = 0; index < blocks; ++index)
        EXPECT(store(disk, buffer, index, index));
    close(disk);
}

/// The disk may fail, or come back with the device.
void keep_disk_busy(const std::stop_token& stop, int disk, std::binary_semaphore& started) {
    const Memory buffer(block);
    for (u32 index = 0; index < blocks; ++index)
        EXPECT(load(disk, buffer, index, index));
    started.release();
    for (u64 seed = now(); !stop.stop_requested() &&
                           store(disk, buffer, blocks + seed % blocks, seed) &&
                           load(disk, buffer, blocks + seed % blocks, seed);)
        ++seed;
    close(disk);
}

/// Verbs and disk traffic on one incarnation of the device.
class Life {
public:
    explicit Life(int disk) : io_(keep_disk_busy, disk, std::ref(started_)) {
        started_.acquire();
        verbs_ = std::jthread([this] {
            endure(
                rig_, 5 * millisecond, [this] { started_.release(); },
                [this] {
                    lost_.release();
                    released_.acquire();
                });
        });
        started_.acquire();
    }
    Life(const Life&) = delete;
    ~Life() { released_.release(); }

    void await_loss() { lost_.acquire(); }

    void commit(hw::FaultKind kind, u64 amount) const {
        const hw::SetFault command{.fault = {.kind = kind, .amount = amount}};
        nohca::le32 reply{};
        EXPECT_OK(nohcadv_diagnose(rig_.context, nohca::raw(hw::Opcode::set_fault), &command,
                                   sizeof(command), &reply, sizeof(reply)));
    }

    void silence() const {
        commit(hw::FaultKind::mailbox_timeout, 1);
        EXPECT(!ibv_alloc_pd(rig_.context));
    }

private:
    Rig rig_;
    std::binary_semaphore started_{0};
    std::binary_semaphore lost_{0};
    std::binary_semaphore released_{0};
    std::jthread io_;
    std::jthread verbs_;
};

} // namespace

/// Says "running" once all is under way, and "lost" once the device is. SIGUSR1 then ends it.
PROGRAM(endure) {
    sigset_t go_on{};
    sigaddset(&go_on, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go_on, nullptr);
    endure(
        rig, number_argument("pause_us", 0) * microsecond, [] { std::puts("running"); },
        [&] {
            std::puts("lost");
            int signal = 0;
            sigwait(&go_on, &signal);
        });
    // A device that is gone has no counters to look for leaks in.
    rig.pd.reset();
    rig.context.reset();
    std::_Exit(0);
}

/// Outlives one device after another, taking orders line by line. It does a shell's work itself,
/// because the debug kernel takes longer to start a few programs than to recover a device.
PROGRAM(survive) {
    rig.pd.reset();
    rig.context.reset();
    const auto open_disk = [] { return connect_disk(argument("target"), argument("nqn")); };
    prepare(open_disk());

    std::optional<Life> life;
    u32 done = 0;
    for (std::string line; std::getline(std::cin, line); std::printf("done %u.\n", ++done)) {
        trying("%s", line.c_str());
        std::string order, path, text;
        std::istringstream(line) >> order >> path >> text;
        if (order == "start") {
            bring_up(argument("address"));
            life.reset();
            life.emplace(open_disk());
        } else if (order == "write") {
            EXPECT_OK(write_file(path, text));
        } else if (life && order == "await-loss") {
            life->await_loss();
        } else if (life && order == "fail") {
            life->commit(hw::FaultKind::fatal, 20);
        } else if (life && order == "silence") {
            life->silence();
        } else {
            fail("a known order");
        }
    }
    fail("a signal to end it");
}

} // namespace checks
