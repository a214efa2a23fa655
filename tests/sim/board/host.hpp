// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated machine: memory, an adapter, the driver core, and processes.
#pragma once

#include "adapter.hpp"
#include "paging.hpp"
#include "process.hpp"

/// The driver core's name for a Host.
struct nohca_host {};

namespace nohca::sim {

struct HostOptions {
    u32 vectors = 4;
    bool scatter = true; ///< see DmaSpace
    Time watch_time = 20 * microsecond;
    u32 kernel_cpus = 0; ///< this and the next: see AdapterOptions
    u32 slowness = 0;
    bool start = true; ///< false leaves Host::start to the test
};

/// The entries that a host's GID table starts with.
enum class GidIndex : u8 { ipv4, ipv6, vlan };

inline constexpr u16 test_vlan = 100;

class Host : public nohca_host, Pinned {
public:
    Host(World& world, u32 number, const HostOptions& options);
    ~Host();

    /// Probes, enables the port at MTU 9000 and fills the GID table.
    void start();
    /// Destroys every object, unloads the driver, and complains of whatever has leaked.
    void stop();

    /// A new user context, with a PD. It uses the queue code as the provider does.
    Process& spawn(u32 user = 0) { return processes_.emplace_back(*this, user); }
    /// A new PD in the kernel's context. Its queues are the driver core's own.
    Process& kernel_client() { return processes_.emplace_back(*this, std::nullopt); }

    World& world() const { return world_; }
    DmaSpace& dma() { return dma_; }
    Adapter& adapter() { return adapter_; }
    u64 counter(hw::Counter which) const { return adapter_.counter(which); }

    /// For the calls of api.h that have no wrapper here.
    nohca_core* core() const { return core_; }
    const nohca_caps& caps() const { return caps_; }
    hw::Limits limits() const;

    const hw::Mac& mac() const { return mac_; }
    hw::Gid gid(GidIndex index = GidIndex::ipv4) const;
    /// How another host reaches this one.
    nohca_path path(GidIndex index = GidIndex::ipv4) const;

    const Shared<u32>& alive() const { return alive_; }
    /// Why the driver gave the adapter up; empty until then.
    const std::string& death() const { return death_; }
    u32 port_changes = 0;
    Paging paging{dma_};

    void run();
    Time next_deadline() const;

    // For the driver core's services.
    void die(const char* reason);
    void defer() { deferred_ = true; }
    void watch_now() { next_watch_ = 0; }
    std::list<DmaBuffer> driver_memory;

private:
    World& world_;
    HostOptions options_;
    hw::Mac mac_;
    DmaSpace dma_;
    Adapter adapter_;
    nohca_core* core_ = nullptr;
    nohca_caps caps_{};
    Shared<u32> alive_{};
    std::string death_;
    bool deferred_ = false;
    Time next_watch_ = never;
    std::list<Process> processes_;
};

} // namespace nohca::sim
