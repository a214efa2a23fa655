// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The PCI function: its identity, its registers and its doorbell pages.
#pragma once

#include <nohca/hw/names.hpp>

namespace nohca::hw {

inline constexpr u16 pci_vendor = 0x1af4;
inline constexpr u16 pci_device = 0x10f7;

inline constexpr u32 magic = 0x6163686e; // "nhca"
inline constexpr u32 interface_version = 3;

/// BAR 0, 32-bit: the registers, then the MSI-X table and its pending bits.
inline constexpr unsigned register_bar = 0;
inline constexpr u32 register_bar_size = 0x4000;
inline constexpr u32 msix_table_offset = 0x2000;
inline constexpr u32 msix_pending_offset = 0x3000;
inline constexpr u32 max_vectors = 32;

/// BAR 2, 64-bit: one host page for each context, at `context << ControlBlock::page_shift`.
inline constexpr unsigned doorbell_bar = 2;
inline constexpr u32 doorbell_bar_size = 16U << 20;

/// Byte offsets in BAR 0. Every access is 32 bits wide; other offsets read as zero.
enum class Register : u32 {
    magic = 0x00,
    version = 0x04,
    dma_width = 0x08,          ///< address bits that the adapter can use
    state = 0x0c,              ///< a DeviceState
    control = 0x10,            ///< write a Control
    control_block_low = 0x18,  ///< write: the ControlBlock's DMA address, before Control::start
    control_block_high = 0x1c, ///< write
    mailbox_producer = 0x20,   ///< write: how many requests have been posted since the start
    interrupt_status = 0x24,   ///< INTx only: 1 if raised. Reading it lowers the line
};

enum class Control : u32 {
    reset = 1, ///< forget every object. Once `state` reads `reset`, no more DMA happens
    start = 2,
};

enum class DeviceState : u32 {
    reset = 0,
    running = 1,
    unreachable_memory = 2, ///< start failed: the adapter cannot reach the ControlBlock
    failed = 3,             ///< the adapter has given up, or lost its lease; only reset helps
    absent = 0xffffffff,
};

/// The last two are only for a board whose firmware runs in its caller.
enum class WakeKind : u8 {
    qp = 0,
    cq = 1,
    empty_poll = 2,
    armed = 3, ///< the program may go to sleep now
};

/// Written to the start of a context's doorbell page: "look at this queue". It is a hint, which
/// the adapter ignores unless the queue belongs to that context.
enum class Wake : u32 {};

constexpr Wake wake_for(QpNum qp) {
    return Wake{u32{raw(WakeKind::qp)} << 24 | raw(qp)};
}

constexpr Wake wake_for(CqNum cq) {
    return Wake{u32{raw(WakeKind::cq)} << 24 | raw(cq)};
}

constexpr Wake wake_for(WakeKind kind) {
    return Wake{u32{raw(kind)} << 24};
}

constexpr WakeKind kind_of(Wake wake) {
    return static_cast<WakeKind>(raw(wake) >> 24);
}

constexpr u32 number_of(Wake wake) {
    return raw(wake) & 0xffffff;
}

} // namespace nohca::hw
