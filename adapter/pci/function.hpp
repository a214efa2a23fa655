// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The PCI function: what a host sees of one adapter, in front of its firmware.
#pragma once

#include "dma_space.hpp"
#include "firmware/device.hpp"
#include "interrupts.hpp"

namespace nohca::pci {

class Function : Pinned {
public:
    /// VFIO's numbering.
    enum class Region : u32 {
        registers = hw::register_bar,
        doorbells = hw::doorbell_bar,
        config = 7,
    };

    /// 0 for a region that the function does not have.
    static u64 size_of(Region region);

    Function(firmware::Device& device, std::string name, MsiKind msi_kind = MsiKind::msix)
        : device_(&device), name_(std::move(name)), own_msi_kind_(msi_kind), config_(msi_kind) {}
    /// A keeper's has no firmware. Its BARs read as all ones, and ignore writes.
    explicit Function(MsiKind msi_kind) : own_msi_kind_(msi_kind), config_(msi_kind) {}

    const std::string& name() const { return name_; }
    MsiKind msi_kind() const { return config_.msi_kind(); }
    const ConfigSpace& config() const { return config_; }
    DmaSpace& dma() { return dma_; }
    Interrupts& interrupts() { return interrupts_; }

    Status read(Region region, u64 offset, Bytes data);
    Status write(Region region, u64 offset, ConstBytes data);

    /// Whether, since the last call, a poller has read its doorbell page in order to let this run.
    bool take_deference() { return std::exchange(deferred_to_, false); }

    /// Follows any change to the DMA space or to the device's state.
    void guard_lease() { dma_.guard_lease(device_ ? device_->lease_address() : std::nullopt); }

    /// Follows every round of firmware.
    void finish_round() {
        if (dma_.tripped()) [[unlikely]]
            give_up();
        interrupts_.flush();
    }

    void reset();
    /// For a client that has met the function under another server.
    void plug(MsiKind msi_kind) { config_ = ConfigSpace(msi_kind); }
    /// Also forgets the client's memory and interrupt routes.
    void unplug();

private:
    u32 read_register(u32 offset);
    void write_register(u32 offset, u32 value);
    void write_config(u32 offset, ConstBytes data);
    void explain_start();
    void give_up();

    bool decodes() const { return device_ && config_.memory_enabled(); }

    firmware::Device* device_ = nullptr;
    std::string name_;
    MsiKind own_msi_kind_;
    ConfigSpace config_;
    Interrupts interrupts_{config_};
    DmaSpace dma_;
    bool deferred_to_ = false;
    bool complained_ = false; ///< once for each client, so that a guest cannot fill the log
};

} // namespace nohca::pci
