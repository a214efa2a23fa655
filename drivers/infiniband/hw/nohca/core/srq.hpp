// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A shared receive queue, of a process or of the kernel.
#pragma once

#include "cq.hpp"

namespace nohca::driver {

struct SrqConfig {
    hw::PdNum pd;
    queues::WorkCapacity capacity;
    u32 limit = 0; ///< only checked, so that a resize fails if the arming after it would
    // XRC, which is for processes.
    hw::PdNum xrc_domain = hw::PdNum::none;
    Cq* cq = nullptr;
    u32 owner = 0;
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

    /// A process brings a new ring, and its provider moves the descriptors. For the kernel's SRQ
    /// there are no pages, and only the number of requests and the limit count.
    Result<> resize(const SrqConfig& config, const PageList* user_pages = nullptr);
    Result<> arm(u32 limit);
    Result<Status> query();

    hw::SrqNum number() const { return number_; }

    /// Null for a process's SRQ.
    Queue* queue() { return queue_ ? &*queue_ : nullptr; }

private:
    Result<> resize_own_ring(const queues::WorkLayout& layout);
    Result<> move_to(const queues::WorkLayout& layout, const PageList& pages);

    Device& device_;
    hw::SrqNum number_ = hw::SrqNum::none;
    DmaMemory ring_;
    Array<queues::Shadow> shadows_;
    std::optional<Queue> queue_;

    Mutex lock_{NOHCA_LOCK_OBJECT};
    queues::WorkLayout layout_{};
};

} // namespace nohca::driver
