// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Runs firmware, and supplies what firmware asks of a board.
#include "adapter.hpp"

#include <libdeflate.h>

#include "world.hpp"

namespace nohca::sim {

using firmware::Activity;

Adapter::Adapter(World& world, DmaSpace& dma, const firmware::Identity& identity)
    : world_(world), dma_(dma), cable_(world.network().attach(*this, identity.mac)),
      device_(*this, identity) {
    may_allocate_ = false;
}

Adapter::~Adapter() {
    device_.reset();
    if (allocated_bytes_ != 0)
        complain("firmware leaked " + std::to_string(allocated_bytes_) + " bytes");
}

void Adapter::write_register(u32 offset, u32 value) {
    if (killed_)
        return;
    const auto lease = device_.lease_address();
    if (on_command && lease && offset == raw(hw::Register::mailbox_producer)) {
        static_assert(offsetof(hw::ControlBlock, lease) == 0);
        const Bytes block =
            dma_.reach(*lease, sizeof(hw::ControlBlock), firmware::DmaDirection::write);
        auto& requests = reinterpret_cast<hw::ControlBlock*>(block.data())->requests;
        on_command(requests[(value - 1) % hw::mailbox_depth]);
    }
    may_allocate_ = true;
    device_.write_register(offset, value);
    may_allocate_ = false;
    has_commands_ = true;
}

void Adapter::write_doorbell(u64 offset, hw::Wake wake) {
    const std::lock_guard guard(doorbell_lock_);
    doorbells_.push_back({offset, wake});
    has_doorbells_ = true;
}

void Adapter::deliver_doorbells() {
    const std::lock_guard guard(doorbell_lock_);
    for (const Doorbell& doorbell : doorbells_)
        device_.write_doorbell(doorbell.offset, doorbell.wake);
    doorbells_.clear();
    has_doorbells_ = false;
}

void Adapter::run() {
    if (paused)
        return;
    if (has_doorbells_)
        deliver_doorbells();
    if (has_commands_ && !holds_commands) {
        may_allocate_ = true;
        has_commands_ = device_.run_command();
        may_allocate_ = false;
        if (has_commands_ && on_answer)
            on_answer();
    }
    run_data_path();
}

void Adapter::run_data_path() {
    // No poll for good measure: it would hide a lost wake-up.
    if (activity_ != Activity::asleep || device_.has_work() || device_.next_deadline() <= now())
        activity_ = device_.poll();
}

Time Adapter::next_deadline() const {
    if (interrupts_ != 0)
        return now();
    if (paused)
        return never;
    if (has_doorbells_ || (has_commands_ && !holds_commands) || activity_ != Activity::asleep ||
        device_.has_work())
        return now();
    return device_.next_deadline();
}

void Adapter::receive(const firmware::Burst& burst) {
    if (!paused)
        device_.receive(burst);
}

void Adapter::receive_frame(ConstBytes frame) {
    if (!paused)
        device_.receive_frame(frame);
}

void Adapter::resume() {
    device_.resume();
}

} // namespace nohca::sim

namespace nohca::firmware {

void* Board::allocate(size_t bytes) {
    auto& self = static_cast<sim::Adapter&>(*this);
    if (!self.may_allocate_ && !self.may_always_allocate)
        sim::complain("firmware allocated memory on the data path");
    // The kernel board drops its lock while it allocates, so the data path goes on meanwhile.
    const bool allowed = std::exchange(self.may_allocate_, false);
    if (allowed && self.runs_while_allocating)
        self.run_data_path();
    self.may_allocate_ = allowed;
    if (!self.world_.allocation_succeeds())
        return nullptr;
    void* memory = self.obtain(bytes);
    self.allocated_bytes_ += memory ? bytes : 0;
    return memory;
}

void Board::release(void* memory, size_t bytes) {
    if (!memory)
        return;
    auto& self = static_cast<sim::Adapter&>(*this);
    self.allocated_bytes_ -= bytes;
    self.give_back(memory);
}

Time Board::now() const {
    return static_cast<const sim::Adapter&>(*this).world_.now();
}

Time Board::precise_now() {
    return now();
}

u32 Board::random() {
    return static_cast<u32>(static_cast<sim::Adapter&>(*this).world_.random().next());
}

Bytes Board::map(hw::DmaAddress address, size_t length, DmaDirection direction) {
    return static_cast<sim::Adapter&>(*this).dma_.reach(address, length, direction);
}

void Board::interrupt(u32 vector) {
    auto& self = static_cast<sim::Adapter&>(*this);
    if (!self.loses_interrupts)
        self.interrupts_ |= 1U << vector;
}

u32 Board::crc32(u32 crc, ConstBytes bytes) {
    return libdeflate_crc32(crc, bytes.data(), bytes.size());
}

u32 Board::transmit(const Burst& burst) {
    return static_cast<sim::Adapter&>(*this).cable_.transmit(burst);
}

bool Board::transmit_frame(Gather frame, u32 length) {
    return static_cast<sim::Adapter&>(*this).cable_.transmit_frame(frame, length);
}

} // namespace nohca::firmware
