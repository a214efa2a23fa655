// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The host's side of the mailbox: several tagged commands in flight, each with a sleeping caller.
#pragma once

#include <nohca/base/result.hpp>
#include <nohca/hw/commands.hpp>
#include <nohca/queues/phase_ring.hpp>

#include "sync.hpp"

namespace nohca::driver {

constexpr Errno errno_for(hw::Status status, hw::Detail detail) {
    switch (status) {
    case hw::Status::bad_argument:
        return detail == hw::Detail::no_such_object ? Errno::not_found : Errno::invalid;
    case hw::Status::no_resources:
        return Errno::no_memory;
    case hw::Status::busy:
        return Errno::busy;
    case hw::Status::not_permitted:
        return Errno::not_permitted;
    case hw::Status::unsupported:
        return Errno::unsupported;
    case hw::Status::bad_address:
        return Errno::fault;
    default:
        return Errno::io;
    }
}

class Mailbox : Pinned {
public:
    Mailbox(nohca_host* host, u32 timeout_ms) : host_(host), timeout_ms_(timeout_ms) {}

    void open(hw::ControlBlock& block);

    /// Fails every command, waiting or yet to come, with `no_device`.
    void close();

    /// Sleeps until the answer. After `timed_out` the adapter may still run the command, so the
    /// caller has to stop the adapter before it frees anything that the command names.
    Result<> run(hw::Opcode opcode, ConstBytes command, Bytes reply);

    /// Hands new answers to their callers.
    void poll();

private:
    /// Answers are copied here and not to the caller, so a late one has nothing to damage.
    struct Slot {
        enum class State : u8 { free, waiting, answered };

        State state = State::free;
        u32 tag = 0; ///< the slot's index in the low bits, and above them a count of its uses
        hw::Answer answer;
        Signal done;
    };

    Slot* claim();
    void release(Slot& slot);
    void submit(u32 tag, hw::Opcode opcode, ConstBytes command);
    Result<> await(Slot& slot);
    bool settled(const Slot& slot);
    void take_answers();

    nohca_host* host_;
    u32 timeout_ms_;
    Signal free_slots_;

    Mutex submit_lock_{NOHCA_LOCK_SUBMIT}; ///< a mutex, since the register write may sleep
    u32 producer_ = 0;

    SpinLock lock_{NOHCA_LOCK_MAILBOX}; ///< guards the rest
    hw::ControlBlock* block_ = nullptr;
    bool open_ = false;
    queues::PhaseRing<hw::Answer> answers_{nullptr, {}};
    std::array<Slot, hw::mailbox_depth> slots_;
};

} // namespace nohca::driver
