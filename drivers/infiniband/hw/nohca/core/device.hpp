// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One adapter: its start, its commands, its interrupts and its death.
#pragma once

#include <nohca/hw/counters.hpp>
#include <nohca/hw/registers.hpp>
#include <nohca/queues/context.hpp>

#include "events.hpp"
#include "mailbox.hpp"
#include "pager.hpp"
#include "users.hpp"

namespace nohca::driver {

struct DeviceOptions {
    u32 vectors = 1; ///< interrupt vectors that the host can take
    u8 page_shift = 12;
    u32 command_timeout_ms = 8000;
};

class Device : Pinned {
public:
    static constexpr u32 watch_interval_ms = hw::heartbeat_interval_ms;

    /// The adapter is dead once this many checks in a row find its heartbeat unchanged. Counting
    /// checks and not time keeps a paused guest from blaming it.
    static constexpr u32 missed_beats_limit = 20;

    explicit Device(nohca_host* host, DeviceOptions options = {})
        : host_(host), options_(options), mailbox_(host, options.command_timeout_ms) {}
    ~Device() { stop(); }

    /// Resets the adapter and brings up the mailbox and the EQs. Interrupts may come at once.
    Result<> start();

    /// Ends all DMA, with no upcall. Every object must be gone, or the device dead.
    void stop();

    void handle_vector(u32 vector);

    /// The watchdog: call it every `watch_interval_ms`.
    void watch();

    /// Never sleeps: the watchdog does the rest.
    void note_failure(const char* reason);

    /// Returns once the adapter holds no translation from before the call: see hw/paging.hpp. It
    /// sleeps, but never for memory, a command or another thread of the driver's.
    void await_walks();

    void run_deferred() { events_.deliver_deferred(); }

    /// Revokes the lease, fails all commands and flushes all queues. May sleep.
    void declare_dead(const char* reason);

    bool fell_silent() const { return missed_beats_ >= missed_beats_limit; }
    bool alive() const { return alive_.load() != 0; }

    /// Sleeps until the answer. A dead device gives `no_device`.
    template <hw::Command Command>
    Result<hw::ReplyTo<Command>> run(const Command& command) {
        hw::ReplyTo<Command> reply{};
        NOHCA_TRY(run(hw::opcode_of<Command>, payload_of(command), bytes_of(reply)));
        return reply;
    }

    /// Runs a destroy command, after which the caller may free the object's memory. If the adapter
    /// refuses, it is declared dead, which stops all its DMA.
    template <hw::Command Command>
    void reclaim(const Command& command) {
        if (!run(command))
            declare_dead("it refused to destroy an object");
    }

    nohca_host* host() const { return host_; }
    Users& users() { return users_; }
    Pager& pager() { return pager_; }
    Events& events() { return events_; }
    queues::Context<KernelHost>& kernel_context() { return *kernel_context_; }
    u8 page_shift() const { return options_.page_shift; }

    const hw::DeviceInfo& info() const { return info_; }
    const hw::Limits& limits() const { return info_.limits; }
    bool has(hw::Feature feature) const { return info_.features.get().has(feature); }

    /// Vector 0 serves completions only when it is the only one.
    u32 completion_vectors() const { return std::max(events_.vectors(), 2U) - 1; }
    u32 vector_for(u32 completion_vector) const {
        return events_.vectors() == 1 ? 0 : completion_vector + 1;
    }

    /// ib_core keeps a record of each attachment to a multicast group, also of a repeated one.
    Quota& attachments() { return attachments_; }
    u32 max_attachments() const { return limits().max_groups * limits().max_group_members; }

    Quota& memory_quota() { return memory_quota_; }

    Result<hw::PdNum> create_pd(hw::ContextNum context);
    void destroy_pd(hw::PdNum pd);

    struct Clock {
        u64 now;         ///< the adapter's, in nanoseconds
        u64 wall_offset; ///< added to the adapter's clock, gives the host's wall clock
    };
    Result<Clock> read_clock();

    Result<> read_counters(std::span<u64, hw::counter_count> values);

private:
    template <class Command>
    static ConstBytes payload_of(const Command& command) {
        return bytes_of(command).first(std::is_empty_v<Command> ? 0 : sizeof(Command));
    }

    Result<> run(hw::Opcode opcode, ConstBytes command, Bytes reply);
    u32 read(hw::Register which) const { return nohca_read_register(host_, raw(which)); }
    void write(hw::Register which, u32 value) { nohca_write_register(host_, raw(which), value); }
    Result<> reset();
    Result<> hand_over_control_block();
    Result<> read_info();
    void revoke_lease();
    hw::ControlBlock& control() const { return *control_.as<hw::ControlBlock>(); }

    nohca_host* host_;
    DeviceOptions options_;
    hw::DeviceInfo info_{};
    DmaMemory control_;
    Mailbox mailbox_;
    Events events_{*this};
    Users users_;
    Pager pager_{*this};
    Quota attachments_;
    Quota memory_quota_;
    Array<queues::Owner> owners_;
    std::optional<queues::Context<KernelHost>> kernel_context_;

    Mutex death_lock_{NOHCA_LOCK_DEVICE};
    Shared<u32> alive_{};
    bool started_ = false; ///< the adapter knows the control block, and needs a reset

    const char* failure_ = nullptr;
    u32 last_beat_ = 0;
    u32 missed_beats_ = 0;
};

} // namespace nohca::driver
