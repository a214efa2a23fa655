// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: the device, its port, contexts and addresses.
#include <nohca/hw/standard_counters.hpp>

#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;

static_assert(NOHCA_PCI_VENDOR == hw::pci_vendor && NOHCA_PCI_DEVICE == hw::pci_device);
static_assert(NOHCA_REGISTER_BAR == hw::register_bar && NOHCA_DOORBELL_BAR == hw::doorbell_bar);
static_assert(NOHCA_MAX_VECTORS == hw::max_vectors);
static_assert(NOHCA_REGISTER_DMA_WIDTH == raw(hw::Register::dma_width));
static_assert(NOHCA_REGISTER_STATE == raw(hw::Register::state));
static_assert(NOHCA_STATE_RESET == raw(hw::DeviceState::reset));
static_assert(NOHCA_REGISTER_INTERRUPT_STATUS == raw(hw::Register::interrupt_status));
static_assert(NOHCA_KERNEL_CONTEXT == raw(hw::ContextNum::kernel));
static_assert(NOHCA_QP_ETHERNET == raw(hw::QpType::ethernet));
static_assert(NOHCA_STATUS_FLUSHED == raw(hw::CompletionStatus::flushed));
static_assert(NOHCA_CAUSE_DEVICE_DEAD == raw(hw::Cause::device_dead));
static_assert(NOHCA_NO_VLAN == hw::no_vlan);
static_assert(NOHCA_WATCH_INTERVAL_MS == Device::watch_interval_ms);
static_assert(NOHCA_EVENT_QP_ESTABLISHED == raw(hw::EventType::qp_established));
static_assert(NOHCA_EVENT_SRQ_ERROR == raw(hw::EventType::srq_error));
static_assert(NOHCA_EVENT_PAGE_FAULT == raw(hw::EventType::page_fault));
static_assert(NOHCA_OP_FAST_REGISTER == raw(hw::SendOpcode::fast_register));
static_assert(NOHCA_OP_SEGMENT == raw(hw::SendOpcode::segment));
static_assert(NOHCA_OP_RECEIVE == raw(hw::CompletionOpcode::receive));

int nohca_core_create(nohca_host* host, u32 vectors, u8 page_shift, nohca_core** core) {
    const DeviceOptions options{.vectors = vectors, .page_shift = page_shift};
    return to_c(make<nohca_core>(host, options), [&](nohca_core* made) { *core = made; });
}

int nohca_core_start(nohca_core* core) {
    return to_c(core->start());
}

void nohca_core_stop(nohca_core* core) {
    core->stop();
}

void nohca_core_destroy(nohca_core* core) {
    unmake(core);
}

void nohca_core_interrupt(nohca_core* core, u32 vector) {
    core->handle_vector(vector);
}

void nohca_core_watch(nohca_core* core) {
    core->watch();
}

bool nohca_core_fell_silent(nohca_core* core) {
    return core->fell_silent();
}

void nohca_core_run_deferred(nohca_core* core) {
    core->run_deferred();
}

void nohca_core_fail_user_qps(nohca_core* core) {
    // Only a dead adapter refuses, and its QPs have failed already.
    [[maybe_unused]] const auto outcome = core->run(hw::FailUserQps{});
}

void nohca_core_declare_dead(nohca_core* core, const char* reason) {
    core->declare_dead(reason);
}

int nohca_core_read_clock(nohca_core* core, u64* now, u64* wall_offset) {
    return to_c(core->read_clock(), [&](const Device::Clock& clock) {
        *now = clock.now;
        *wall_offset = clock.wall_offset;
    });
}

u32 nohca_core_counter_count() {
    return hw::counter_count;
}

const char* nohca_core_counter_name(u32 index) {
    return hw::counter_names[index];
}

int nohca_core_read_counters(nohca_core* core, u64* values) {
    return to_c(core->read_counters(std::span<u64, hw::counter_count>(values, hw::counter_count)));
}

int nohca_core_read_port_counters(nohca_core* core, nohca_port_counters* counters) {
    static_assert(sizeof(nohca_port_counters) == sizeof(hw::StandardCounters));
    std::array<u64, hw::counter_count> values{};
    const int error = to_c(core->read_counters(values));
    store_to(bytes_of(*counters).data(), hw::StandardCounters::of(values));
    return error;
}

int nohca_core_query_port(nohca_core* core, bool* link_up, nohca_link_rate* rate) {
    return to_c(core->run(hw::QueryPort{}), [&](const hw::PortInfo& port) {
        *link_up = port.link_up != 0;
        *rate = {port.speed_mbps, port.lanes};
    });
}

int nohca_core_set_port(nohca_core* core, const nohca_port_config* config) {
    Flags<hw::PortFlag> flags{};
    flags.set(hw::PortFlag::enabled, config->enabled);
    flags.set(hw::PortFlag::promiscuous, config->promiscuous);
    return to_c(core->run(
        hw::SetPort{.mac = array_from<hw::Mac>(config->mac),
                    .flags = flags,
                    .interface_mtu = std::min(config->mtu, core->limits().max_interface_mtu.get()),
                    .ethernet_qp = hw::QpNum{config->ethernet_qp}}));
}

int nohca_core_set_gid(nohca_core* core, u32 index, const u8* gid, const u8* mac, u16 vlan) {
    return to_c(core->run(hw::SetGid{.gid = array_from<hw::Gid>(gid),
                                     .mac = array_from<hw::Mac>(mac),
                                     .vlan = vlan,
                                     .index = index}));
}

void nohca_core_clear_gid(nohca_core* core, u32 index) {
    [[maybe_unused]] const auto outcome =
        core->run(hw::SetGid{.vlan = hw::no_vlan, .index = index});
}

int nohca_core_context_create(nohca_core* core, u32 user, u32 process,
                              nohca_core_context** context) {
    return create_for_c(
        context, [&](Context& made) { return to_c(made.create(user, process)); }, *core);
}

void nohca_core_context_destroy(nohca_core_context* context) {
    unmake(context);
}

u32 nohca_core_context_number(const nohca_core_context* context) {
    return raw(context->number());
}

void nohca_core_context_describe(const nohca_core_context* context,
                                 nohca_ib_alloc_ucontext_resp* response) {
    *response = context->describe();
}

int nohca_core_create_pd(nohca_core* core, u32 context, u32* pd) {
    return to_c(core->create_pd(hw::ContextNum{context}), pd);
}

void nohca_core_destroy_pd(nohca_core* core, u32 pd) {
    core->destroy_pd(hw::PdNum{pd});
}

Result<hw::AddressVector> driver::address_from(const Device& device, const nohca_path& path) {
    constexpr u32 flow_label_mask = 0xfffff;
    if (!path.has_grh || path.source_index >= device.limits().max_gids || path.service_level > 15)
        return fail(Errno::invalid);
    return hw::AddressVector{.destination = array_from<hw::Gid>(path.destination),
                             .destination_mac = array_from<hw::Mac>(path.destination_mac),
                             .flow_label = path.flow_label & flow_label_mask,
                             .source_index = path.source_index,
                             .traffic_class = path.traffic_class,
                             .hop_limit = path.hop_limit,
                             .service_level = path.service_level};
}

int nohca_core_ah_create(nohca_core* core, nohca_core_context* context, const nohca_path* path,
                         nohca_address_vector* vector) {
    const Result<hw::AddressVector> address = address_from(*core, *path);
    if (!address)
        return to_c(address);
    *vector = std::bit_cast<nohca_address_vector>(*address);
    return context ? to_c(context->take_handles(1)) : 0;
}

void nohca_core_ah_destroy(nohca_core_context* context) {
    if (context)
        context->give_back_handles(1);
}
