// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The scripted adapter, and the services through which the core reaches it.
#include "script.hpp"

namespace nohca::kunit {
namespace {

constexpr hw::DeviceInfo device_info{.features = Flags<hw::Feature>{hw::Feature::heartbeat},
                                     .limits = {.max_region_size = u64{1} << 30,
                                                .page_sizes = 1 << 12 | 1 << 21,
                                                .max_cq_depth = 64,
                                                .max_qps = 16,
                                                .max_work_depth = Script::max_work_depth,
                                                .max_sges = 6,
                                                .max_inline = 100,
                                                .max_reads = 4,
                                                .max_fast_pages = 4,
                                                .max_gids = 2,
                                                .max_vectors = Script::vectors}};

} // namespace

Ring Script::ring_in(const hw::Buffer& memory, hw::RingShape shape) {
    // Here the pages of a ring always lie in a row.
    hw::DmaAddress first = memory.pages;
    if (memory.page_count() > 1)
        first = at<hw::PageListBlock>(first)->pages[0];
    return {at<std::byte>(first), shape, 0};
}

u32 Script::read_register(hw::Register which) const {
    return which == hw::Register::magic     ? hw::magic
           : which == hw::Register::version ? hw::interface_version
                                            : raw(state_);
}

void Script::write_register(hw::Register which, u32 value) {
    switch (which) {
    case hw::Register::control:
        state_ =
            value == raw(hw::Control::start) ? hw::DeviceState::running : hw::DeviceState::reset;
        commands_ = answers_ = 0;
        break;
    case hw::Register::control_block_low:
        control_ = value;
        break;
    case hw::Register::control_block_high:
        control_ |= u64{value} << 32;
        break;
    default:
        for (; commands_ != value; ++commands_) {
            if (!silent)
                execute(request(commands_));
        }
    }
}

void Script::execute(const hw::Request& request) {
    const hw::Opcode opcode = request.opcode;
    if (refusal_ && refusal_->opcode == opcode) {
        answer(request.tag, {}, refusal_->status, refusal_->detail);
        refusal_.reset();
        return;
    }
    if (opcode == hw::Opcode::query_device)
        return answer(request.tag, bytes_of(device_info));
    if (opcode == hw::Opcode::create_eq) {
        const auto command = load_from<hw::CreateEq>(request.payload.data());
        eqs[command.vector] = ring_in(command.memory, command.shape);
    }
    const le32 number = ++numbers_[raw(opcode)];
    answer(request.tag, bytes_of(number));
}

void Script::answer(u32 tag, ConstBytes reply, hw::Status status, hw::Detail detail) {
    hw::Answer& slot = control().answers[answers_ % hw::mailbox_depth];
    slot = {.tag = tag,
            .status = status,
            .detail = detail,
            .phase = hw::phase_of(answers_++, hw::mailbox_depth)};
    std::copy(reply.begin(), reply.end(), slot.payload.begin());
}

void Script::sleep() {
    nohca_kunit_might_sleep();
    if (sleep_action_)
        sleep_action_(sleep_context_);
}

} // namespace nohca::kunit

using nohca::kunit::Script;

bool nohca_dma_alloc(nohca_host*, size_t size, nohca_dma* dma) {
    void* memory = nohca_kunit_alloc_pages(size);
    *dma = {.cpu = memory, .address = reinterpret_cast<uintptr_t>(memory), .size = size};
    return memory != nullptr;
}

void nohca_dma_free(nohca_host*, const nohca_dma* dma) {
    nohca_kunit_free_pages(dma->cpu, dma->size);
}

int nohca_pin(nohca_host*, uint64_t address, uint64_t length, bool writable,
              nohca_pinned** pinned) {
    Script::current->pin = {address, length, writable};
    ++Script::current->pins;
    *pinned = &Script::current->pin;
    return 0;
}

// The simulator has the cases for dma-bufs and for paging.

int nohca_pin_dmabuf(nohca_host*, int, uint64_t, uint64_t, bool, nohca_pinned**) {
    return -nohca::raw(nohca::Errno::unsupported);
}

bool nohca_can_mirror() {
    return false;
}

int nohca_mirror_create(nohca_host*, uint64_t, uint64_t, nohca_core_paged*, nohca_mirror**) {
    return -nohca::raw(nohca::Errno::unsupported);
}

int nohca_mirror_fetch(nohca_mirror*, uint64_t, uint32_t, nohca_fetch, unsigned long*,
                       unsigned long*) {
    return -nohca::raw(nohca::Errno::fault);
}

void nohca_mirror_destroy(nohca_mirror*) {}
bool nohca_mirror_is_stale(nohca_mirror*, unsigned long) {
    return true;
}

bool nohca_map_page(nohca_host*, unsigned long, uint64_t*) {
    return false;
}
void nohca_unmap_page(nohca_host*, unsigned long, uint64_t) {}

void nohca_unpin(nohca_pinned*) {
    --Script::current->pins;
}

int nohca_list_pages(nohca_pinned* pinned, uint64_t, uint64_t, nohca_core_pages* pages) {
    constexpr uint64_t page = 4096;
    const uint64_t offset = pinned->address % page;
    const int error = nohca_core_pages_reserve(pages, pinned->length, offset, 12);
    for (uint64_t at = 0; at < offset + pinned->length; at += page)
        nohca_core_pages_add(pages, 3 * at);
    return error;
}

void nohca_signal_init(nohca_signal* signal) {
    signal->storage[0] = 0;
}

void nohca_signal_raise(nohca_signal* signal) {
    ++signal->storage[0];
}

bool nohca_signal_wait(nohca_signal* signal, uint32_t timeout_ms) {
    uint64_t& count = signal->storage[0];
    if (count == 0 && timeout_ms != 0)
        Script::current->sleep();
    if (count == 0) {
        nohca_sleep_ms(timeout_ms);
        return false;
    }
    --count;
    return true;
}

uint64_t nohca_monotonic_ns() {
    return Script::current->now_ns;
}

uint64_t nohca_wall_clock_ns() {
    return Script::current->now_ns;
}

void nohca_relax() {
    nohca_kunit_might_sleep();
    Script::current->now_ns += 50'000;
}

void nohca_sleep_ms(uint32_t milliseconds) {
    Script::current->now_ns += milliseconds * uint64_t{1'000'000};
}

uint32_t nohca_read_register(nohca_host*, uint32_t offset) {
    nohca_kunit_might_sleep();
    return Script::current->read_register(nohca::hw::Register{offset});
}

void nohca_write_register(nohca_host*, uint32_t offset, uint32_t value) {
    nohca_kunit_might_sleep();
    Script::current->write_register(nohca::hw::Register{offset}, value);
}

void nohca_wake(nohca_host*, uint32_t) {}

void nohca_on_event(nohca_host*, void* owner, uint8_t type) {
    auto& listener = *static_cast<nohca::kunit::Listener*>(owner);
    ++listener.events;
    listener.last = nohca::hw::EventType{type};
    if (listener.handler)
        listener.handler(listener);
}

void nohca_on_port_change(nohca_host*) {
    ++Script::current->port_changes;
}

void nohca_on_failure(nohca_host*) {}
bool nohca_should_fail_command() {
    return false;
}

void nohca_trace_command(nohca_host*, uint16_t, int, uint64_t) {}
void nohca_trace_event(nohca_host*, uint32_t, uint8_t, uint32_t) {}

void nohca_on_death(nohca_host*, const char*) {
    ++Script::current->deaths;
}

void nohca_defer(nohca_host*) {
    Script::current->deferred = true;
}

void nohca_debug(nohca_host*, const char*, ...) {}
