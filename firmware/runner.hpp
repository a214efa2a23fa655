// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Who runs the firmware, and for how long, on a board that shares its CPUs with its programs.
#pragma once

#include "watch_policy.hpp"

namespace nohca::firmware {

/// Three kinds of caller run firmware, one at a time: the board's thread, a process that wakes one
/// of its queues, and whoever posts a command. The board holds its lock around each call.
///
/// `Host` is the board's side. Its members are:
///
///     Time read_clock();
///     u32 cpus();                 0 where a wake-up is a plain call, so the thread never spins
///     bool take_input(Budget&);   gives the device wake-ups and packets; true if there were any
///     bool deliver_interrupts();  those that the device has raised; true if there were any
///     Time next_deadline();       of the board's own timers
///     void kick_thread();         makes the thread call `run_thread` once more
template <class Host>
class Runner : Pinned {
public:
    Runner(Host& host, Device& device) : host_(host), device_(device) {}

    /// For Board::now.
    Time now() const { return now_; }

    /// One budget of the thread. Returns when to call again: 0 is at once.
    Time run_thread() {
        begin();
        const Time started = now_;
        bool found_work = false;
        const Activity activity = run_rounds(thread_rounds, found_work);
        const bool watching = activity == Activity::watching;
        policy_.observe(watching && spins(), found_work, activity == Activity::asleep, started);
        if (found_work && started >= lazy_watch_ends_at_)
            policy_.note_late_work(started);
        lazy_watch_ends_at_ = watching && watch_.lazy ? now_ + watch_.time : never;
        return thread_wakes_at_ = next_run(activity);
    }

    /// A process's wake-up, which does the work in the process's own time.
    void wake(u64 doorbell, hw::Wake wake) {
        begin();
        device_.write_doorbell(doorbell, wake);
        // Without a thread that spins, it does more itself: once it goes on to poll, it would keep
        // the thread from a shared CPU for a whole time slice.
        bool found_work = false;
        hand_over(run_rounds(spins() ? handover_rounds : solo_rounds, found_work));
        policy_.note_wake(host_.read_clock());
    }

    /// The same for a process that has found its CQ empty.
    void poll() {
        policy_.note_empty_poll();
        begin();
        bool found_work = false;
        hand_over(run_rounds(handover_rounds, found_work));
    }

    /// Gives the device what has arrived, and leaves the rest to the call that must follow.
    void catch_up() {
        begin();
        for (u32 rounds = 0; rounds < solo_rounds; ++rounds) {
            if (Budget input; !host_.take_input(input))
                break;
        }
    }

    /// Runs the commands that the write posts. Their caller may hold any lock, and ib_core forbids
    /// calling a consumer's handler from within a verb. So traffic and interrupts are left to the
    /// thread.
    void write_register(u32 offset, u32 value) {
        begin();
        device_.write_register(offset, value);
        while (device_.run_command(true)) {
        }
        hand_over(device_.has_work() ? Activity::busy : Activity::asleep);
    }

private:
    // A round takes input and polls the device, each within a Budget. One that overdraws them
    // counts as several.
    static constexpr u64 work_per_round = 2 * fair_share;
    static constexpr u32 thread_rounds = 8;
    static constexpr u32 handover_rounds = 4;
    static constexpr u32 solo_rounds = 32;
    static constexpr u32 rounds_per_clock_read = 8;

    bool spins() const { return watch_.time != 0 && !watch_.lazy; }

    void begin() {
        now_ = host_.read_clock();
        watch_ = policy_.watch(now_, host_.cpus());
        device_.set_watch_time(watch_.time, watch_.lazy);
    }

    Activity run_rounds(u32 rounds, bool& found_work) {
        for (u64 done = 0, clock_read = 0;;) {
            Budget input;
            Budget output;
            const bool had_input = host_.take_input(input);
            const Activity activity = device_.poll(output);
            // Handlers may post, so they run between calls into the firmware and never inside one.
            const bool interrupted = host_.deliver_interrupts();
            if (!had_input && !interrupted && activity != Activity::busy)
                return activity;
            found_work = true;
            done += std::max<u64>((input.spent() + output.spent()) / work_per_round, 1);
            if (done >= rounds)
                return Activity::busy;
            if (done - clock_read >= rounds_per_clock_read) {
                now_ = host_.read_clock();
                clock_read = done;
            }
        }
    }

    /// When the thread has to run, after a budget that has ended like this.
    Time next_run(Activity activity) const {
        const Time deadline = std::min(device_.next_deadline(), host_.next_deadline());
        if (activity == Activity::asleep)
            return deadline;
        if (activity == Activity::watching && watch_.lazy)
            return std::min(deadline, now_ + watch_.time);
        return 0;
    }

    void hand_over(Activity activity) {
        const Time due = next_run(activity);
        if (due == 0 || due < thread_wakes_at_) {
            thread_wakes_at_ = 0;
            host_.kick_thread();
        }
    }

    Host& host_;
    Device& device_;
    WatchPolicy policy_;
    Watch watch_;
    Time now_ = 0;
    Time thread_wakes_at_ = 0; ///< 0 while the thread is not asleep
    Time lazy_watch_ends_at_ = never;
};

} // namespace nohca::firmware
