// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The configuration space's layout, and which of its bits a host can change.
#include "config_space.hpp"

#include <algorithm>

#include <linux/pci_regs.h>

#include <nohca/hw/registers.hpp>

namespace nohca::pci {
namespace {

// Where the capabilities are.
constexpr u8 msi = 0x40; ///< of either kind
constexpr u8 express = 0x50;
constexpr u32 ethernet_controller = 0x020000;
constexpr u32 revision = 1;
constexpr u16 sixteen_lanes = 16 << PCI_EXP_LNKSTA_NLW_SHIFT;

constexpr u32 bar(unsigned index) {
    return PCI_BASE_ADDRESS_0 + 4 * index;
}

} // namespace

template <class T>
void ConfigSpace::define(u32 offset, T value, T writable) {
    store_to(&values_[offset], Le<T>(value));
    store_to(&writable_[offset], Le<T>(writable));
}

void ConfigSpace::define_msi() {
    define<u8>(msi + PCI_CAP_LIST_NEXT, express);
    if (msi_kind_ == MsiKind::msi) {
        define<u8>(msi + PCI_CAP_LIST_ID, PCI_CAP_ID_MSI);
        define<u16>(msi + PCI_MSI_FLAGS, PCI_MSI_FLAGS_64BIT, PCI_MSI_FLAGS_ENABLE);
        define<u64>(msi + PCI_MSI_ADDRESS_LO, 0, ~u64{3});
        define<u16>(msi + PCI_MSI_DATA_64, 0, 0xffff);
        return;
    }
    define<u8>(msi + PCI_CAP_LIST_ID, PCI_CAP_ID_MSIX);
    define<u16>(msi + PCI_MSIX_FLAGS, hw::max_vectors - 1,
                PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
    define<u32>(msi + PCI_MSIX_TABLE, hw::msix_table_offset | hw::register_bar);
    define<u32>(msi + PCI_MSIX_PBA, hw::msix_pending_offset | hw::register_bar);
}

ConfigSpace::ConfigSpace(MsiKind msi_kind) : msi_kind_(msi_kind) {
    define<u16>(PCI_VENDOR_ID, hw::pci_vendor);
    define<u16>(PCI_DEVICE_ID, hw::pci_device);
    define<u16>(PCI_COMMAND, 0,
                PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_PARITY | PCI_COMMAND_SERR |
                    PCI_COMMAND_INTX_DISABLE);
    define<u16>(PCI_STATUS, PCI_STATUS_CAP_LIST);
    define<u32>(PCI_CLASS_REVISION, ethernet_controller << 8 | revision);
    define<u8>(PCI_CACHE_LINE_SIZE, 0, 0xff);
    define<u32>(bar(hw::register_bar), 0, ~(hw::register_bar_size - 1));
    define<u64>(bar(hw::doorbell_bar), PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH,
                ~u64{hw::doorbell_bar_size - 1});
    define<u16>(PCI_SUBSYSTEM_VENDOR_ID, hw::pci_vendor);
    define<u16>(PCI_SUBSYSTEM_ID, hw::pci_device);
    define<u8>(PCI_CAPABILITY_LIST, msi);
    define<u8>(PCI_INTERRUPT_LINE, 0, 0xff);
    define<u8>(PCI_INTERRUPT_PIN, 1);

    define_msi();

    define<u8>(express + PCI_CAP_LIST_ID, PCI_CAP_ID_EXP);
    define<u16>(express + PCI_EXP_FLAGS, 2 | PCI_EXP_TYPE_ENDPOINT << 4);
    define<u32>(express + PCI_EXP_DEVCAP, PCI_EXP_DEVCAP_FLR | PCI_EXP_DEVCAP_RBER);
    define<u16>(express + PCI_EXP_DEVCTL, PCI_EXP_DEVCTL_READRQ_512B,
                static_cast<u16>(~PCI_EXP_DEVCTL_BCR_FLR));
    define<u32>(express + PCI_EXP_LNKCAP, PCI_EXP_LNKCAP_SLS_16_0GB | sixteen_lanes);
    define<u16>(express + PCI_EXP_LNKCTL, 0, PCI_EXP_LNKCTL_CCC | PCI_EXP_LNKCTL_ES);
    define<u16>(express + PCI_EXP_LNKSTA, PCI_EXP_LNKSTA_CLS_16_0GB | sixteen_lanes);
}

void ConfigSpace::read(u32 offset, Bytes data) const {
    std::copy_n(values_.begin() + offset, data.size(), data.begin());
}

void ConfigSpace::write(u32 offset, ConstBytes data) {
    for (const std::byte byte : data) {
        values_[offset] = (values_[offset] & ~writable_[offset]) | (byte & writable_[offset]);
        ++offset;
    }
}

bool ConfigSpace::starts_reset(u32 offset, ConstBytes data) {
    const u32 index = express + PCI_EXP_DEVCTL + 1 - offset;
    return index < data.size() && (raw(data[index]) & PCI_EXP_DEVCTL_BCR_FLR >> 8) != 0;
}

bool ConfigSpace::has(u32 offset, u16 bit) const {
    return (load_from<le16>(&values_[offset]) & bit) != 0;
}

bool ConfigSpace::memory_enabled() const {
    return has(PCI_COMMAND, PCI_COMMAND_MEMORY);
}

bool ConfigSpace::bus_master() const {
    return has(PCI_COMMAND, PCI_COMMAND_MASTER);
}

bool ConfigSpace::intx_disabled() const {
    return has(PCI_COMMAND, PCI_COMMAND_INTX_DISABLE);
}

bool ConfigSpace::msi_enabled() const {
    return msi_kind_ == MsiKind::msi ? has(msi + PCI_MSI_FLAGS, PCI_MSI_FLAGS_ENABLE)
                                     : has(msi + PCI_MSIX_FLAGS, PCI_MSIX_FLAGS_ENABLE);
}

void ConfigSpace::show_intx(bool raised) {
    define<u16>(PCI_STATUS, PCI_STATUS_CAP_LIST | (raised ? PCI_STATUS_INTERRUPT : 0));
}

} // namespace nohca::pci
