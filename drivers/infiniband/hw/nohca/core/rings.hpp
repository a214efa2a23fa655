// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Where a queue's rings come from: a process brings its own, and the core makes the kernel's.
#pragma once

#include <nohca/queues/queue_pair.hpp>

#include "device.hpp"
#include "page_list.hpp"

namespace nohca::driver {

/// Checks what a process says of its ring against the shape that the core has worked out.
inline Result<> check_user_ring(u64 address, hw::RingShape given, hw::RingShape expected) {
    if (address % hw::record_size != 0 || given.depth != expected.depth ||
        (given.depth != 0 && given.stride != expected.stride))
        return fail(Errno::invalid);
    return {};
}

inline Result<hw::Buffer> ring_buffer(const PageList& pages, u64 bytes) {
    const hw::Buffer buffer = NOHCA_TRY(pages.buffer());
    if (buffer.length != bytes)
        return fail(Errno::invalid);
    return buffer;
}

/// Allocates `memory` and lists it in `pages`. A QP with neither side has no bytes.
inline Result<> make_kernel_rings(Device& device, u64 bytes, DmaMemory& memory, PageList& pages) {
    if (bytes != 0)
        NOHCA_TRY(memory.allocate(device.host(), bytes));
    return pages.describe(memory);
}

} // namespace nohca::driver
