// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue: polling, arming, cleaning, resizing, and flushing after the device's death.
#pragma once

#include <nohca/queues/phase_ring.hpp>
#include <nohca/queues/work_queue.hpp>

namespace nohca::queues {

/// A retired request. `entry` is decoded by whoever needs a field, and is good until the CQ's next
/// `next` or `release`.
template <HostPolicy Host>
struct Polled {
    u64 id;
    const hw::Completion* entry;
    const WorkQueue<Host>* queue;
};

/// To poll: take the lock, call `next` as often as wanted, `release`. Or let `poll` do all that.
/// An entry that names no outstanding request of this CQ is dropped.
template <HostPolicy Host>
class CompletionQueue : Pinned {
public:
    using Queue = WorkQueue<Host>;

    /// `ring` is `shape.bytes()` of zeroes. `flags` are those of its hw::CreateCq.
    CompletionQueue(Context<Host>& context, void* ring, hw::RingShape shape,
                    Flags<hw::CqFlag> flags = {})
        : ring_(Ring::after_record(ring, shape)), record_(static_cast<hw::CompletionRecord*>(ring)),
          owners_(context.owners().data()), owner_count_(context.owners().size()),
          takes_payloads_(flags.has(hw::CqFlag::payload_in_entry)), alive_(context.alive()) {}

    void lock() { lock_.lock(); }
    void unlock() { lock_.unlock(); }
    bool try_lock() { return lock_.try_lock(); }

    /// `stride` is the entry size, or 0 to look it up.
    template <u32 stride = 0>
    [[gnu::always_inline]] bool next(Polled<Host>& polled) {
        const hw::Completion* entry = ring_.template peek<stride>();
        if (!entry) {
            if (alive_.load() != 0) [[likely]]
                return false;
        } else if (Queue* queue = owner_of(*entry); queue && retire_own(*queue, *entry, polled))
            [[likely]] {
            ring_.pop();
            return true;
        }
        // A copy, so that the caller's own can stay in registers.
        Polled<Host> other;
        if (!next_slowly(other))
            return false;
        polled = other;
        return true;
    }

    /// Whether `next` would surely find nothing.
    template <u32 stride = 0>
    [[gnu::always_inline]] bool idle() const {
        return !ring_.template peek<stride>() && alive_.load() != 0;
    }

    /// How many entries wait in the ring. Needs the lock.
    u32 queued() const { return ring_.count(); }

    /// For a CQ that the adapter fills only so far. Needs the lock, once it is in use.
    void set_exact_capacity(u32 entries) { exact_capacity_ = entries; }

    bool in_use() {
        const Guard guard(lock_);
        return users_ != 0;
    }

    /// Gives the entries read so far back to the adapter.
    void release() { record_->consumer.store(ring_.consumer()); }

    /// Calls `take(const Polled<Host>&)` for up to `most` completions, with the lock held.
    template <class Take>
    u32 poll(u32 most, Take&& take) {
        const Guard guard(lock_);
        u32 count = 0;
        for (Polled<Host> polled; count < most && next(polled); ++count)
            take(polled);
        if (count != 0)
            release();
        return count;
    }

    /// For an entry with CompletionFlag::datagram.
    const hw::DatagramSource& source_of(const hw::Completion& entry) const {
        return *reinterpret_cast<const hw::DatagramSource*>(ring_.start_of(entry));
    }

    /// All zeroes for an entry that is not a frame's.
    hw::FrameInfo frame_of(const hw::Completion& entry) const {
        return entry.flags.has(hw::CompletionFlag::frame)
                   ? load_from<hw::FrameInfo>(ring_.start_of(entry))
                   : hw::FrameInfo{};
    }

    /// All zeroes for an entry that reports no match.
    hw::TagInfo tag_of(const hw::Completion& entry) const {
        return hw::is_match(entry.opcode) ? load_from<hw::TagInfo>(ring_.start_of(entry))
                                          : hw::TagInfo{};
    }

    /// Asks for an event. It does not take the CQ's lock, so a poller may call it. True if an entry
    /// has come that neither a poll nor an event has reported: see hw::Arm.
    ///
    /// With `only_later`, the entries that are there already raise no event, as verbs has it.
    bool arm(hw::ArmKind kind, bool only_later = false) {
        const Guard guard(arm_lock_);
        const u32 events = record_->events.load();
        const hw::ArmKind standing = record_->arm.load().standing(events);
        if (standing == hw::ArmKind::next)
            kind = hw::ArmKind::next;
        u32 first = record_->consumer.load();
        if (only_later && standing == hw::ArmKind::none) {
            for (const u32 end = first + ring_.depth(); first != end && ring_.written(first);)
                ++first;
        }
        record_->arm.store({kind, events, first});
        store_load_fence();
        const u32 reported = record_->reported.load();
        return ring_.written(reported - first < ring_.depth() ? reported : first) != nullptr;
    }

    hw::Crowding crowding() const { return record_->crowding.load(); }

    /// Whether a poll would find something. After `arm`, false means that the event will come.
    bool pending() {
        const Guard guard(lock_);
        return pending_locked();
    }

    bool pending_locked() { return ring_.peek() || (alive_.load() == 0 && unflushed()); }

    /// Withdraws the request for an event, and says whether there was one.
    bool disarm() {
        const Guard guard(arm_lock_);
        const u32 events = record_->events.load();
        if (record_->arm.load().standing(events) == hw::ArmKind::none)
            return false;
        record_->arm.store({hw::ArmKind::none, events, 0});
        return true;
    }

    /// Moves to a zeroed ring of the same stride. `command` issues hw::ResizeCq and returns a
    /// Result<>; it runs with the locks held. On success the old ring may be freed.
    template <class Command>
    Result<> resize(void* memory, hw::RingShape shape, Command&& command) {
        const Guard guard(lock_);
        const Guard arming(arm_lock_);
        if (taken_over_)
            return fail(Errno::busy);
        if (stale_ != 0)
            clean();
        if (shape.stride != ring_.stride() || ring_.count() > cq_capacity(shape))
            return fail(Errno::invalid);

        auto* record = static_cast<hw::CompletionRecord*>(memory);
        record->consumer.store(ring_.consumer());
        record->arm.store(record_->arm.load());
        record->events.store(record_->events.load());
        NOHCA_TRY(command());

        Ring next = Ring::after_record(memory, shape, ring_.consumer());
        for (u32 moved = 0; moved < cq_capacity(shape); ++moved) {
            const u32 index = ring_.consumer() + moved;
            const hw::Completion* entry = ring_.written(index);
            if (!entry || entry->opcode == hw::CompletionOpcode::resize_marker)
                break;
            next.copy_in(index, ring_, index);
        }
        ring_ = next;
        record_ = record;
        return {};
    }

    /// From now on the program reads the ring and publishes the consumer index itself. The ring is
    /// never cleaned or resized again. Returns the index of the first unread entry.
    u32 take_over() {
        const Guard guard(lock_);
        if (stale_ != 0)
            clean();
        taken_over_ = true;
        return ring_.consumer();
    }

    /// Does the accounting for the entry at `index` of a ring that was taken over. Needs the lock.
    bool retire_at(u32 index, Polled<Host>& polled) {
        const hw::Completion* entry = ring_.written(index);
        return entry && retire(*entry, polled);
    }

private:
    friend QueuePair<Host>;
    using Ring = PhaseRing<hw::Completion>;

    [[gnu::always_inline]] Queue* owner_of(const hw::Completion& entry) const {
        const u32 owner = entry.owner;
        if (owner >= owner_count_ || owners_[owner].cq != this) [[unlikely]]
            return nullptr;
        auto* queue = static_cast<Queue*>(owners_[owner].queue);
        if (!queue)
            __builtin_unreachable();
        return queue;
    }

    /// Retires the request that `entry` names, and the unsignalled ones before it. It fails for a
    /// QP with an SRQ, which has no requests of its own.
    [[gnu::always_inline]] bool retire_own(Queue& queue, const hw::Completion& entry,
                                           Polled<Host>& polled) {
        const u32 tail = queue.tail_;
        const u32 skipped = static_cast<u16>(entry.index - tail);
        if (skipped >= queue.head() - tail) [[unlikely]]
            return false;
        deliver(queue, queue.shadows_[queue.ring_.slot_of(tail + skipped)], entry, polled);
        __atomic_store_n(&queue.tail_, tail + skipped + 1, __ATOMIC_RELEASE);
        return true;
    }

    bool retire(const hw::Completion& entry, Polled<Host>& polled) {
        Queue* queue = owner_of(entry);
        if (!queue)
            return false;
        if (!queue->shared_)
            return retire_own(*queue, entry, polled);
        const std::optional<Shadow> shadow =
            queue->shared_->retire(entry.index, entry.opcode != hw::CompletionOpcode::tag_matched);
        if (!shadow || entry.opcode == hw::CompletionOpcode::tag_deleted)
            return false;
        deliver(*queue, *shadow, entry, polled);
        return true;
    }

    [[gnu::always_inline]] void deliver(const Queue& queue, const Shadow& shadow,
                                        const hw::Completion& entry, Polled<Host>& polled) {
        polled = {shadow.id, &entry, &queue};
        if (entry.flags.has(hw::CompletionFlag::payload)) [[unlikely]]
            copy_payload(shadow, entry);
    }

    [[gnu::noinline]] void copy_payload(const Shadow& shadow, const hw::Completion& entry) const {
        const u32 length =
            std::min({entry.byte_count.get(), shadow.room, hw::payload_capacity(ring_.stride())});
        // Unless the CQ asked for payloads, an SGE's address need not be a pointer.
        if (length == 0 || !takes_payloads_)
            return;
        auto* target = reinterpret_cast<void*>(static_cast<uintptr_t>(shadow.address));
        __builtin_memcpy(target, ring_.start_of(entry), length);
    }

    /// SRQs, entries that make no sense, and a dead device.
    [[gnu::noinline]] bool next_slowly(Polled<Host>& polled) {
        // Read before the ring, so that the adapter's last entries come ahead of any flush.
        const bool dead = alive_.load() == 0;
        for (u32 budget = ring_.depth(); budget != 0; --budget) {
            const hw::Completion* entry = ring_.peek();
            if (!entry)
                return dead && flush(polled);
            const bool retired = retire(*entry, polled);
            ring_.pop();
            if (retired)
                return true;
            release();
        }
        return false;
    }

    /// The first queue with outstanding requests. Those without go to the back, so that flushing
    /// them all takes linear time.
    Queue* unflushed() {
        const Queue* last = queues_.back();
        while (Queue* queue = queues_.front()) {
            if (queue->tail_ != queue->head())
                return queue;
            queues_.push_back(*queue);
            if (queue == last)
                break;
        }
        return nullptr;
    }

    bool flush(Polled<Host>& polled) {
        Queue* queue = unflushed();
        if (!queue)
            return false;
        flushed_ = {.owner = queue->owner_,
                    .index = static_cast<u16>(queue->tail_),
                    .opcode = queue->receives_ ? hw::CompletionOpcode::receive
                                               : hw::completion_of(hw::SendOpcode::send),
                    .status = hw::CompletionStatus::flushed,
                    .cause = hw::Cause::device_dead};
        return retire_own(*queue, flushed_, polled);
    }

    void join(Queue& queue) {
        if (queue.linked())
            return;
        // Stale entries may bear this queue's owner number, and it may need their room.
        if (stale_ != 0)
            clean();
        owners_[queue.owner_].queue = &queue;
        owners_[queue.owner_].cq = this;
        queues_.push_back(queue);
    }

    /// The adapter has stopped serving the queue. Polling drops the entries that it has left.
    void leave(Queue& queue) {
        if (!queue.linked())
            return;
        owners_[queue.owner_].cq = nullptr;
        queue.unlink();
        stale_ = std::min(stale_ + (queue.head() - queue.tail_), ring_.depth());
        if (queue.shared_ || is_worth_cleaning())
            clean(&queue);
    }

    /// Cleaning reads every entry, so a long backlog is cleaned only once the stale entries may be
    /// an eighth of it, or of the room that is left. Destroying N QPs then takes linear time.
    bool is_worth_cleaning() const {
        constexpr u32 short_backlog = 256;
        const u32 capacity = std::min(ring_.depth() - 1, exact_capacity_);
        const u32 reach = std::min(8 * stale_, capacity);
        const auto holds_more_than = [this](u32 entries) {
            return entries < ring_.depth() && ring_.written(ring_.consumer() + entries);
        };
        return !holds_more_than(std::max(reach, short_backlog)) ||
               (reach != 0 && holds_more_than(capacity - reach));
    }

    /// Removes the entries of the queues that have left. Older entries move up into the gaps,
    /// because the adapter may be adding newer ones meanwhile. A queue that is just `leaving` gives
    /// its SRQ the WQEs back.
    void clean(const Queue* leaving = nullptr) {
        stale_ = 0;
        if (taken_over_)
            return;
        u32 removed = 0;
        for (u32 left = ring_.count(); left != 0; --left) {
            const u32 index = ring_.consumer() + left - 1;
            const hw::Completion& entry = *ring_.slot(index);
            if (!owner_of(entry)) {
                if (leaving && leaving->shared_ && entry.owner == leaving->owner_)
                    leaving->shared_->retire(entry.index);
                ++removed;
            } else if (removed != 0) {
                ring_.copy_in(index + removed, ring_, index);
            }
        }
        ring_.pop(removed);
        release();
    }

    typename Host::Lock lock_{LockRole::completion};
    Ring ring_;
    hw::CompletionRecord* record_; ///< changes only under both locks
    Owner* owners_;
    u32 owner_count_;
    bool takes_payloads_;
    bool taken_over_ = false;
    const Shared<u32>& alive_;
    List<Queue> queues_; ///< those that are not in RESET
    u32 users_ = 0;      ///< all of them
    u32 stale_ = 0;      ///< at most so many entries are of queues that have left
    u32 exact_capacity_ = ~0U;
    hw::Completion flushed_{};
    typename Host::Lock arm_lock_{LockRole::arm};
};

} // namespace nohca::queues
