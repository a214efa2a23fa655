// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Tells whether the adapter has finished writing an answer or an event.
#pragma once

#include <nohca/hw/ring.hpp>

namespace nohca::driver {

/// The acquiring load keeps reads of the entry's other fields behind the read of its phase.
template <class Entry>
bool has_arrived(const Entry& entry, u32 index, u32 depth) {
    const auto* phase = reinterpret_cast<const u8*>(&entry.phase);
    return __atomic_load_n(phase, __ATOMIC_ACQUIRE) == raw(hw::phase_of(index, depth));
}

} // namespace nohca::driver
