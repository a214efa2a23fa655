// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The configuration space: a PCI Express endpoint with function-level reset.
#pragma once

#include <array>

#include <nohca/base/types.hpp>

namespace nohca::pci {

/// QEMU 10.1 to 11.1 aborts when a vfio-user device with MSI-X is unplugged. MSI has one vector.
enum class MsiKind : u8 { msix, msi };

class ConfigSpace {
public:
    static constexpr u32 size = 4096;

    explicit ConfigSpace(MsiKind msi_kind);

    MsiKind msi_kind() const { return msi_kind_; }

    // The caller keeps accesses inside the space.
    void read(u32 offset, Bytes data) const;
    void write(u32 offset, ConstBytes data);
    static bool starts_reset(u32 offset, ConstBytes data);

    bool memory_enabled() const;
    bool bus_master() const;
    bool intx_disabled() const;
    bool msi_enabled() const;
    void show_intx(bool raised);

private:
    template <class T>
    void define(u32 offset, T value, T writable = 0);
    void define_msi();
    bool has(u32 offset, u16 bit) const;

    MsiKind msi_kind_;
    std::array<std::byte, size> values_{};
    std::array<std::byte, size> writable_{};
};

} // namespace nohca::pci
