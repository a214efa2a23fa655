// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Each channel's latest reader, and whether it is running.
#include "event_readers.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

#include <fcntl.h>
#include <unistd.h>

#include "descriptors.hpp"

namespace nohca::process {
namespace {

struct alignas(u64) Reader {
    pid_t thread; ///< or 0
    u32 left_at;  ///< in seconds; 0 while it is asking for an event
};

constinit std::array<std::atomic<Reader>, max_descriptors> readers{};

void note_reader(int channel, u32 left_at) {
    if (static_cast<size_t>(channel) < readers.size())
        readers[channel] = Reader{gettid(), left_at};
}

Reader other_reader(int channel) {
    const Reader reader =
        static_cast<size_t>(channel) < readers.size() ? readers[channel].load() : Reader{};
    return reader.thread != gettid() ? reader : Reader{};
}

u32 seconds_now() {
    return static_cast<u32>(time(nullptr));
}

bool is_runnable(pid_t thread) {
    std::array<char, 128> text{};
    std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", thread);
    const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const bool has_read = read(file, text.data(), text.size() - 1) > 0;
    close(file);
    const char* name_end = has_read ? std::strrchr(text.data(), ')') : nullptr;
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

} // namespace

void note_reader_back(int channel) {
    note_reader(channel, 0);
}

void note_reader_away(int channel) {
    note_reader(channel, seconds_now());
}

void await_reader(int channel) {
    for (u32 naps = 0; naps < 100; ++naps, usleep(200)) {
        const Reader reader = other_reader(channel);
        if (reader.thread == 0 || seconds_now() - reader.left_at > 1 ||
            tgkill(getpid(), reader.thread, 0) != 0)
            break;
    }
    readers[channel] = Reader{};
}

bool may_be_read_soon(int channel) {
    const pid_t thread = other_reader(channel).thread;
    if (thread == 0 || (fcntl(channel, F_GETFL) & O_NONBLOCK) != 0)
        return false;
    // In this order, since it may get back and fall asleep on a lock in between.
    return is_runnable(thread) || other_reader(channel).left_at == 0;
}

} // namespace nohca::process
