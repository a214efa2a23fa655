// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Starts and stops the adapter, watches it, and handles its death.
#include "device.hpp"

#include <nohca/hw/tags.hpp>

namespace nohca::driver {
namespace {

using hw::DeviceState;
using hw::Register;

/// The table of their owners is allocated whole, at 32 bytes a QP.
constexpr u32 max_kernel_qps = 16384;

constexpr u32 state_poll_ms = 10;
constexpr u32 state_polls = 500;

/// Polls the state register for as long as `unsettled` says.
template <class Predicate>
DeviceState await_state(nohca_host* host, Predicate unsettled) {
    for (u32 polls = 0;; ++polls) {
        const DeviceState state{nohca_read_register(host, raw(Register::state))};
        if (state == DeviceState::absent || !unsettled(state) || polls == state_polls)
            return state;
        nohca_sleep_ms(state_poll_ms);
    }
}

/// A destroy may not fail, so fault injection spares these.
bool destroys(hw::Opcode opcode) {
    using enum hw::Opcode;
    return opcode == destroy_context || opcode == destroy_pd || opcode == destroy_key ||
           opcode == destroy_cq || opcode == destroy_srq || opcode == destroy_qp ||
           opcode == destroy_rule || opcode == fail_user_qps;
}

void lower(le32& limit, u32 most) {
    limit = std::min(limit.get(), most);
}

} // namespace

Result<> Device::start() {
    if (read(Register::magic) != hw::magic)
        return fail(Errno::no_device);
    if (read(Register::version) != hw::interface_version)
        return fail(Errno::unsupported);

    NOHCA_TRY(reset());
    NOHCA_TRY(hand_over_control_block());
    NOHCA_TRY(read_info());
    owners_ = NOHCA_TRY(Array<queues::Owner>::create(
        size_t{queues::owners_per_qp} * std::min(limits().max_qps.get(), max_kernel_qps)));
    kernel_context_.emplace(KernelHost::Doorbell{host_}, alive_, owners_.items());
    return events_.create(std::min(options_.vectors, limits().max_vectors.get()));
}

Result<> Device::reset() {
    write(Register::control, raw(hw::Control::reset));
    const auto state = await_state(host_, [](auto now) { return now != DeviceState::reset; });
    if (state == DeviceState::reset)
        return {};
    return fail(state == DeviceState::absent ? Errno::no_device : Errno::timed_out);
}

Result<> Device::hand_over_control_block() {
    static_assert(sizeof(hw::ControlBlock) <= NOHCA_DMA_CONTIGUOUS);
    NOHCA_TRY(control_.allocate(host_, sizeof(hw::ControlBlock)));
    // An unlikely value, which this memory will not hold again by chance once it has been freed.
    control().lease.store(static_cast<u32>(nohca_wall_clock_ns()) | 1);
    control().page_shift = options_.page_shift;

    started_ = true;
    write(Register::control_block_low, static_cast<u32>(control_.address()));
    write(Register::control_block_high, static_cast<u32>(control_.address() >> 32));
    write(Register::control, raw(hw::Control::start));
    switch (await_state(host_, [](auto now) { return now == DeviceState::reset; })) {
    case DeviceState::running:
        break;
    case DeviceState::unreachable_memory:
        return fail(Errno::fault);
    case DeviceState::reset:
        return fail(Errno::timed_out);
    default:
        return fail(Errno::io);
    }

    alive_.store(1);
    mailbox_.open(control());
    return {};
}

Result<> Device::read_info() {
    info_ = NOHCA_TRY(run(hw::QueryDevice{}));

    // Cap the adapter's claims at what the ring formats and this driver's arithmetic can hold.
    hw::Limits& limits = info_.limits;
    lower(limits.max_contexts, hw::doorbell_bar_size >> options_.page_shift);
    lower(limits.max_cq_depth, hw::max_completion_depth);
    lower(limits.max_work_depth, hw::max_work_depth);
    lower(limits.max_sges, hw::max_sges);
    lower(limits.max_inline, hw::max_inline);
    lower(limits.max_message, hw::max_message);
    lower(limits.max_reads, 255);
    lower(limits.max_gids, 256);
    lower(limits.max_groups, 0x7fff);
    lower(limits.max_group_members, 0x7fff);
    lower(limits.max_fast_pages, NOHCA_DMA_CONTIGUOUS / sizeof(hw::DmaAddress));
    lower(limits.max_tags, hw::max_tags);
    lower(limits.max_vectors, hw::max_vectors);
    lower(limits.max_interface_mtu, 0xffff);
    limits.max_region_size = std::min(limits.max_region_size.get(), u64{1} << 62);
    limits.page_sizes =
        limits.page_sizes & ((u64{2} << hw::max_page_shift) - (u64{1} << hw::min_page_shift));

    if (limits.max_vectors == 0 || limits.max_gids == 0 || limits.max_cq_depth < 2 ||
        limits.max_sges == 0 || (limits.page_sizes >> options_.page_shift & 1) == 0)
        return fail(Errno::io);
    return {};
}

void Device::stop() {
    const Guard guard(death_lock_);
    if (!std::exchange(started_, false))
        return;
    revoke_lease();
    alive_.store(0);
    mailbox_.close();
    if (!reset())
        nohca_debug(host_, "the adapter did not confirm its reset\n");
}

void Device::revoke_lease() {
    control().lease.store(0);
    store_load_fence();
}

void Device::declare_dead(const char* reason) {
    // A second caller waits here, so it too returns only when the adapter has stopped its DMA.
    const Guard guard(death_lock_);
    if (!alive())
        return;
    revoke_lease();
    nohca_on_death(host_, reason);
    alive_.store(0);
    // A post or an arm that still read `alive` as set is then visible to the CQ events below.
    store_load_fence();
    mailbox_.close();
    events_.defer_for_all_cqs();
}

void Device::note_failure(const char* reason) {
    __atomic_store_n(&failure_, reason, __ATOMIC_RELAXED);
    nohca_on_failure(host_);
}

void Device::await_walks() {
    constexpr u64 spin_ns = 2'000'000;
    // Somewhat longer than the watchdog waits, which itself may be waiting for memory.
    constexpr u32 most_sleeps = (missed_beats_limit + 4) * watch_interval_ms / state_poll_ms;
    store_load_fence();
    const u32 round = control().walks.load();
    if (round % 2 == 0)
        return;
    // An adapter with no heartbeat shares the host's fate, and serves a read between two rounds.
    if (!has(hw::Feature::heartbeat)) {
        read(Register::state);
        return;
    }
    const auto goes_on = [&] {
        return control().walks.load() == round && control().lease.load() != 0;
    };
    for (const u64 start = nohca_monotonic_ns();
         goes_on() && nohca_monotonic_ns() - start < spin_ns;)
        nohca_relax();
    for (u32 sleeps = 0; goes_on() && sleeps < most_sleeps; ++sleeps)
        nohca_sleep_ms(state_poll_ms);
    if (goes_on()) {
        revoke_lease();
        note_failure("it did not let go of a page");
    }
}

void Device::watch() {
    if (const char* reason = __atomic_load_n(&failure_, __ATOMIC_RELAXED))
        declare_dead(reason);
    if (!alive() || !has(hw::Feature::heartbeat))
        return;
    const u32 beat = control().heartbeat.load();
    missed_beats_ = beat == std::exchange(last_beat_, beat) ? missed_beats_ + 1 : 0;
    if (fell_silent())
        declare_dead("its heartbeat stopped");
}

void Device::handle_vector(u32 vector) {
    if (vector == 0)
        mailbox_.poll();
    events_.handle(vector);
}

Result<> Device::run(hw::Opcode opcode, ConstBytes command, Bytes reply) {
    if (!destroys(opcode) && nohca_should_fail_command())
        return fail(Errno::io);
    const u64 start = nohca_monotonic_ns();
    const Result<> result = mailbox_.run(opcode, command, reply);
    nohca_trace_command(host_, raw(opcode), result ? 0 : raw(result.error()),
                        nohca_monotonic_ns() - start);
    if (!result && result.error() == Errno::timed_out) {
        declare_dead("it did not answer a command");
        return fail(Errno::no_device);
    }
    return result;
}

/// A PD holds no host memory, so a refusal, which the mailbox logs, endangers nothing.
void Device::destroy_pd(hw::PdNum pd) {
    [[maybe_unused]] const auto outcome = run(hw::DestroyPd{.pd = pd});
}

Result<hw::PdNum> Device::create_pd(hw::ContextNum context) {
    return NOHCA_TRY(run(hw::CreatePd{.context = context})).get();
}

Result<Device::Clock> Device::read_clock() {
    const u64 before = nohca_wall_clock_ns();
    const u64 now = NOHCA_TRY(run(hw::QueryClock{}));
    const auto took = static_cast<i64>(nohca_wall_clock_ns() - before);
    return Clock{.now = now, .wall_offset = before + static_cast<u64>(took / 2) - now};
}

Result<> Device::read_counters(std::span<u64, hw::counter_count> values) {
    for (u32 next = 0; next < values.size();) {
        const hw::CounterValues reply = NOHCA_TRY(run(hw::QueryCounters{.first = next}));
        const size_t count = std::min<size_t>(reply.count, reply.values.size());
        for (size_t i = 0; i < count && next < values.size(); ++i)
            values[next++] = reply.values[i];
        if (count < reply.values.size())
            break;
    }
    return {};
}

} // namespace nohca::driver
