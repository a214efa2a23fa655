// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The registers, the mailbox and the lease, and one round of the data path.
#include "adapter.hpp"
#include "commands.hpp"

namespace nohca::firmware {

using hw::ControlBlock;
using hw::DeviceState;
using hw::Register;

namespace {

constexpr u8 max_doorbell_shift = 16;
constexpr u32 timers_per_poll = 256;
constexpr u32 first_qps = 1'000'000;

} // namespace

Device::Device(Board& board, const Identity& identity)
    : board_(board), identity_(identity), next_qp_(identity.entropy % first_qps) {}

Device::~Device() {
    reset();
}

template <class T>
T* Device::in_control_block(size_t offset) const {
    return map_object<T>(board_, hw::DmaAddress{control_block_} + offset, DmaDirection::write);
}

u32 Device::read_register(u32 offset) const {
    switch (Register{offset}) {
    case Register::magic:
        return hw::magic;
    case Register::version:
        return hw::interface_version;
    case Register::dma_width:
        return 64;
    case Register::state:
        return raw(state_);
    default:
        return 0;
    }
}

void Device::write_register(u32 offset, u32 value) {
    const bool stopped = state_ == DeviceState::reset;
    switch (Register{offset}) {
    case Register::control:
        if (hw::Control{value} == hw::Control::reset)
            reset();
        else if (hw::Control{value} == hw::Control::start && stopped)
            start();
        break;
    case Register::control_block_low:
        if (stopped)
            control_block_ = control_block_ >> 32 << 32 | value;
        break;
    case Register::control_block_high:
        if (stopped)
            control_block_ = u64{value} << 32 | static_cast<u32>(control_block_);
        break;
    case Register::mailbox_producer:
        // Writes from two CPUs may arrive out of order, so an old value is ignored.
        if (value - commands_run_ <= hw::mailbox_depth)
            commands_posted_ =
                commands_run_ + std::max(value - commands_run_, commands_posted_ - commands_run_);
        break;
    default:
        break;
    }
}

void Device::start() {
    const auto* lease = in_control_block<Shared<u32>>(offsetof(ControlBlock, lease));
    const auto* shift = in_control_block<Shared<u8>>(offsetof(ControlBlock, page_shift));
    if (control_block_ % 4096 != 0 || !lease || !shift) {
        state_ = DeviceState::unreachable_memory;
        return;
    }
    const u8 page_shift = shift->load();
    lease_ = lease->load();
    state_ = DeviceState::failed;
    if (lease_ == 0 || page_shift < hw::min_page_shift || page_shift > max_doorbell_shift)
        return;
    adapter_ = create<Adapter>(board_, board_, identity_, link_up_, page_shift).value_or(nullptr);
    if (!adapter_ || !adapter_->contexts.add_as(raw(hw::ContextNum::kernel)))
        return;

    adapter_->qps.continue_from(next_qp_);
    commands_posted_ = commands_run_ = 0;
    heartbeat_due_ = identity_.heartbeat ? 0 : never;
    state_ = DeviceState::running;
}

void Device::reset() {
    state_ = DeviceState::reset;
    if (!adapter_)
        return;
    // See Identity::entropy.
    next_qp_ = adapter_->qps.next_number();
    destroy(board_, std::exchange(adapter_, nullptr));
}

void Device::fail() {
    if (running())
        state_ = DeviceState::failed;
}

std::optional<hw::DmaAddress> Device::lease_address() const {
    if (!running())
        return std::nullopt;
    return hw::DmaAddress{control_block_} + offsetof(ControlBlock, lease);
}

bool Device::holds_lease() {
    if (!running())
        return false;
    const auto* lease = in_control_block<Shared<u32>>(offsetof(ControlBlock, lease));
    if (!lease || lease->load() != lease_) [[unlikely]]
        fail();
    return running();
}

void Device::write_doorbell(u64 offset, hw::Wake wake) {
    if (!running() || hw::kind_of(wake) != hw::WakeKind::qp)
        return;
    adapter_->counters.add(Counter::wakeups);
    Qp* qp = adapter_->qps.find(hw::number_of(wake));
    if (qp && u64{qp->context().number} << adapter_->page_shift == offset)
        adapter_->scheduler.wake(*qp);
}

void Device::wake_kernel_queues() {
    if (!running())
        return;
    adapter_->qps.for_each([this](Qp& qp) {
        if (qp.context().is_kernel())
            adapter_->scheduler.wake(qp);
    });
}

bool Device::run_command() {
    if (commands_run_ == commands_posted_ || !holds_lease())
        return false;
    const u32 slot = commands_run_ % hw::mailbox_depth;
    hw::Request request;
    const hw::DmaAddress requests =
        hw::DmaAddress{control_block_} + offsetof(ControlBlock, requests);
    if (!fetch(board_, requests + slot * sizeof(request), bytes_of(request))) {
        fail();
        return false;
    }

    if (adapter_->faults.any() && ignores(request.opcode)) [[unlikely]]
        return false;
    // A card completes a UD or UC send long before the next system call reaches it, and programs
    // rely on that: a CQ must not shrink while such sends still wait for their turn.
    if (request.opcode == hw::Opcode::resize_cq)
        adapter_->scheduler.run(identity_.polls ? watch_ : Watch{});
    hw::Answer answer{.tag = request.tag};
    adapter_->counters.add(Counter::commands);
    execute(*adapter_, request, answer);

    auto* place =
        in_control_block<hw::Answer>(offsetof(ControlBlock, answers) + slot * sizeof(answer));
    if (!place || !holds_lease()) {
        fail();
        return false;
    }
    publish(bytes_of(*place).data(), answer, hw::phase_of(commands_run_++, hw::mailbox_depth));
    adapter_->events.interrupt(0);
    return true;
}

bool Device::ignores(hw::Opcode opcode) {
    constexpr auto timeout = hw::FaultKind::mailbox_timeout;
    Faults& faults = adapter_->faults;
    const bool counts = opcode >= hw::Opcode::create_pd && opcode < hw::Opcode::set_creator;
    return faults.has_struck(timeout) || (counts && faults.offer(timeout, nullptr));
}

hw::Answer Device::diagnose(const hw::Request& request) {
    hw::Answer answer{.tag = request.tag};
    if (!hw::is_diagnostic(request.opcode))
        answer.status = hw::Status::not_permitted;
    else if (!adapter_)
        answer.status = hw::Status::busy;
    else
        execute(*adapter_, request, answer);
    return answer;
}

bool Device::doomed() const {
    return adapter_->faults.any() && adapter_->faults.has_struck(hw::FaultKind::fatal);
}

void Device::run_timers(Time now) {
    if (now >= heartbeat_due_) {
        heartbeat_due_ = now + hw::heartbeat_interval_ms * millisecond;
        if (auto* heartbeat = in_control_block<Shared<u32>>(offsetof(ControlBlock, heartbeat)))
            heartbeat->store(++heartbeats_);
    }
    const auto expire = [now](auto& timers) {
        for (u32 count = 0; count < timers_per_poll; ++count) {
            auto* owner = timers.take_expired(now);
            if (!owner)
                break;
            owner->timer_expired();
        }
    };
    if (now >= adapter_->bad_wire.next_deadline()) [[unlikely]]
        adapter_->bad_wire.run();
    expire(adapter_->retry_timers);
    expire(adapter_->cq_timers);
}

Activity Device::poll() {
    if (!holds_lease())
        return Activity::asleep;
    Adapter& adapter = *adapter_;
    run_timers(board_.now());
    const Activity activity = adapter.scheduler.run(identity_.polls ? watch_ : Watch{});

    const bool completed = !adapter.fresh_cqs.empty();
    if (completed) {
        store_load_fence();
        while (Cq* cq = adapter.fresh_cqs.pop_front())
            cq->notify();
    }
    if (doomed()) [[unlikely]] {
        EventSource device(0);
        adapter.events.raise(device, hw::EventType::device_failed);
        adapter.events.deliver();
        fail();
        return Activity::busy;
    }
    adapter.events.deliver();
    return completed ? Activity::busy : activity;
}

bool Device::has_work() const {
    return running() && (adapter_->scheduler.has_work() || !adapter_->fresh_cqs.empty() ||
                         adapter_->events.has_work() || doomed());
}

Time Device::next_deadline() const {
    if (!running())
        return never;
    return std::min({heartbeat_due_, adapter_->retry_timers.earliest(),
                     adapter_->cq_timers.earliest(), adapter_->events.retry_at(),
                     adapter_->bad_wire.next_deadline()});
}

void Device::receive(const Burst& burst) {
    if (holds_lease())
        adapter_->port.receive(burst);
}

void Device::receive_frame(ConstBytes frame) {
    if (holds_lease())
        adapter_->port.receive_frame(frame);
}

void Device::drop_forged(const Burst& burst) {
    if (running())
        adapter_->port.drop_forged(burst);
}

void Device::count_rejected(roce::Reject reason) {
    if (running())
        adapter_->count_rejected(reason);
}

void Device::resume() {
    if (running())
        adapter_->scheduler.resume();
}

void Device::set_link(bool up) {
    link_up_ = up;
    if (running())
        adapter_->port.set_link(up);
}

u32 Device::list_groups(std::span<hw::Gid> into) const {
    return adapter_ ? adapter_->port.list_groups(into) : 0;
}

u32 Device::group_changes() const {
    return adapter_ ? adapter_->port.group_changes() : 0;
}

hw::Mac Device::mac() const {
    return adapter_ ? adapter_->port.mac() : identity_.mac;
}

u64 Device::counter(hw::Counter which) const {
    return adapter_ ? adapter_->counter(which) : 0;
}

} // namespace nohca::firmware
