// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A file of guest memory, mapped whole, and guarded against what can happen in mid-copy.
#pragma once

#include <atomic>
#include <csignal>
#include <optional>

#include <sys/stat.h>

#include <nohca/base/shared.hpp>

#include "adapter/clock.hpp"
#include "adapter/os/descriptor.hpp"

namespace nohca::pci {

/// What the files of one guest share with the signal handlers.
struct Guard {
    enum class Trip : u8 {
        none,
        lease_lost, ///< the process was stopped, and the guest gave up on it meanwhile
        truncated,  ///< a file shrank, or its file system ran out of pages
    };

    std::atomic<const Shared<u32>*> lease{nullptr};
    std::atomic<u32> granted{0}; ///< the lease's value at the start; any other revokes it
    /// A descriptor, or -1. If it is readable after a stop, the lease counts as revoked: a keeper
    /// has answered the guest, which may have been reset since.
    std::atomic<int> alarm{-1};
    std::atomic<Trip> trip{Trip::none};
};

/// Firmware cannot be interrupted in a copy, so a signal handler changes what lies under the copy:
/// it severs the mapping from the file, and trips the guard. Writes then reach nobody.
///
/// Only the thread that copies can do that in time. So each file belongs to one thread, at first
/// its maker's. The main thread hears of a stop by SIGCONT, and any other by a StopWatch.
class MemoryFile : Pinned {
public:
    /// Takes over SIGBUS, SIGCONT and SIGALRM.
    static void install_handlers();

    /// Throws std::system_error.
    MemoryFile(os::Descriptor file, const struct stat& status, Guard& guard);
    ~MemoryFile();

    int descriptor() const { return file_.get(); }
    std::byte* data() const { return data_; }
    size_t size() const { return size_; }
    bool writable() const { return writable_; }
    bool is(const struct stat& status) const;

    /// Joins the mapping to the file again.
    void restore();

    void leave_thread();
    /// It makes up for any stop since it left its last one.
    void join_thread();

private:
    static void on_continue(int signal);
    static void on_bus_error(int signal, siginfo_t* info, void* context);

    bool map(int flags);
    void check_lease();

    static inline thread_local MemoryFile* first_ = nullptr;
    MemoryFile* next_ = nullptr;
    std::optional<adapter::Time> left_at_;

    os::Descriptor file_;
    Guard& guard_;
    dev_t device_;
    ino_t inode_;
    std::byte* data_ = nullptr;
    size_t size_;
    bool writable_ = true;
};

/// Keeps the handlers off the thread's files. A new thread starts with that too.
class StopsUnheard : Pinned {
public:
    StopsUnheard();
    ~StopsUnheard() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

/// A timer for the thread that makes it. It expires during any stop that a guest would not sit out,
/// so its signal comes before the thread's next instruction.
class StopWatch : Pinned {
public:
    StopWatch();
    ~StopWatch() { timer_delete(timer_); }

private:
    timer_t timer_{};
};

} // namespace nohca::pci
