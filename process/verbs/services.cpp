// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver core's services, inside a program. A DMA address is a pointer, and nothing is pinned.
#include <cstring>

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "adapter/clock.hpp"
#include "host.hpp"

using namespace nohca;

struct nohca_pinned {
    u64 address;
    u64 length;
    Bytes mapping; ///< of a dma-buf
};

namespace {

constexpr u64 second = 1'000'000'000;
/// Larger pages would save nothing, and the first of them could start at address 0.
constexpr u32 largest_page_shift = 21;

/// A semaphore of one count fits a spinlock's storage on every architecture, and a mutex does not.
template <class Storage>
sem_t* semaphore_in(Storage* storage) {
    static_assert(sizeof(sem_t) <= sizeof(Storage));
    return reinterpret_cast<sem_t*>(storage);
}

void acquire(sem_t* semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

} // namespace

void* nohca_alloc(size_t size) {
    return std::calloc(1, size);
}

void nohca_free(void* memory) {
    std::free(memory);
}

bool nohca_dma_alloc(nohca_host* /*host*/, size_t size, nohca_dma* dma) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    *dma = {memory, std::bit_cast<u64>(memory), size};
    return true;
}

void nohca_dma_free(nohca_host* /*host*/, const nohca_dma* dma) {
    munmap(dma->cpu, dma->size);
}

int nohca_pin(nohca_host* /*host*/, u64 address, u64 length, bool writable, nohca_pinned** pinned) {
    const u64 start = address & -static_cast<u64>(getpagesize());
    if (address + length < address || (length == 0 && address == start))
        return -EINVAL;
    // As pinning does, this faults the pages in, and fails on one that is missing or lacks the
    // right.
    if (madvise(std::bit_cast<void*>(start), address + length - start,
                writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) < 0)
        return -EFAULT;
    *pinned = new (std::nothrow) nohca_pinned{address, length};
    return *pinned ? 0 : -ENOMEM;
}

/// Whatever can be mapped will do, so a memfd can stand in for a dma-buf.
int nohca_pin_dmabuf(nohca_host* /*host*/, int fd, u64 offset, u64 length, bool writable,
                     nohca_pinned** pinned) {
    struct stat status{};
    if (fstat(fd, &status) != 0)
        return -errno;
    const auto size = static_cast<u64>(status.st_size);
    if (length == 0 || offset > size || length > size - offset)
        return -EINVAL;
    const u64 before = offset % getpagesize();
    void* memory = mmap(nullptr, before + length, PROT_READ | (writable ? PROT_WRITE : 0),
                        MAP_SHARED, fd, static_cast<off_t>(offset - before));
    if (memory == MAP_FAILED)
        return -errno;
    *pinned = new (std::nothrow) nohca_pinned{std::bit_cast<u64>(memory) + before,
                                              length,
                                              {static_cast<std::byte*>(memory), before + length}};
    if (!*pinned)
        munmap(memory, before + length);
    return *pinned ? 0 : -ENOMEM;
}

void nohca_unpin(nohca_pinned* pinned) {
    if (!pinned->mapping.empty())
        munmap(pinned->mapping.data(), pinned->mapping.size());
    delete pinned;
}

int nohca_list_pages(nohca_pinned* pinned, u64 iova, u64 page_sizes, nohca_core_pages* pages) {
    const u32 aligned = std::min<u32>(std::countr_zero(pinned->address - iova), largest_page_shift);
    const u64 size = std::bit_floor(page_sizes & ((u64{2} << aligned) - 1));
    if (size == 0)
        return -EINVAL;
    if (const int error = nohca_core_pages_reserve(pages, pinned->length, iova & (size - 1),
                                                   std::countr_zero(size)))
        return error;
    for (u64 page = pinned->address & -size; page < pinned->address + pinned->length; page += size)
        nohca_core_pages_add(pages, page);
    return 0;
}

void nohca_spin_init(nohca_spinlock* lock, nohca_lock_role /*role*/) {
    sem_init(semaphore_in(lock), 0, 1);
}

unsigned long nohca_spin_lock(nohca_spinlock* lock) {
    acquire(semaphore_in(lock));
    return 0;
}

void nohca_spin_unlock(nohca_spinlock* lock, unsigned long /*interrupts*/) {
    sem_post(semaphore_in(lock));
}

void nohca_mutex_init(nohca_mutex* mutex, nohca_lock_role /*role*/) {
    sem_init(semaphore_in(mutex), 0, 1);
}

void nohca_mutex_lock(nohca_mutex* mutex) {
    acquire(semaphore_in(mutex));
}

void nohca_mutex_unlock(nohca_mutex* mutex) {
    sem_post(semaphore_in(mutex));
}

void nohca_signal_init(nohca_signal* signal) {
    sem_init(semaphore_in(signal), 0, 0);
}

void nohca_signal_raise(nohca_signal* signal) {
    sem_post(semaphore_in(signal));
}

bool nohca_signal_wait(nohca_signal* signal, u32 timeout_ms) {
    if (sem_trywait(semaphore_in(signal)) == 0)
        return true;
    const u64 end = nohca_monotonic_ns() + timeout_ms * firmware::millisecond;
    const timespec deadline{static_cast<time_t>(end / second), static_cast<long>(end % second)};
    while (timeout_ms != 0 &&
           sem_clockwait(semaphore_in(signal), CLOCK_MONOTONIC, &deadline) != 0) {
        if (errno != EINTR)
            return false;
    }
    return timeout_ms != 0;
}

u64 nohca_monotonic_ns() {
    return adapter::Clock::read();
}

u64 nohca_wall_clock_ns() {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void nohca_relax() {
    sched_yield();
}

void nohca_sleep_ms(u32 milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

u32 nohca_read_register(nohca_host* host, u32 offset) {
    return host->board.read_register(offset);
}

void nohca_write_register(nohca_host* host, u32 offset, u32 value) {
    host->board.write_register(offset, value);
}

/// The kernel's context has no queues here.
void nohca_wake(nohca_host* /*host*/, u32 /*wake*/) {}

void nohca_on_event(nohca_host* /*host*/, void* owner, u8 type) {
    static_cast<process::Listener*>(owner)->hear(static_cast<nohca_event>(type));
}

void nohca_on_port_change(nohca_host* host) {
    host->queue(nohca_host::look_at_port);
}

void nohca_on_failure(nohca_host* host) {
    host->queue(nohca_host::watch);
}

void nohca_on_death(nohca_host* host, const char* reason) {
    host->announce_death(reason);
}

void nohca_defer(nohca_host* host) {
    host->queue(nohca_host::run_deferred);
}

void nohca_trace_command(nohca_host* /*host*/, u16 /*opcode*/, int /*error*/, u64 /*nanoseconds*/) {
}
void nohca_trace_event(nohca_host* /*host*/, u32 /*vector*/, u8 /*type*/, u32 /*object*/) {}
void nohca_debug(nohca_host* /*host*/, const char* /*format*/, ...) {}
