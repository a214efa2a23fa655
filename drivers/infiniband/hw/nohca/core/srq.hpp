// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A shared receive queue, of a process or of the kernel.
#pragma once

#include "rings.hpp"

namespace nohca::driver {

struct SrqConfig {
    hw::PdNum pd;
    queues::WorkCapacity capacity;
    u32 limit = 0; ///< only checked, so that a resize fails if the arming after it would
    // A process's ring.
    u64 address = 0;
    hw::RingShape shape{};
};

class Srq : public EventSource {
public:
    using Queue = queues::SharedReceiveQueue<KernelHost>;

    struct Status {
        queues::WorkCapacity capacity;
        u32 limit;
    };

    Srq(Device& device, void* owner) : EventSource(ObjectKind::srq, owner), device_(device) {}
    ~Srq();

    static Result<queues::WorkLayout> check_user(const Device& device, const SrqConfig& config);

    /// With no pages, the SRQ is the kernel's. Returns what it holds.
    Result<queues::WorkCapacity> create(const SrqConfig& config,
                                        const PageList* user_pages = nullptr);

    /// A process's SRQ only. The provider moves the descriptors.
    Result<> resize(const SrqConfig& config, const PageList& user_pages);
    Result<> arm(u32 limit);
    Result<Status> query();

    hw::SrqNum number() const { return number_; }

    /// Null for a process's SRQ.
    Queue* queue() { return queue_ ? &*queue_ : nullptr; }

private:
    Device& device_;
    hw::SrqNum number_ = hw::SrqNum::none;
    DmaMemory ring_;
    Array<queues::Shadow> shadows_;
    std::optional<Queue> queue_;

    Mutex lock_{NOHCA_LOCK_OBJECT};
    queues::WorkLayout layout_{};
};

} // namespace nohca::driver
