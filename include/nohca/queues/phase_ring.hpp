// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The host's view of a ring that the adapter fills: a CQ, an EQ or the mailbox's answers.
#pragma once

#include <nohca/hw/ring.hpp>

namespace nohca::queues {

/// `Tail` is the end of each entry, and its last member is the hw::Phase. A caller that knows the
/// stride at compile time may say so; 0 means the ring's own.
template <class Tail>
class PhaseRing {
public:
    PhaseRing(void* entries, hw::RingShape shape, u32 first_index = 0)
        : entries_(static_cast<std::byte*>(entries)), depth_(shape.depth), mask_(depth_ - 1),
          stride_(shape.stride), consumer_(first_index) {}

    /// A ring that starts with its record.
    static PhaseRing after_record(void* ring, hw::RingShape shape, u32 first_index = 0) {
        return {static_cast<std::byte*>(ring) + hw::record_size, shape, first_index};
    }

    hw::RingShape shape() const { return {depth_, stride_}; }
    u32 depth() const { return depth_; }
    u32 stride() const { return stride_; }
    u32 consumer() const { return consumer_; }

    /// The oldest entry, if the adapter has written it.
    template <u32 stride = 0>
    const Tail* peek() const {
        return written<stride>(consumer_);
    }

    /// The adapter does not reuse the entries until the caller has published `consumer()`.
    void pop(u32 count = 1) { consumer_ += count; }

    template <u32 stride = 0>
    const Tail* written(u32 index) const {
        const Tail* tail = slot<stride>(index);
        const u8 phase =
            __atomic_load_n(reinterpret_cast<const u8*>(&tail->phase), __ATOMIC_ACQUIRE);
        return phase == raw(hw::phase_of(index, depth_)) ? tail : nullptr;
    }

    /// How many entries wait. Takes time in proportion to them.
    u32 count() const {
        u32 found = 0;
        while (found < depth_ && written(consumer_ + found))
            ++found;
        return found;
    }

    /// Copies an entry into a slot that the adapter is not about to write, with that slot's phase.
    void copy_in(u32 index, const PhaseRing& source, u32 source_index) {
        __builtin_memcpy(start_of(*slot(index)), source.start_of(*source.slot(source_index)),
                         stride_ - 1);
        slot(index)->phase = hw::phase_of(index, depth_);
    }

    template <u32 stride = 0>
    Tail* slot(u32 index) const {
        const size_t step = stride != 0 ? stride : stride_;
        return reinterpret_cast<Tail*>(entries_ + (index & mask_) * step + (step - sizeof(Tail)));
    }

    std::byte* start_of(const Tail& tail) const {
        return entries_ + (reinterpret_cast<const std::byte*>(&tail + 1) - entries_ - stride_);
    }

private:
    static_assert(offsetof(Tail, phase) == sizeof(Tail) - 1);

    std::byte* entries_;
    u32 depth_;
    u32 mask_;
    u32 stride_;
    u32 consumer_;
};

} // namespace nohca::queues
