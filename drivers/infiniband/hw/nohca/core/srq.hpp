// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A shared receive queue, of a process or of the kernel.
#pragma once

#include "cq.hpp"

namespace nohca::driver {

// These two have the values of the verbs interface.
enum class SrqType : u8 { basic, xrc, tag_matching };
enum class SrqField : u32 { max_requests = 1 << 0, limit = 1 << 1 };

struct SrqConfig {
    SrqType type;
    hw::PdNum pd;
    queues::WorkCapacity capacity;
    // The other two types are for processes, and have a CQ.
    hw::PdNum xrc_domain = hw::PdNum::none;
    Cq* cq = nullptr;
    u32 max_tags = 0;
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

    /// With no request, the SRQ is the kernel's. Returns what it holds.
    Result<queues::WorkCapacity> create(const SrqConfig& config,
                                        const nohca_ib_create_srq* request);

    /// To resize, a process brings a new ring, and its provider moves the WQEs.
    Result<> modify(Flags<SrqField> fields, u32 max_requests, u32 limit,
                    const nohca_ib_resize* request);
    Result<Status> query();

    hw::SrqNum number() const { return number_; }
    bool has_tags() const { return has_tags_; }

    /// Null for a process's SRQ.
    Queue* queue() { return queue_ ? &*queue_ : nullptr; }

private:
    Result<> resize(u32 max_requests, u32 limit, const nohca_ib_resize* request);
    Result<> resize_own_ring(const queues::WorkLayout& layout);
    Result<> move_to(const queues::WorkLayout& layout, const hw::Buffer& memory);
    Result<> arm(u32 limit);

    Device& device_;
    hw::SrqNum number_ = hw::SrqNum::none;
    u32 max_sges_ = 0;
    bool has_tags_ = false;
    Rings ring_;
    Array<queues::Shadow> shadows_;
    std::optional<Queue> queue_;

    Mutex lock_{NOHCA_LOCK_OBJECT};
    queues::WorkLayout layout_{};
};

} // namespace nohca::driver
