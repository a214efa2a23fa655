// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Event queues, and the table that leads from an event to the owner of its object.
#pragma once

#include <nohca/base/list.hpp>
#include <nohca/hw/events.hpp>
#include <nohca/queues/phase_ring.hpp>

#include "memory.hpp"
#include "sync.hpp"

namespace nohca::driver {

class Device;

enum class ObjectKind : u8 { cq, qp, srq };

/// An object that events can name.
class EventSource : public Link<EventSource> {
public:
    EventSource(ObjectKind kind, void* owner) : kind_(kind), owner_(owner) {}

private:
    friend class Events;

    struct Deferred : Link<Deferred> {
        explicit Deferred(EventSource& of) : source(of) {}
        EventSource& source;
    };

    ObjectKind kind_;
    void* owner_;
    u32 number_ = 0;
    u32 vector_ = 0;
    Deferred deferred_{*this};
    hw::EventType deferred_type_{};
};

/// Every upcall runs under the lock of an EQ. So the calls for one CQ never overlap, and whoever
/// has passed through all those locks knows that no earlier call still runs.
class Events : Pinned {
public:
    explicit Events(Device& device) : device_(device) {}

    /// Makes one EQ for each vector.
    Result<> create(u32 vectors);
    u32 vectors() const { return __atomic_load_n(&vectors_, __ATOMIC_ACQUIRE); }

    /// Delivers what the vector's EQ holds.
    void handle(u32 vector);

    void add(EventSource& source, u32 number, u32 vector = 0);

    /// Once this returns, the owner hears nothing more. Not for use within an upcall.
    void remove(EventSource& source);

    /// Makes up an event for a dead adapter. It comes later, since the caller may be in a verb.
    void defer(EventSource& source, hw::EventType type);
    void defer_for_all_cqs();
    void deliver_deferred();

private:
    static constexpr u32 bucket_bits = 12;

    struct Queue {
        SpinLock lock{NOHCA_LOCK_EQ};
        DmaMemory ring;
        queues::PhaseRing<hw::Event> events{nullptr, {}};
    };

    List<EventSource>& bucket(ObjectKind kind, u32 number);
    void dispatch(const hw::Event& event);
    void deliver(EventSource& source, hw::EventType type);
    void enqueue(EventSource& source, hw::EventType type);
    bool deliver_one_deferred(u32 vector);

    Device& device_;
    Array<Queue> queues_;
    u32 vectors_ = 0; ///< how many of the queues are ready

    SpinLock table_lock_{NOHCA_LOCK_TABLE}; ///< guards the buckets and the deferred lists
    Array<List<EventSource>> buckets_;
    Array<List<EventSource::Deferred>> deferred_; ///< by vector
};

} // namespace nohca::driver
