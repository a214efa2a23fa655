// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reads the event queues and calls the owners of the objects that they name.
#include "events.hpp"

#include "cq.hpp"
#include "page_list.hpp"

namespace nohca::driver {
namespace {

/// The adapter holds events back while the ring is full, so the depth only bounds one interrupt.
constexpr hw::RingShape eq_shape{.depth = 1024, .stride = u32{sizeof(hw::Event)}};

std::optional<ObjectKind> subject_of(hw::EventType type) {
    using enum hw::EventType;
    switch (type) {
    case completion:
    case cq_error:
        return ObjectKind::cq;
    case qp_established:
    case qp_drained:
    case qp_fatal:
    case qp_request_error:
    case qp_access_error:
    case qp_last_wqe:
    case page_fault:
        return ObjectKind::qp;
    case srq_limit:
    case srq_error:
        return ObjectKind::srq;
    default:
        return std::nullopt;
    }
}

} // namespace

Result<> Events::create(u32 vectors) {
    buckets_ = NOHCA_TRY(Array<List<EventSource>>::create(1U << bucket_bits));
    deferred_ = NOHCA_TRY(Array<List<EventSource::Deferred>>::create(vectors));
    queues_ = NOHCA_TRY(Array<Queue>::create(vectors));
    for (u32 vector = 0; vector < vectors; ++vector) {
        DmaMemory& ring = queues_[vector].ring;
        NOHCA_TRY(ring.allocate(device_.host(), eq_shape.bytes()));
        queues_[vector].events = queues::PhaseRing<hw::Event>::after_record(ring.as(), eq_shape);
        PageList pages(device_);
        NOHCA_TRY(pages.describe(ring));
        const hw::Buffer memory = NOHCA_TRY(pages.buffer(eq_shape.bytes()));
        NOHCA_TRY(device_.run(hw::CreateEq{.memory = memory, .shape = eq_shape, .vector = vector}));
        __atomic_store_n(&vectors_, vector + 1, __ATOMIC_RELEASE);
    }
    return {};
}

void Events::handle(u32 vector) {
    if (vector >= vectors())
        return;
    Queue& queue = queues_[vector];
    const Guard guard(queue.lock);

    // Entries beyond one lap were written after this interrupt, and bring their own.
    for (u32 budget = eq_shape.depth; budget > 0 && queue.events.peek(); --budget) {
        const hw::Event event = *queue.events.slot(queue.events.consumer());
        queue.events.pop();
        queue.ring.as<hw::EventRecord>()->consumer.store(queue.events.consumer());
        nohca_trace_event(device_.host(), vector, raw(event.type), event.object);
        dispatch(event);
    }
}

void Events::dispatch(const hw::Event& event) {
    if (event.type == hw::EventType::port_changed)
        return nohca_on_port_change(device_.host());
    if (event.type == hw::EventType::device_failed)
        return device_.note_failure("it reported a fatal error");

    EventSource* found = nullptr;
    if (const auto kind = subject_of(event.type)) {
        const Guard guard(table_lock_);
        for (EventSource& source : bucket(*kind, event.object)) {
            if (source.kind_ == *kind && source.number_ == event.object)
                found = &source;
        }
    }
    if (found)
        deliver(*found, event.type);
}

void Events::deliver(EventSource& source, hw::EventType type) {
    if (type == hw::EventType::completion)
        static_cast<Cq&>(source).disarm();
    nohca_on_event(device_.host(), source.owner_, raw(type));
}

List<EventSource>& Events::bucket(ObjectKind kind, u32 number) {
    constexpr u32 golden_ratio = 0x9e3779b1;
    return buckets_[(number + (u32{raw(kind)} << 24)) * golden_ratio >> (32 - bucket_bits)];
}

void Events::add(EventSource& source, u32 number, u32 vector) {
    const Guard guard(table_lock_);
    source.number_ = number;
    source.vector_ = vector;
    bucket(source.kind_, number).push_back(source);
}

void Events::remove(EventSource& source) {
    {
        const Guard guard(table_lock_);
        source.unlink();
        source.deferred_.unlink();
    }
    for (Queue& queue : queues_.items()) {
        queue.lock.lock();
        queue.lock.unlock();
    }
}

void Events::enqueue(EventSource& source, hw::EventType type) {
    source.deferred_type_ = type;
    if (source.linked() && !source.deferred_.linked())
        deferred_[source.vector_].push_back(source.deferred_);
}

void Events::defer(EventSource& source, hw::EventType type) {
    {
        const Guard guard(table_lock_);
        enqueue(source, type);
    }
    nohca_defer(device_.host());
}

void Events::defer_for_all_cqs() {
    if (vectors() == 0)
        return;
    for (List<EventSource>& sources : buckets_.items()) {
        const Guard guard(table_lock_);
        for (EventSource& source : sources) {
            if (source.kind_ == ObjectKind::cq)
                enqueue(source, hw::EventType::completion);
        }
    }
    nohca_defer(device_.host());
}

void Events::deliver_deferred() {
    // A handler may defer its CQ again at once, so one call does a bounded amount.
    constexpr u32 budget = 256;
    for (u32 vector = 0; vector < vectors(); ++vector) {
        u32 delivered = 0;
        while (delivered < budget && deliver_one_deferred(vector))
            ++delivered;
        if (delivered == budget)
            nohca_defer(device_.host());
    }
}

bool Events::deliver_one_deferred(u32 vector) {
    const Guard guard(queues_[vector].lock);
    EventSource* source = nullptr;
    hw::EventType type{};
    {
        const Guard table_guard(table_lock_);
        const EventSource::Deferred* next = deferred_[vector].pop_front();
        if (!next)
            return false;
        source = &next->source;
        type = source->deferred_type_;
    }
    if (type != hw::EventType::completion || static_cast<Cq*>(source)->owes_event())
        deliver(*source, type);
    return true;
}

} // namespace nohca::driver
