// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver core's services, for one thread in virtual time. To sleep is to run the world.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "world.hpp"

using nohca::sim::complain;
using nohca::sim::DmaBuffer;
using nohca::sim::Host;
using nohca::sim::millisecond;
using nohca::sim::World;

namespace {

/// The words of a lock's storage.
enum LockWord : unsigned char { role_word, held_word };

unsigned spinlocks_held = 0;

Host& host_of(nohca_host* host) {
    return *static_cast<Host*>(host);
}

World& might_sleep() {
    if (spinlocks_held != 0)
        complain("the driver may sleep while it holds a spinlock");
    return World::current();
}

void take(uint64_t* lock) {
    if (std::exchange(lock[held_word], 1) != 0)
        complain("the driver takes a held lock, of role " + std::to_string(lock[role_word]));
}

void give_back(uint64_t* lock) {
    if (std::exchange(lock[held_word], 0) == 0)
        complain("the driver releases a free lock, of role " + std::to_string(lock[role_word]));
}

} // namespace

void* nohca_alloc(size_t size) {
    World& world = might_sleep();
    if (!world.allocation_succeeds())
        return nullptr;
    ++world.driver_allocations;
    return std::calloc(1, size);
}

void nohca_free(void* memory) {
    might_sleep().driver_allocations -= memory ? 1 : 0;
    std::free(memory);
}

bool nohca_dma_alloc(nohca_host* host, size_t size, nohca_dma* dma) {
    if (!might_sleep().allocation_succeeds())
        return false;
    const bool contiguous = size <= NOHCA_DMA_CONTIGUOUS;
    auto& buffer = host_of(host).driver_memory.emplace_front(
        host_of(host).dma(), size, nohca::sim::Placement{.contiguous = contiguous});
    *dma = {buffer.data(), buffer.pages()[0], size, contiguous ? nullptr : buffer.pages().data()};
    return true;
}

int nohca_pin(nohca_host* host, uint64_t address, uint64_t length, bool, nohca_pinned** pinned) {
    if (!might_sleep().allocation_succeeds())
        return -ENOMEM;
    DmaBuffer* buffer = host_of(host).dma().buffer_at(address);
    if (!buffer || buffer->bytes().size() != length)
        return -EFAULT;
    ++buffer->pins;
    *pinned = reinterpret_cast<nohca_pinned*>(buffer);
    return 0;
}

/// A descriptor is as good as any other here, and the offset is the address.
int nohca_pin_dmabuf(nohca_host* host, int, uint64_t offset, uint64_t length, bool writable,
                     nohca_pinned** pinned) {
    return nohca_pin(host, offset, length, writable, pinned);
}

void nohca_unpin(nohca_pinned* pinned) {
    might_sleep();
    --reinterpret_cast<DmaBuffer*>(pinned)->pins;
}

int nohca_list_pages(nohca_pinned* pinned, uint64_t, uint64_t, nohca_core_pages* pages) {
    auto& buffer = *reinterpret_cast<DmaBuffer*>(pinned);
    if (const int error = nohca_core_pages_reserve(
            pages, buffer.bytes().size(), buffer.placement().offset, buffer.placement().page_shift))
        return error;
    for (const uint64_t page : buffer.pages())
        nohca_core_pages_add(pages, page);
    return 0;
}

void nohca_dma_free(nohca_host* host, const nohca_dma* dma) {
    might_sleep();
    auto& buffers = host_of(host).driver_memory;
    buffers.erase(std::ranges::find(buffers, dma->cpu, &DmaBuffer::data));
}

void nohca_spin_init(nohca_spinlock* lock, nohca_lock_role role) {
    *lock = {{role}};
}

unsigned long nohca_spin_lock(nohca_spinlock* lock) {
    take(lock->storage);
    ++spinlocks_held;
    return 0;
}

void nohca_spin_unlock(nohca_spinlock* lock, unsigned long) {
    give_back(lock->storage);
    --spinlocks_held;
}

void nohca_mutex_init(nohca_mutex* mutex, nohca_lock_role role) {
    *mutex = {{role}};
}

void nohca_mutex_lock(nohca_mutex* mutex) {
    might_sleep();
    take(mutex->storage);
}

void nohca_mutex_unlock(nohca_mutex* mutex) {
    give_back(mutex->storage);
}

void nohca_signal_init(nohca_signal* signal) {
    *signal = {};
}

void nohca_signal_raise(nohca_signal* signal) {
    ++signal->storage[0];
}

bool nohca_signal_wait(nohca_signal* signal, uint32_t timeout_ms) {
    uint64_t& count = signal->storage[0];
    if (timeout_ms != 0)
        might_sleep().run_until([&] { return count != 0; }, timeout_ms * millisecond);
    if (count == 0)
        return false;
    --count;
    return true;
}

uint64_t nohca_monotonic_ns() {
    return World::current().now();
}

uint64_t nohca_wall_clock_ns() {
    return nohca::sim::wall_clock_offset + World::current().now();
}

void nohca_relax() {
    World& world = might_sleep();
    world.step(world.now() + nohca::sim::microsecond);
}

void nohca_sleep_ms(uint32_t milliseconds) {
    might_sleep().run_for(milliseconds * millisecond);
}

uint32_t nohca_read_register(nohca_host* host, uint32_t offset) {
    might_sleep();
    return host_of(host).adapter().read_register(offset);
}

void nohca_write_register(nohca_host* host, uint32_t offset, uint32_t value) {
    might_sleep();
    host_of(host).adapter().write_register(offset, value);
}

void nohca_wake(nohca_host* host, uint32_t wake) {
    host_of(host).adapter().write_doorbell(0, nohca::hw::Wake{wake});
}

void nohca_on_event(nohca_host*, void* owner, uint8_t type) {
    static_cast<nohca::sim::EventSink*>(owner)->raise(nohca::hw::EventType{type});
}

void nohca_on_port_change(nohca_host* host) {
    ++host_of(host).port_changes;
}

void nohca_on_failure(nohca_host* host) {
    host_of(host).watch_now();
}

void nohca_trace_command(nohca_host*, uint16_t, int, uint64_t) {}
void nohca_trace_event(nohca_host*, uint32_t, uint8_t, uint32_t) {}

void nohca_on_death(nohca_host* host, const char* reason) {
    host_of(host).die(reason);
}

void nohca_defer(nohca_host* host) {
    host_of(host).defer();
}

void nohca_debug(nohca_host*, const char* format, ...) {
    if (!std::getenv("NOHCA_SIM_DEBUG"))
        return;
    va_list arguments;
    va_start(arguments, format);
    std::vfprintf(stderr, format, arguments);
    va_end(arguments);
}
