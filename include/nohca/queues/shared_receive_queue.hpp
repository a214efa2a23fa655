// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A shared receive queue: WQEs leave in ring order, and their tags come back in any order.
#pragma once

#include <optional>

#include <nohca/queues/work_ring.hpp>

namespace nohca::queues {

/// To post: take the lock, `add` each request, `commit`.
template <HostPolicy Host>
class SharedReceiveQueue : Pinned {
public:
    /// `ring` is `layout.shape.bytes()` of zeroes; there is one shadow for each of its entries, and
    /// one for each entry of its tag list.
    SharedReceiveQueue(void* ring, const WorkLayout& layout, std::span<Shadow> shadows)
        : ring_(ring, layout.shape), shadows_(shadows), capacity_(layout.shape.depth),
          handles_left_(static_cast<u32>(shadows.size()) - layout.shape.depth),
          max_sges_(layout.granted.sges) {}

    void lock() { lock_.lock(); }
    void unlock() { lock_.unlock(); }

    Result<> add(u64 id, Sges sges) {
        if (sges.size() > max_sges_) [[unlikely]]
            return fail(Errno::invalid);
        if (outstanding_ >= capacity_) [[unlikely]]
            return fail(Errno::no_memory);

        const u32 tag = take_tag(in_use);
        ++outstanding_;
        shadows_[tag].id = id;
        shadows_[tag].expect_payload(sges);
        // Each WQE that still waits holds a tag, so a free tag means a free slot.
        write_receive(ring_.wqe(ring_.slot_of(staged_)), static_cast<u16>(tag), sges);
        if (resizing()) [[unlikely]]
            mirror(staged_);
        ++staged_;
        return {};
    }

    void commit() {
        ring_.record().producer.store(staged_);
        if (resizing()) [[unlikely]]
            next_.record().producer.store(staged_);
    }

    Result<> post(u64 id, Sges sges) {
        const Guard guard(lock_);
        NOHCA_TRY(add(id, sges));
        commit();
        return {};
    }

    // These need the lock.
    u32 outstanding() const { return outstanding_; }
    /// Until the next resize it takes no more than that, although the ring would.
    void limit_depth(u32 depth) { capacity_ = std::min(depth, capacity_); }
    u32 staged_count() const { return staged_ - ring_.record().producer.load(); }
    Staged staged(u32 nth) const {
        const std::byte* wqe = ring_.wqe(ring_.slot_of(staged_ - staged_count() + nth));
        const u16 tag = load_from<hw::ReceiveHeader>(wqe).tag;
        return {tag, shadows_[tag], wqe};
    }

    /// The tag by which the adapter names a buffer of the tag list, which takes no WQE. Needs the
    /// lock.
    Result<u16> take_handle(u64 id) {
        if (handles_left_ == 0)
            return fail(Errno::no_memory);
        --handles_left_;
        const u32 tag = take_tag(in_list);
        shadows_[tag].id = id;
        shadows_[tag].room = 0;
        return static_cast<u16>(tag);
    }

    /// Frees the tag that a completion names, if that is its `last`. Nothing, if no request has it.
    std::optional<Shadow> retire(u32 tag, bool last = true) {
        const Guard guard(lock_);
        const u32 use = tag < tags_used_ ? shadows_[tag].link : no_tag;
        if (use < in_list) [[unlikely]]
            return std::nullopt;
        if (!last) [[unlikely]]
            return shadows_[tag];
        shadows_[tag].link = first_free_;
        first_free_ = tag;
        if (use == in_use) [[likely]]
            --outstanding_;
        else
            ++handles_left_;
        return shadows_[tag];
    }

    /// Moves to a zeroed ring of the same stride. `command` issues hw::ResizeSrq and returns a
    /// Result<>. It runs without the lock, so it may sleep: meanwhile, posts go to both rings.
    ///
    /// Returns the shadows that are no longer needed. Those are the new ones if the queue shrinks,
    /// since requests keep their tags.
    template <class Command>
    Result<std::span<Shadow>> resize(void* ring, hw::RingShape shape, std::span<Shadow> shadows,
                                     Command&& command) {
        NOHCA_TRY(begin_resize({ring, shape}));
        const Result<> answer = command();

        const Guard guard(lock_);
        if (answer)
            ring_ = next_;
        next_ = {};
        capacity_ = ring_.depth();
        if (!answer)
            return fail(answer.error());
        if (shadows.size() > shadows_.size()) {
            std::copy_n(shadows_.begin(), tags_used_, shadows.begin());
            std::swap(shadows, shadows_);
        }
        return shadows;
    }

private:
    static constexpr u32 in_use = ~0U;
    static constexpr u32 in_list = ~1U;
    static constexpr u32 no_tag = ~2U;

    bool resizing() const { return next_.depth() != 0; }

    u32 take_tag(u32 use) {
        u32 tag = first_free_;
        if (tag == no_tag)
            tag = tags_used_++;
        else
            first_free_ = shadows_[tag].link;
        shadows_[tag].link = use;
        return tag;
    }

    Result<> begin_resize(WorkRing next) {
        const Guard guard(lock_);
        if (resizing())
            return fail(Errno::busy);
        if (next.depth() < std::max(outstanding_, 1U) || next.stride() != ring_.stride())
            return fail(Errno::invalid);
        next_ = next;
        capacity_ = std::min(capacity_, next.depth());
        for (u32 index = staged_ - outstanding_; index != staged_; ++index)
            mirror(index);
        next_.record().producer.store(staged_);
        return {};
    }

    void mirror(u32 index) {
        __builtin_memcpy(next_.wqe(next_.slot_of(index)), ring_.wqe(ring_.slot_of(index)),
                         ring_.stride());
    }

    typename Host::Lock lock_{LockRole::shared_receive};
    WorkRing ring_;
    WorkRing next_;
    std::span<Shadow> shadows_;
    u32 capacity_;
    u32 handles_left_;
    u32 max_sges_;
    u32 staged_ = 0;
    u32 outstanding_ = 0;
    u32 tags_used_ = 0; ///< shadows from here on have never been touched
    u32 first_free_ = no_tag;
};

} // namespace nohca::queues
