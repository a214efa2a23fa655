// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The registers, the mailbox and the lease, and one round of the data path.
#include "adapter.hpp"
#include "commands.hpp"
#include "dispatch.hpp"

namespace nohca::firmware {

using hw::ControlBlock;
using hw::DeviceState;
using hw::Register;

namespace {

constexpr u8 max_doorbell_shift = 16;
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
    const Heap heap(board_);
    adapter_ = heap.create<Adapter>(board_, identity_, link_up_, page_shift,
                                    hw::DmaAddress{control_block_})
                   .value_or(nullptr);
    if (!adapter_)
        return;
    adapter_->port.rate = link_rate_;
    if (!adapter_->contexts.add_as(heap, raw(hw::ContextNum::kernel)) ||
        !adapter_->set_rate(link_rate_, heap))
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
    link_rate_ = adapter_->port.rate;
    Heap::destroy(board_, std::exchange(adapter_, nullptr));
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

[[gnu::always_inline]] inline bool Device::holds_lease() {
    if (!running())
        return false;
    const auto* lease = in_control_block<Shared<u32>>(offsetof(ControlBlock, lease));
    if (!lease || lease->load() != lease_) [[unlikely]]
        fail();
    return running();
}

void Device::write_doorbell(u64 offset, hw::Wake wake) {
    if (!running())
        return;
    adapter_->counters.add(Counter::wakeups);
    const auto is_own = [&](const Context& context) {
        return u64{context.number} << adapter_->page_shift == offset;
    };
    if (hw::kind_of(wake) == hw::WakeKind::qp) {
        if (Qp* qp = adapter_->qps.find(hw::number_of(wake)); qp && is_own(qp->context()))
            adapter_->run_list.wake(*qp);
    } else if (hw::kind_of(wake) == hw::WakeKind::cq) {
        if (Cq* cq = adapter_->cqs.find(hw::number_of(wake)); cq && is_own(*cq->context()))
            cq->look_again();
    }
}

void Device::wake_kernel_queues() {
    if (!running())
        return;
    adapter_->qps.for_each([this](Qp& qp) {
        if (qp.context().is_kernel())
            adapter_->run_list.wake(qp);
    });
}

bool Device::run_command(bool in_caller) {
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
    hw::Answer answer{.tag = request.tag};
    adapter_->counters.add(Counter::commands);
    {
        const Walks::Round round(adapter_->walks);
        execute(*adapter_, Heap(board_), request, answer);
    }

    auto* place =
        in_control_block<hw::Answer>(offsetof(ControlBlock, answers) + slot * sizeof(answer));
    if (!place || !holds_lease()) {
        fail();
        return false;
    }
    publish(bytes_of(*place).data(), answer, hw::phase_of(commands_run_++, hw::mailbox_depth));
    if (!in_caller)
        adapter_->events.interrupt(0);
    return true;
}

bool Device::ignores(hw::Opcode opcode) {
    constexpr auto timeout = hw::FaultKind::mailbox_timeout;
    Faults& faults = adapter_->faults;
    const bool counts = opcode >= hw::Opcode::create_pd && opcode < hw::Opcode::set_creator;
    return faults.has_struck(timeout) || (counts && faults.offer(timeout));
}

hw::Answer Device::diagnose(const hw::Request& request) {
    hw::Answer answer{.tag = request.tag};
    // So that `state` tells the board if the host has taken its memory back.
    holds_lease();
    if (!hw::is_diagnostic(request.opcode))
        answer.status = hw::Status::not_permitted;
    else if (!adapter_)
        answer.status = hw::Status::busy;
    else
        execute(*adapter_, Heap(board_), request, answer);
    return answer;
}

bool Device::must_fail() const {
    return adapter_->faults.any() && adapter_->faults.has_struck(hw::FaultKind::fatal);
}

void Device::run_timers(Time now) {
    if (now >= heartbeat_due_) {
        heartbeat_due_ = now + hw::heartbeat_interval_ms * millisecond;
        if (auto* heartbeat = in_control_block<Shared<u32>>(offsetof(ControlBlock, heartbeat)))
            heartbeat->store(++heartbeats_);
    }
    Adapter& adapter = *adapter_;
    if (now >= adapter.packet_faults.next_deadline()) [[unlikely]] {
        Budget budget;
        adapter.packet_faults.run(budget);
    }
    if (now >= adapter.next_alarm()) [[unlikely]] {
        adapter.cq_services.end_holds(now);
        adapter.run_list.ring_alarms(now);
    }
    for (Budget budget; !budget.used_up(); budget.spend(cost::timer)) {
        Requester* requester = adapter.retry_timers.take_expired(now);
        Cq* cq = adapter.cq_services.moderation_timers.take_expired(now);
        if (requester)
            requester->timer_expired({adapter.scratch, budget});
        if (cq)
            cq->timer_expired();
        if (!requester && !cq)
            break;
    }
}

Activity Device::poll(Budget& budget) {
    if (!holds_lease())
        return Activity::asleep;
    Adapter& adapter = *adapter_;
    const Walks::Round round(adapter.walks);
    run_timers(board_.now());
    const Activity activity = adapter.scheduler.run({adapter.scratch, budget}, watch_);

    const bool completed = !adapter.cq_services.with_new_cqes.empty();
    if (completed) {
        store_load_fence();
        while (Cq* cq = adapter.cq_services.with_new_cqes.pop_front())
            cq->notify();
    }
    if (must_fail()) [[unlikely]] {
        EventSource device(0);
        adapter.events.raise(device, hw::EventType::device_failed);
        adapter.events.deliver();
        fail();
        return Activity::busy;
    }
    if (adapter.events.has_work() || adapter.events.retry_at() != never)
        adapter.events.deliver();
    return completed ? Activity::busy : activity;
}

void Device::set_crowding(hw::Crowding crowding) {
    if (!running())
        return;
    constexpr hw::Crowding none = hw::Crowding::none;
    const hw::Crowding before = std::exchange(adapter_->cq_services.crowding, crowding);
    // The rest changes too often for a walk, and reaches a CQ with its next entries.
    if ((before == none) != (crowding == none) && holds_lease())
        adapter_->cqs.for_each([](Cq& cq) { cq.advise(); });
}

bool Device::has_work() const {
    return running() &&
           (adapter_->run_list.has_work() || !adapter_->cq_services.with_new_cqes.empty() ||
            adapter_->events.has_work() || must_fail());
}

Time Device::next_deadline() const {
    if (!running())
        return never;
    return std::min({heartbeat_due_, adapter_->retry_timers.earliest(),
                     adapter_->cq_services.moderation_timers.earliest(),
                     adapter_->events.retry_at(), adapter_->packet_faults.next_deadline(),
                     adapter_->next_alarm()});
}

u32 Device::receive(const Burst& burst, Budget& budget) {
    if (!holds_lease())
        return burst.packets;
    const Walks::Round round(adapter_->walks);
    return dispatch::receive(*adapter_, burst, budget);
}

void Device::receive_frame(ConstBytes frame, Budget& budget) {
    if (!holds_lease())
        return;
    const Walks::Round round(adapter_->walks);
    dispatch::receive_frame(*adapter_, frame, budget);
}

void Device::hear_from_peer(hw::QpNum sender, const hw::Incident& incident) {
    if (const Qp* qp = running() ? adapter_->qps.find(raw(sender)) : nullptr)
        qp->hear_from_peer(incident, false);
}

void Device::drop_forged(const Burst& burst) {
    if (running())
        dispatch::drop_forged(*adapter_, burst);
}

void Device::lose(const Burst& sent, u32 packets, const hw::Finding& finding) {
    if (running())
        dispatch::lose(*adapter_, sent, packets, finding);
}

void Device::count_overflow(u32 packets) {
    if (running())
        adapter_->count_unread(Counter::rx_dropped, Cause::arrivals_full, packets);
}

void Device::count_rejected(roce::Reject reason) {
    if (running())
        dispatch::count_rejected(*adapter_, reason);
}

void Device::resume() {
    if (running())
        adapter_->run_list.resume();
}

void Device::set_link(bool up) {
    link_up_ = up;
    if (running())
        adapter_->set_link({up, adapter_->port.link().cut});
}

u32 Device::list_groups(std::span<hw::Gid> into) const {
    return adapter_ ? adapter_->groups.list(into) : 0;
}

u32 Device::group_changes() const {
    return adapter_ ? adapter_->groups.changes() : 0;
}

hw::Mac Device::mac() const {
    return adapter_ ? adapter_->port.mac() : identity_.mac;
}

u32 Device::failures() const {
    return adapter_ ? adapter_->journal.failures() : 0;
}

u64 Device::counter(hw::Counter which) const {
    return adapter_ ? adapter_->counter(which) : 0;
}

} // namespace nohca::firmware
