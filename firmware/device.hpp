// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One adapter's firmware, as its board sees it.
#pragma once

#include <nohca/hw/completion.hpp>
#include <nohca/hw/counters.hpp>
#include <nohca/hw/link_rate.hpp>
#include <nohca/hw/mailbox.hpp>
#include <nohca/hw/registers.hpp>
#include <nohca/hw/work.hpp>

#include "base/board.hpp"
#include "wire/roce.hpp"

namespace nohca::firmware {

struct Identity {
    /// False for the number of a QP that has the same GIDs, but is another adapter's.
    bool may_have(hw::QpNum qp) const {
        return (raw(qp) >= first_qp && raw(qp) <= last_qp) || qp == hw::QpNum::gsi ||
               qp == hw::QpNum::multicast;
    }

    hw::Mac mac;
    bool ethernet = true;  ///< false where the host's own interface carries the other frames
    bool heartbeat = true; ///< false where the adapter cannot die alone
    /// A peer's connection manager remembers QP numbers for a while, and refuses them as stale.
    /// So a board that can be started again gives a random number, which picks the first.
    u32 entropy = 0;
    /// Adapters that share their GIDs tell their QPs apart by these.
    u32 first_qp = raw(hw::QpNum::gsi) + 1;
    u32 last_qp = raw(hw::QpNum::multicast) - 1;
};

enum class Activity : u8 {
    asleep,   ///< nothing to do before `next_deadline`, unless the board calls in
    watching, ///< found nothing, but posts may come without a wake-up: poll again at once
    busy,     ///< did something, and may have more
};

struct Watch {
    Time time = 0;
    bool lazy = false;
};

struct Adapter;

class Device : Pinned {
public:
    Device(Board& board, const Identity& identity);
    ~Device();

    // Starting and resetting obtain and release memory, as commands do.
    u32 read_register(u32 offset) const;
    void write_register(u32 offset, u32 value);
    void reset();

    /// A write at `offset` in the doorbell BAR.
    void write_doorbell(u64 offset, hw::Wake wake);
    /// Stands for any wake-ups from the kernel's context that a board had no room to keep.
    void wake_kernel_queues();

    /// Runs one waiting mailbox command; false if there is none. Its answer needs no interrupt
    /// where the command runs `in_caller`, within the register write that posts it.
    bool run_command(bool in_caller = false);
    /// Runs a command of hw::is_diagnostic for the board itself, also after the device has failed.
    /// Before its start, the answer is `busy`.
    hw::Answer diagnose(const hw::Request& request);

    /// Does a bounded amount of data-path work. Every other call into the device may leave work
    /// for this one, also a call from another device's Board::transmit.
    Activity poll(Budget& budget);
    Activity poll() {
        Budget budget;
        return poll(budget);
    }
    /// Whether `poll` has work that does not depend on time. A board asks before it sleeps.
    bool has_work() const;
    Time next_deadline() const;

    /// How long a queue is watched after its last work. With 0, every post needs a wake-up.
    /// A `lazy` board polls only that often, and on each wake-up: see hw::Attention.
    void set_watch_time(Time time, bool lazy = false) { watch_ = {time, lazy}; }
    /// For those who poll. A reset forgets it.
    void set_crowding(hw::Crowding crowding);

    /// Returns how many packets it took, from the first on: at least one, and all unless that would
    /// be too much work for one burst. What it cannot use is taken and dropped.
    u32 receive(const Burst& burst, Budget& budget);
    void receive_frame(ConstBytes frame, Budget& budget);
    /// See Board::notify_sender. It may come during this device's own Board::transmit.
    void hear_from_peer(hw::QpNum sender, const hw::Incident& incident);
    /// Counts a packet that the board parsed itself, in vain.
    void count_rejected(roce::Reject reason);
    /// Counts and records a packet that the board knows to come from a local socket.
    void drop_forged(const Burst& burst);
    /// Counts and records packets that Board::transmit is taking, and cannot send.
    void lose(const Burst& sent, u32 packets, const hw::Finding& finding);
    /// The same for arrivals that the board had no room to queue.
    void count_overflow(u32 packets);

    /// There may be room again where Board::transmit found none.
    void resume();
    void set_link(bool up);

    /// The multicast groups that have members, for a board whose network has to be told of them.
    /// The count of changes says when to list them again.
    u32 list_groups(std::span<hw::Gid> into) const;
    u32 group_changes() const;

    /// Gives up as a broken card would: no more DMA, until the host resets the device.
    void fail();
    /// Where the host keeps its lease, if the device is running.
    std::optional<hw::DmaAddress> lease_address() const;

    hw::DeviceState state() const { return state_; }
    hw::Mac mac() const;
    u64 counter(hw::Counter which) const;
    /// It changes with each incident that is no drop and no flush.
    u32 failures() const;

private:
    template <class T>
    T* in_control_block(size_t offset) const;
    void start();
    bool holds_lease();
    void run_timers(Time now);
    bool ignores(hw::Opcode opcode);
    bool must_fail() const;
    bool running() const { return state_ == hw::DeviceState::running; }

    Board& board_;
    Identity identity_;
    Adapter* adapter_ = nullptr; ///< all that a reset forgets
    hw::DeviceState state_ = hw::DeviceState::reset;
    u64 control_block_ = 0;
    u32 lease_ = 0;
    u32 commands_posted_ = 0;
    u32 commands_run_ = 0;
    u32 heartbeats_ = 0;
    u32 next_qp_;
    Time heartbeat_due_ = never;
    Watch watch_{200 * microsecond};
    bool link_up_ = true;
    hw::LinkRate link_rate_ = hw::default_link_rate; ///< as of the last reset
};

} // namespace nohca::firmware
