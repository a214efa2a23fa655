// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue, of a process or of the kernel.
#pragma once

#include "rings.hpp"

namespace nohca::driver {

/// With the values of the verbs interface.
enum class CqOption : u32 { timestamps = 1 << 0, ignores_overruns = 1 << 1 };

struct CqConfig {
    u32 entries;
    u32 completion_vector = 0;
    hw::ContextNum context = hw::ContextNum::kernel;
    Flags<CqOption> flags{};
};

class Cq : public EventSource {
public:
    using Queue = queues::CompletionQueue<KernelHost>;

    Cq(Device& device, void* owner) : EventSource(ObjectKind::cq, owner), device_(device) {}
    ~Cq();

    /// With no request, the CQ is the kernel's. This and `resize` return how many CQEs it holds.
    Result<u32> create(const CqConfig& config, const nohca_ib_create_cq* request);

    /// A process's CQ only. The provider moves the CQEs.
    Result<u32> resize(u32 entries, const nohca_ib_resize* request);
    Result<> moderate(u16 count, u16 period_us);

    /// Returns whether completions wait already. A process arms through its record, and comes here
    /// only for the events of a dead device.
    bool arm(hw::ArmKind kind);

    /// Call after giving this CQ work, which a dead device flushes at once.
    void announce_flush() {
        if (!device_.alive()) [[unlikely]]
            device_.events().defer(*this, hw::EventType::completion);
    }

    hw::CqNum number() const { return *number_; }
    Flags<hw::CqFlag> flags() const { return flags_; }

    /// Null for a process's CQ.
    Queue* queue() { return queue_ ? &*queue_ : nullptr; }

private:
    friend Events;

    void disarm() { __atomic_store_n(&armed_, false, __ATOMIC_RELAXED); }
    bool owes_event();

    Device& device_;
    std::optional<hw::CqNum> number_;
    Flags<hw::CqFlag> flags_{};
    bool has_exact_depth_ = false;
    Mutex lock_{NOHCA_LOCK_OBJECT}; ///< guards `ring_` in a resize
    Rings ring_;
    std::optional<Queue> queue_;

    /// Kept apart from the ring's record: an adapter may die after it has counted an event there,
    /// and before it has raised it.
    bool armed_ = false;
};

} // namespace nohca::driver
