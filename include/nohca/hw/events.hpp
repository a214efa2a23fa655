// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Event queues: one for each interrupt vector.
#pragma once

#include <nohca/hw/ring.hpp>

namespace nohca::hw {

/// The adapter raises the vector after it adds entries. It holds events back while the ring is
/// full, so a ring of any depth loses none.
struct EventRecord {
    alignas(record_size) Shared<u32> consumer; ///< host: entries taken so far
};

/// Completion events go to their CQ's vector, and all others to vector 0.
enum class EventType : u8 {
    // `object` is a CqNum.
    completion = 0,
    cq_error = 1,
    // `object` is a QpNum.
    qp_established = 2,
    qp_drained = 3,
    qp_fatal = 4,
    qp_request_error = 5,
    qp_access_error = 6,
    qp_last_wqe = 7,
    // `object` is an SrqNum.
    srq_limit = 8,
    srq_error = 9,
    // The link went up or down: QueryPort tells which.
    port_changed = 10,
    // The adapter's last event before its state becomes `failed`. It may also die without one.
    device_failed = 11,
    // `object` is a QpNum: see paging.hpp.
    page_fault = 12,
};

struct Event {
    le32 object;
    std::array<u8, 10> reserved;
    EventType type;
    Phase phase;
};
static_assert(sizeof(Event) == 16);

} // namespace nohca::hw
