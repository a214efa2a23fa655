// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Does for the driver core what its Linux glue does: probe, interrupts, timers and removal.
#include "host.hpp"

#include "world.hpp"

namespace nohca::sim {
namespace {

constexpr Time watch_interval = NOHCA_WATCH_INTERVAL_MS * millisecond;

} // namespace

Host::Host(World& world, u32 number, const HostOptions& options)
    : world_(world), options_(options),
      mac_{2, 0, 0, 0, static_cast<u8>(number >> 8), static_cast<u8>(number)},
      dma_(world.random(), options.scatter),
      adapter_(world, dma_, mac_, {options.watch_time, options.kernel_cpus, options.slowness}) {}

Host::~Host() {
    driver_memory.clear();
}

void Host::start() {
    check(nohca_core_create(this, options_.vectors, 12, &core_));
    check(nohca_core_start(core_));
    nohca_core_describe(core_, &caps_);
    alive_.store(1);
    death_.clear();
    next_watch_ = world_.now() + watch_interval;

    nohca_port_config port{.enabled = true, .mtu = 9000};
    std::ranges::copy(mac_, port.mac);
    check(nohca_core_set_port(core_, &port));
    for (const GidIndex index : {GidIndex::ipv4, GidIndex::ipv6, GidIndex::vlan})
        check(nohca_core_set_gid(core_, raw(index), gid(index).data(), mac_.data(),
                                 index == GidIndex::vlan ? test_vlan : hw::no_vlan));
}

void Host::stop() {
    adapter_.holds_commands = false;
    while (!processes_.empty())
        processes_.pop_back();
    if (!core_)
        return;
    for (u32 which = raw(hw::Counter::contexts); which <= raw(hw::Counter::rules); ++which) {
        const u64 permanent = which == raw(hw::Counter::contexts) ? 1 : 0; // the kernel's
        if (death_.empty() && counter(static_cast<hw::Counter>(which)) > permanent)
            complain(std::string("the adapter still has ") + hw::counter_names[which]);
    }
    next_watch_ = never;
    nohca_core_stop(core_);
    nohca_core_destroy(std::exchange(core_, nullptr));
    if (dma_.mapped_pages() != 0)
        complain(std::to_string(dma_.mapped_pages()) + " pages are still mapped for DMA");
}

hw::Limits Host::limits() const {
    return {.max_cq_depth = caps_.max_cqes + 1,
            .max_work_depth = caps_.max_work_depth,
            .max_sges = caps_.max_sges,
            .max_inline = caps_.max_inline};
}

hw::Gid Host::gid(GidIndex index) const {
    if (index == GidIndex::ipv6)
        return {0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, mac_[4], mac_[5]};
    return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, raw(index), mac_[4], mac_[5]};
}

nohca_path Host::path(GidIndex index) const {
    nohca_path path{.has_grh = true, .source_index = raw(index), .hop_limit = 64};
    std::ranges::copy(gid(index), path.destination);
    std::ranges::copy(mac_, path.destination_mac);
    return path;
}

void Host::die(const char* reason) {
    death_ = reason;
    alive_.store(0);
}

void Host::run() {
    adapter_.run();
    for (u32 raised = adapter_.take_interrupts(); core_ && raised != 0; raised &= raised - 1)
        nohca_core_interrupt(core_, std::countr_zero(raised));
    if (std::exchange(deferred_, false) && core_)
        nohca_core_run_deferred(core_);
    if (core_)
        paging.serve_faults(core_);
    if (next_watch_ <= world_.now()) {
        next_watch_ = world_.now() + watch_interval;
        nohca_core_watch(core_);
    }
}

Time Host::next_deadline() const {
    return deferred_ || (core_ && paging.has_work())
               ? world_.now()
               : std::min(adapter_.next_deadline(), next_watch_);
}

} // namespace nohca::sim
