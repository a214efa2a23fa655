// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// nohca-bench-native: the firmware's speed with no emulator in the way, as JSON.
//
// It runs the real queue code and firmware on the simulator's board, in real time. With the
// arguments BATCH and POSTS it only makes those posts of small writes, for callgrind to count.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <nlohmann/json.hpp>

#include "samples.hpp"
#include "tests/sim/board/world.hpp"

namespace nohca::sim {

void complain(const std::string& problem) {
    std::fprintf(stderr, "nohca-bench-native: %s\n", problem.c_str());
    std::_Exit(1);
}

namespace {

using namespace bench;

constexpr u32 mebibyte = 1 << 20;

/// One QP that writes from one buffer to another, as ib_write_bw does.
class Writer {
public:
    Writer(Path path, u32 size)
        : source_(a_.create_region(size).randomize()), target_(b_.create_region(size)),
          qp_(connect(a_, b_, {.mtu = hw::Mtu::bytes_4096}, {.send = {depth, 1}}).client) {
        world_.network().path = path;
    }

    ~Writer() {
        if (source_.contents() != target_.contents())
            complain("the bytes did not arrive");
    }

    World& world() { return world_; }

    /// Posts `count` writes with one doorbell, the last one signalled, if there is room.
    [[gnu::noinline]] void post(u32 count) {
        auto& queue = qp_.queues()->send();
        const queues::Guard guard(queue);
        if (queue.room() < count)
            return;
        const Sge sge = source_.sge();
        for (u32 left = count; left != 0; --left) {
            const auto flags = Flags<hw::SendFlag>{}.set(hw::SendFlag::signalled, left == 1);
            queues::Draft draft = check(queue.draft(count, hw::SendOpcode::write, flags));
            draft.set_remote(target_.iova(), target_.key());
            check(draft.set_sges({&sge, 1}));
            queue.stage();
        }
        queue.commit();
    }

    /// How many writes have completed since the last call.
    [[gnu::noinline]] u64 reap() {
        u64 count = 0;
        qp_.send_cq().queue()->poll(depth, [&](const queues::Polled<QueueHost>& polled) {
            if (polled.entry->status != hw::CompletionStatus::success)
                complain("a write failed");
            count += polled.id;
        });
        return count;
    }

private:
    static constexpr u32 depth = 512;
    static constexpr HostOptions host{.scatter = false, .watch_time = 200 * microsecond};

    World world_;
    Process& a_ = world_.add_host(host).spawn();
    Process& b_ = world_.add_host(host).spawn();
    Region& source_;
    Region& target_;
    Qp& qp_;
};

Samples memcpy_gigabits() {
    const std::vector<std::byte> source(mebibyte, std::byte{1});
    std::vector<std::byte> target(mebibyte);
    return per_second([&] {
        std::memcpy(target.data(), source.data(), mebibyte);
        asm volatile("" : : "r"(target.data()) : "memory");
        return gigabits(mebibyte);
    });
}

Samples large_write_gigabits(Path path) {
    Writer writer(path, mebibyte);
    writer.world().use_real_time();
    return per_second([&] {
        writer.post(1);
        while (writer.reap() == 0)
            writer.world().step();
        return gigabits(mebibyte);
    });
}

Samples small_writes_per_second(u32 batch) {
    Writer writer(Path::one_copy, 64);
    writer.world().use_real_time();
    const std::jthread adapters([&](const std::stop_token& stop) {
        while (!stop.stop_requested())
            writer.world().step();
    });
    return per_second([&] {
        u64 done = 0;
        for (int i = 0; i < 1000; ++i) {
            writer.post(batch);
            done += writer.reap();
        }
        return done;
    });
}

void make_small_writes(u32 batch, u32 posts) {
    Writer writer(Path::one_copy, 64);
    for (u32 made = 0; made < posts; ++made) {
        writer.post(batch);
        do
            writer.world().step();
        while (writer.reap() == 0);
    }
}

} // namespace
} // namespace nohca::sim

int main(int count, char** arguments) {
    using namespace nohca::sim;
    if (count == 3) {
        make_small_writes(std::stoul(arguments[1]), std::stoul(arguments[2]));
        return 0;
    }
    const nlohmann::json figures{
        {"memcpy", memcpy_gigabits()},
        {"one copy", large_write_gigabits(Path::one_copy)},
        {"packets", large_write_gigabits(Path::packets)},
        {"small writes", small_writes_per_second(32)},
        {"single small writes", small_writes_per_second(1)},
    };
    std::puts(figures.dump(2).c_str());
}
