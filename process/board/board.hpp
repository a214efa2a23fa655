// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The board inside a program: the firmware, the lock around it, and the thread that runs it while
// no caller does.
#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "firmware/runner.hpp"
#include "neighbours.hpp"
#include "process/common/udp_sender.hpp"
#include "reporter.hpp"

namespace nohca::process {

/// A place on a fabric.
struct Membership {
    /// Throws std::system_error.
    static Membership join(Mail hub, u32 device);

    Mail hub;
    u32 device;
    Slot slot;
    os::Descriptor directory_file;
};

class ProcessBoard final : public firmware::Board, Pinned {
public:
    struct Handlers {
        /// Under the board's lock, from whichever thread runs the firmware.
        std::function<void()> interrupt;
        /// From the board's thread, without the lock, after `call_soon`.
        std::function<void()> chores;
    };

    ProcessBoard(Membership membership, Handlers handlers);
    ~ProcessBoard() { stop_thread(); }

    void stop_thread();

    const Directory& directory() const { return *directory_; }
    const Card& card() const { return card_; }
    Slot slot() const { return slot_; }
    bool has_hub() const { return has_hub_; }

    // These take the lock.
    u32 read_register(u32 offset);
    void write_register(u32 offset, u32 value);
    void wake(u64 doorbell, hw::Wake wake);
    bool is_in_groups();
    /// The thread calls the poller's handlers, under the lock.
    void with_poller(const std::function<void(os::Poller&)>& use);
    /// Takes up the fabric's faults, once the driver has started the adapter.
    void take_up_faults();
    /// Gives the hub the journal and the counters, which are to outlive this process.
    void report();
    /// The same for a caller that may have been interrupted while it held the lock.
    void report_if_free();

    /// From any thread, with or without the lock.
    void call_soon();

private:
    friend class firmware::Board;
    friend class firmware::Runner<ProcessBoard>;
    class Running;

    // For the Runner.
    static Time read_clock();
    static u32 cpus() { return 0; }
    bool take_input(firmware::Budget& budget);
    bool deliver_interrupts();
    Time next_deadline() const { return std::min(neighbours_.next_deadline(), udp_retry_at_); }
    void kick_thread();

    firmware::Sent carry(const Burst& burst, firmware::Budget& budget);
    bool stays_here(const Burst& burst) const {
        return burst.route->loopback || directory_->has(burst.route->destination);
    }
    u32 send_to_machine(const Burst& burst);
    void capture(const Burst& burst, u32 packets);

    void run_thread();
    /// How long the thread may sleep now.
    Time work();
    bool is_polled(Time now) const;
    void hear_hub();

    Mail hub_;
    Slot slot_;
    Mapping<const Directory> directory_;
    const Card& card_;
    Handlers handlers_;
    std::atomic<bool> has_hub_ = true;

    std::mutex lock_;
    os::Poller poller_;
    os::Descriptor kick_;
    os::Watch kick_watch_;
    os::Watch hub_watch_;
    bool interrupted_ = false;

    firmware::Device device_;
    firmware::Runner<ProcessBoard> runner_{*this, device_};
    Neighbours neighbours_{device_, *directory_, hub_, poller_, slot_};
    Reporter reporter_{device_, card_, hub_, slot_};
    UdpSender udp_;
    Time udp_retry_at_ = firmware::never;

    Time polled_at_ = 0;
    Time looked_at_ = 0;      ///< when the hub was last listened for
    u32 polls_ = 0;           ///< since a CQ was last armed
    u64 input_ = 0;           ///< the work that arrivals have cost
    Time spin_until_ = 0;     ///< for the thread
    bool looks_soon_ = false; ///< the thread sleeps only briefly, since the program is polling
    std::atomic<bool> has_chores_ = false;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace nohca::process
