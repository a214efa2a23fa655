// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Delivering interrupts.
#include "interrupts.hpp"

#include <sys/eventfd.h>

namespace nohca::pci {

void Interrupts::deliver() {
    const u32 raised = std::exchange(raised_, 0);
    if (config_.msi_enabled()) {
        pending_ |= raised;
        // A message is a write to memory.
        for (u32 rest = config_.bus_master() ? pending_ : 0; rest != 0; rest &= rest - 1) {
            const int vector = std::countr_zero(rest);
            if (vectors_[vector]) {
                eventfd_write(vectors_[vector].get(), 1);
                pending_ &= ~(1U << vector);
            }
        }
        return;
    }
    line_ = line_ || raised != 0;
    config_.show_intx(line_);
    if (line_ && intx_ && !masked_ && !config_.intx_disabled()) {
        masked_ = true;
        eventfd_write(intx_.get(), 1);
    }
}

void Interrupts::route_vector(u32 vector, os::Descriptor event) {
    vectors_[vector] = std::move(event);
    deliver();
}

void Interrupts::route_intx(os::Descriptor event) {
    intx_ = std::move(event);
    mask_intx(false);
}

void Interrupts::mask_intx(bool masked) {
    masked_ = masked;
    deliver();
}

bool Interrupts::acknowledge_intx() {
    deliver();
    config_.show_intx(false);
    return std::exchange(line_, false);
}

void Interrupts::reset() {
    raised_ = pending_ = 0;
    line_ = false;
    config_.show_intx(false);
}

} // namespace nohca::pci
