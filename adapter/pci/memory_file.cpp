// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Mapping a file of guest memory, and severing it from a signal handler.
#include "memory_file.hpp"

#include <poll.h>
#include <sys/mman.h>

#include "adapter/os/signals.hpp"

namespace nohca::pci {
namespace {

/// A keeper waits for 3 s before it answers in the server's place, and a driver for longer.
constexpr timespec harmless_stop{.tv_sec = 1};

} // namespace

StopsUnheard::StopsUnheard() {
    const sigset_t both = os::signal_set({SIGCONT, SIGALRM});
    pthread_sigmask(SIG_BLOCK, &both, &before_);
}

StopWatch::StopWatch() {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGALRM;
    event._sigev_un._tid = gettid();
    os::check(timer_create(CLOCK_BOOTTIME, &event, &timer_), "timer_create");
    const itimerspec schedule{harmless_stop, harmless_stop};
    timer_settime(timer_, 0, &schedule, nullptr);
    const sigset_t alarm = os::signal_set({SIGALRM});
    pthread_sigmask(SIG_UNBLOCK, &alarm, nullptr);
}

void MemoryFile::install_handlers() {
    struct sigaction action{};
    action.sa_flags = SA_RESTART;
    action.sa_handler = on_continue;
    sigaction(SIGCONT, &action, nullptr);
    sigaction(SIGALRM, &action, nullptr);
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = on_bus_error;
    sigaction(SIGBUS, &action, nullptr);
}

MemoryFile::MemoryFile(os::Descriptor file, const struct stat& status, Guard& guard)
    : file_(std::move(file)), guard_(guard), device_(status.st_dev), inode_(status.st_ino),
      size_(status.st_size) {
    if (!map(MAP_SHARED)) {
        writable_ = false;
        if (!map(MAP_SHARED))
            os::throw_errno("cannot map guest memory");
    }
    join_thread();
}

MemoryFile::~MemoryFile() {
    leave_thread();
    munmap(data_, size_);
}

void MemoryFile::leave_thread() {
    const StopsUnheard unheard;
    for (MemoryFile** link = &first_; *link; link = &(*link)->next_) {
        if (*link == this) {
            *link = next_;
            break;
        }
    }
    left_at_ = adapter::Clock::read();
}

void MemoryFile::join_thread() {
    const StopsUnheard unheard;
    next_ = std::exchange(first_, this);
    if (left_at_ && adapter::Clock::read() - *left_at_ > harmless_stop.tv_sec * u64{1'000'000'000})
        check_lease();
}

bool MemoryFile::is(const struct stat& status) const {
    return status.st_dev == device_ && status.st_ino == inode_;
}

void MemoryFile::restore() {
    map(MAP_SHARED | MAP_FIXED);
}

bool MemoryFile::map(int flags) {
    const int protection = writable_ ? PROT_READ | PROT_WRITE : PROT_READ;
    const int file = (flags & MAP_ANONYMOUS) != 0 ? -1 : file_.get();
    void* address = mmap(data_, size_, protection, flags | MAP_NORESERVE, file, 0);
    if (address == MAP_FAILED)
        return false;
    data_ = static_cast<std::byte*>(address);
    madvise(data_, size_, MADV_DONTDUMP);
    return true;
}

void MemoryFile::check_lease() {
    const Shared<u32>* lease = guard_.lease;
    pollfd alarm{.fd = guard_.alarm, .events = POLLIN};
    if (!lease || (lease->load() == guard_.granted && poll(&alarm, 1, 0) != 1))
        return;
    // A private mapping still reads the file, so a peer is not sent zeroes.
    if (!map(MAP_PRIVATE | MAP_FIXED))
        abort();
    guard_.trip = Guard::Trip::lease_lost;
}

void MemoryFile::on_continue(int /*signal*/) {
    const int saved = errno;
    for (MemoryFile* file = first_; file; file = file->next_)
        file->check_lease();
    errno = saved;
}

void MemoryFile::on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
    const auto* address = static_cast<const std::byte*>(info->si_addr);
    for (MemoryFile* file = first_; file; file = file->next_) {
        if (address >= file->data_ && address < file->data_ + file->size_ &&
            file->map(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED)) {
            file->guard_.trip = Guard::Trip::truncated;
            return;
        }
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

} // namespace nohca::pci
