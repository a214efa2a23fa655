// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Running the firmware on a budget, and the services that it gets from the kernel.
#include "board.hpp"

#include <firmware/limits.hpp>

namespace nohca::soft {

static_assert(NOHCA_MAX_GROUPS == firmware::limits::groups && NOHCA_NEVER == firmware::never);

namespace {

// A round moves at most a few hundred KiB.
constexpr u32 thread_rounds = 8;
constexpr u32 handover_rounds = 4;
constexpr u32 solo_rounds = 32;
constexpr u32 rounds_per_clock_read = 8;
constexpr u32 wakes_per_round = 64;

} // namespace

void KernelBoard::begin() {
    now_ = nohca_soft_now();
    watch_ = policy_.watch(now_, nohca_soft_cpus());
    device_.set_watch_time(watch_.time, watch_.dozes);
}

bool KernelBoard::take_wakes() {
    for (u32 taken = 0; taken < wakes_per_round; ++taken) {
        u32 wake = 0;
        switch (nohca_soft_next_wake(soft_, &wake)) {
        case NOHCA_WAKE_NONE:
            return taken != 0;
        case NOHCA_WAKE_ONE:
            device_.write_doorbell(0, hw::Wake{wake});
            break;
        case NOHCA_WAKE_OVERFLOW:
            device_.wake_kernel_queues();
            break;
        }
    }
    return true;
}

Activity KernelBoard::round() {
    if (now_ >= retry_wire_at_ && !nohca_wire_full(soft_)) {
        retry_wire_at_ = firmware::never;
        device_.resume();
    } else if (now_ >= retry_wire_at_) {
        retry_wire_at_ = now_ + wire_retry;
    }
    const bool woken = take_wakes();
    const bool received = take_packets();
    const Activity activity = device_.poll();

    // Handlers may post, so they run between calls into the firmware and never inside one.
    const bool interrupted = raised_vectors_ != 0;
    for (; raised_vectors_ != 0; raised_vectors_ &= raised_vectors_ - 1)
        nohca_soft_interrupt(soft_, std::countr_zero(raised_vectors_));
    return woken || received || interrupted ? Activity::busy : activity;
}

Activity KernelBoard::run_budget(u32 rounds, bool& found_work) {
    for (u32 done = 1;; ++done) {
        const Activity activity = round();
        if (activity != Activity::busy)
            return activity;
        found_work = true;
        if (done == rounds)
            return activity;
        if (done % rounds_per_clock_read == 0)
            now_ = nohca_soft_now();
    }
}

/// When the thread has to run, after a budget that has ended like this.
Time KernelBoard::next_run(Activity activity) const {
    if (activity == Activity::asleep)
        return next_deadline();
    if (activity == Activity::watching && watch_.dozes)
        return std::min(next_deadline(), now_ + watch_.time);
    return 0;
}

void KernelBoard::run_inline(u32 rounds) {
    bool found_work = false;
    const Time due = next_run(run_budget(rounds, found_work));
    if (due == 0 || due < thread_wakes_at_) {
        thread_wakes_at_ = 0;
        nohca_soft_kick(soft_);
    }
}

Time KernelBoard::run_thread() {
    const Locked firmware(*this, NOHCA_SOFT_FIRMWARE);
    begin();
    const Time started = now_;
    bool found_work = false;
    const Activity activity = run_budget(thread_rounds, found_work);
    const bool watching = activity == Activity::watching;
    policy_.observe(watching && spins(), found_work, activity == Activity::asleep, started);
    if (found_work && started >= doze_ends_at_)
        policy_.note_late_work(started);
    doze_ends_at_ = watching && watch_.dozes ? now_ + watch_.time : firmware::never;
    return thread_wakes_at_ = next_run(activity);
}

void KernelBoard::wake(u64 doorbell, hw::Wake wake) {
    const Locked firmware(*this, NOHCA_SOFT_FIRMWARE);
    begin();
    device_.write_doorbell(doorbell, wake);
    // A process that goes on to poll would keep the thread from a shared CPU for a whole time
    // slice.
    run_inline(spins() ? handover_rounds : solo_rounds);
    policy_.note_wake(nohca_soft_now());
}

u32 KernelBoard::read_register(u32 offset) {
    const Locked firmware(*this, NOHCA_SOFT_FIRMWARE);
    return device_.read_register(offset);
}

void KernelBoard::write_register(u32 offset, u32 value) {
    const Locked commands(*this, NOHCA_SOFT_COMMANDS);
    const Locked firmware(*this, NOHCA_SOFT_FIRMWARE);
    begin();
    const u32 group_changes = device_.group_changes();
    device_.write_register(offset, value);
    while (device_.run_command()) {
    }
    if (device_.group_changes() != group_changes)
        nohca_soft_groups_changed(soft_);
    run_inline(handover_rounds);
}

u32 KernelBoard::list_groups(std::span<hw::Gid> into) {
    const Locked firmware(*this, NOHCA_SOFT_FIRMWARE);
    return device_.list_groups(into);
}

} // namespace nohca::soft

namespace nohca::firmware {

using soft::KernelBoard;

void* Board::allocate(size_t bytes) {
    // Reclaim may wait for I/O that goes through this very device, so the data path must go on.
    auto& board = static_cast<KernelBoard&>(*this);
    nohca_soft_unlock(board.soft_, NOHCA_SOFT_FIRMWARE);
    void* memory = nohca_soft_alloc(bytes);
    nohca_soft_lock(board.soft_, NOHCA_SOFT_FIRMWARE);
    return memory;
}

void Board::release(void* memory, size_t /*bytes*/) {
    nohca_soft_free(memory);
}

Time Board::now() const {
    return static_cast<const KernelBoard&>(*this).now_;
}

Time Board::precise_now() {
    return nohca_soft_now();
}

u32 Board::random() {
    return nohca_soft_random();
}

// With no DMA device, DMA addresses are kernel addresses. They are safe to use because only the
// driver states them: a process names memory by keys, whose pages ib_umem has pinned.
Bytes Board::map(hw::DmaAddress address, size_t length, DmaDirection /*direction*/) {
    return {std::bit_cast<std::byte*>(static_cast<std::uintptr_t>(raw(address))), length};
}

void Board::interrupt(u32 vector) {
    static_cast<KernelBoard&>(*this).raised_vectors_ |= 1U << vector;
}

u32 Board::crc32(u32 crc, ConstBytes bytes) {
    return nohca_soft_crc32(crc, bytes.data(), bytes.size());
}

u32 Board::transmit(const Burst& burst) {
    auto& board = static_cast<KernelBoard&>(*this);
    if (!burst.route->loopback)
        return board.send(burst);
    board.device_.receive(burst);
    return burst.packets;
}

bool Board::transmit_frame(Gather /*frame*/, u32 /*length*/) {
    return true; // never called: this adapter has no Ethernet QPs
}

} // namespace nohca::firmware
