// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: what the device and its port tell verbs about themselves.
#include <nohca/hw/steering.hpp>

#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;

namespace {

/// With the values of the verbs interface, as are the next two.
enum class Capability : u64 {
    current_qp_state = 1 << 7,
    port_active_event = 1 << 10,
    system_image_guid = 1 << 11,
    rnr_nak = 1 << 12,
    srq_resize = 1 << 13,
    windows = 1 << 17,
    xrc = 1 << 20,
    fast_registration = 1 << 21,
    windows_of_type_2b = 1 << 24,
    raw_checksums = 1 << 26,
    flow_steering = 1 << 29,
    global_flush = u64{1} << 38,
    atomic_write = u64{1} << 40,
};

enum class RawPacketCapability : u32 { vlan_stripping = 1 << 0, checksums = 1 << 2 };
enum class Paged : u32 {
    send = 1 << 0,
    receive = 1 << 1,
    write = 1 << 2,
    read = 1 << 3,
    atomic = 1 << 4,
    srq_receive = 1 << 5,
    flush = 1 << 6,
    atomic_write = 1 << 7,
};

/// The fields of verbs are ints.
u32 product(u32 a, u32 b) {
    return static_cast<u32>(std::min<u64>(u64{a} * b, 0x7fffffff));
}

/// A UC responder cannot ask its peer to wait, and drops the message. So it claims nothing.
void describe_paging(nohca_caps& caps) {
    using enum Paged;
    constexpr u32 explicit_and_implicit = 3;
    constexpr Flags<Paged> datagrams{send, receive, srq_receive};
    caps.odp_general = explicit_and_implicit;
    caps.odp_reliable = (datagrams | Flags<Paged>{write, read, atomic, flush, atomic_write}).bits();
    caps.odp_uc = raw(send);
    caps.odp_ud = datagrams.bits();
}

} // namespace

void nohca_core_describe(const nohca_core* core, nohca_caps* caps) {
    using enum Capability;
    const hw::Limits& limits = core->limits();
    const bool ethernet = core->has(hw::Feature::ethernet);
    Flags<Capability> flags{current_qp_state,  port_active_event, system_image_guid,  rnr_nak,
                            srq_resize,        windows,           windows_of_type_2b, xrc,
                            fast_registration, global_flush,      atomic_write};
    flags.set({raw_checksums, flow_steering}, ethernet);
    Flags<RawPacketCapability> raw_flags{};
    raw_flags.set({RawPacketCapability::vlan_stripping, RawPacketCapability::checksums}, ethernet);

    *caps = {
        .flags = flags.bits(),
        .firmware_version = core->info().firmware_version,
        .max_region_size = limits.max_region_size,
        .page_sizes = limits.page_sizes,
        .completion_vectors = core->completion_vectors(),
        .max_pds = limits.max_pds,
        .max_ahs = Context::max_handles,
        .max_keys = limits.max_keys,
        .max_fast_pages = limits.max_fast_pages,
        .max_cqs = limits.max_cqs,
        .max_cqes = limits.max_cq_depth - 1,
        .max_qps = limits.max_qps,
        .max_srqs = limits.max_srqs,
        .max_work_depth = limits.max_work_depth,
        .max_sges = limits.max_sges,
        .max_inline = limits.max_inline,
        .max_message = limits.max_message,
        .max_reads = limits.max_reads,
        .max_total_reads = product(limits.max_reads, limits.max_qps),
        .max_gids = limits.max_gids,
        .max_groups = limits.max_groups,
        .max_group_members = limits.max_group_members,
        .max_attachments = core->max_attachments(),
        .max_interface_mtu = limits.max_interface_mtu,
        .raw_packet_flags = raw_flags.bits(),
        .raw_qp_types = ethernet ? 1U << raw(hw::QpType::ethernet) : 0,
        .max_wqs = ethernet ? limits.max_qps.get() : 0,
        .max_tables = ethernet ? Context::max_handles : 0,
        .max_table_size = ethernet ? hw::max_spread : 0,
        .clock_khz = 1'000'000, // the clock counts nanoseconds
        .max_device_memory = DeviceMemory::capacity,
        .max_tags = limits.max_tags,
        .max_tag_sges = 1,
        .max_rendezvous_request = hw::max_rendezvous_request,
        .tag_flags = 1, // for RC
        .ack_delay = core->info().ack_delay,
        .heartbeat = core->has(hw::Feature::heartbeat),
        .ethernet = ethernet,
    };
    if (nohca_can_mirror())
        describe_paging(*caps);
    array_to(caps->mac, core->info().mac);
}

void nohca_core_describe_port(const nohca_core* core, u32 interface_mtu, nohca_link_rate rate,
                              nohca_port_attr* attr) {
    const u32 max_mtu = core->limits().max_interface_mtu;
    const hw::LinkRate told{rate.mbps, static_cast<u8>(rate.lanes)};
    const hw::LinkRate shown = told.is_valid() ? told : hw::default_link_rate;
    *attr = {.max_mtu = raw(hw::path_mtu_for(max_mtu)),
             .active_mtu = raw(hw::path_mtu_for(std::min(interface_mtu, max_mtu))),
             .width = shown.width_code(),
             .speed = shown.lane_speed()->code};
}
