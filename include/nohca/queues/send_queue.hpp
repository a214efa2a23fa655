// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The send queue, and the writing of its WQEs.
#pragma once

#include <nohca/queues/work_queue.hpp>

namespace nohca::queues {

/// A send WQE while it is being written, in place. It starts with no data. Each setter is
/// for the opcodes that it names; fields that an opcode does not use may hold anything.
class Draft {
public:
    Draft() = default;

    /// Writes, reads and atomics.
    void set_remote(u64 address, hw::Key key) {
        header_->address = address;
        header_->key = key;
    }

    void set_immediate(hw::Immediate immediate) { header_->immediate = immediate; }

    /// Local invalidation, and sends that invalidate.
    void set_invalidated(hw::Key key) { header_->key = key; }

    void set_compare_swap(u64 compare, u64 swap) { segment<hw::AtomicSegment>() = {swap, compare}; }
    void set_fetch_add(u64 add) { segment<hw::AtomicSegment>() = {add, 0}; }

    /// The value's bytes go to the peer's memory in the order that they have here.
    void set_atomic_write(const void* value) {
        segment<hw::AtomicSegment>() = {load_from<le64>(static_cast<const std::byte*>(value)), 0};
    }

    void set_flush(const hw::FlushSegment& flush) { segment<hw::FlushSegment>() = flush; }

    void set_bind(hw::Key new_key, u64 address, const hw::BindSegment& bind) {
        set_remote(address, new_key);
        segment<hw::BindSegment>() = bind;
    }

    void set_registration(hw::Key new_key, u64 iova, const hw::FastRegisterSegment& registration) {
        set_remote(iova, new_key);
        segment<hw::FastRegisterSegment>() = registration;
    }

    /// `skips` has an entry for each range if they are repeated.
    Result<> set_ranges(hw::Key key, const hw::MakeKeySegment& shape, Sges ranges,
                        const u32* skips) {
        const auto count = static_cast<u32>(ranges.size());
        if (ranges.empty() || ranges.size() > hw::max_sges || shape.repeats == 0 ||
            hw::ranges_size(count, shape.repeats) > room())
            return fail(Errno::invalid);
        header_->key = key;
        header_->sge_count = static_cast<u8>(count);
        segment<hw::MakeKeySegment>() = shape;
        write_sges(data_, ranges);
        for (u32 i = 0; shape.repeats > 1 && i < count; ++i)
            store_to(data_ + count * sizeof(hw::Sge) + i * sizeof(le32), le32{skips[i]});
        return {};
    }

    /// The three operations on a tag list. `buffer` is for an addition, and has up to one SGE.
    void set_tag(const hw::TagSegment& tag, Sges buffer = {}) {
        segment<hw::TagSegment>() = tag;
        header_->sge_count = static_cast<u8>(buffer.size());
        write_sges(data_, buffer);
    }

    /// Comes before the SGEs.
    Result<> set_segmentation(u32 max_payload, ConstBytes headers) {
        const size_t padded = align_up(headers.size(), sizeof(hw::Sge));
        if (max_payload == 0 || headers.size() > hw::max_segment_header || padded > room())
            return fail(Errno::invalid);
        segment<hw::SegmentationSegment>() = {max_payload};
        header_->inline_length = static_cast<u32>(headers.size());
        std::ranges::copy(headers, data_);
        data_ += padded;
        max_sges_ = std::min<u32>(max_sges_, room() / sizeof(hw::Sge));
        return {};
    }

    /// Every request of an XRC send QP that reaches the peer. Other connected QPs ignore it.
    void set_remote_srq(u32 number) { header_->remote_qp = hw::QpNum{number}; }

    /// Every request of a datagram QP, and no other.
    void set_destination(const hw::AddressVector& path, hw::QpNum qp, u32 qkey) {
        header_->remote_qp = qp;
        header_->qkey = qkey;
        segment<hw::AddressVector>() = path;
    }

    [[gnu::always_inline]] Result<> set_sges(Sges sges) {
        if (sges.size() > max_sges_) [[unlikely]]
            return fail(Errno::invalid);
        header_->sge_count = static_cast<u8>(sges.size());
        write_sges(data_, sges);
        if (fetches_)
            shadow_->expect_payload(sges);
        return {};
    }

    /// Adds bytes to the WQE itself, in place of SGEs.
    [[gnu::always_inline]] Result<> append_inline(const void* bytes, size_t length) {
        const u32 before = header_->inline_length;
        if (fetches_ || length > max_inline_ - before) [[unlikely]]
            return fail(Errno::invalid);
        header_->flags.set(hw::SendFlag::inline_data);
        header_->inline_length = before + static_cast<u32>(length);
        if (length != 0)
            __builtin_memcpy(data_ + before, bytes, length);
        return {};
    }

    /// The SGEs of a request with the inline flag: their addresses are pointers.
    [[gnu::always_inline]] Result<> set_inline(Sges sges) {
        for (const Sge& sge : sges) {
            const auto* bytes = reinterpret_cast<const void*>(static_cast<uintptr_t>(sge.address));
            if (!append_inline(bytes, sge.length)) [[unlikely]]
                return fail(Errno::invalid);
        }
        return {};
    }

private:
    template <HostPolicy>
    friend class SendQueue;

    template <class Segment>
    Segment& segment() {
        return *reinterpret_cast<Segment*>(header_ + 1);
    }

    size_t room() const { return reinterpret_cast<std::byte*>(header_) + stride_ - data_; }

    hw::SendHeader* header_;
    std::byte* data_;
    Shadow* shadow_;
    u32 max_sges_;
    u32 max_inline_;
    u32 stride_;
    bool fetches_;
};

/// To post: take the lock; for each request `draft` it, fill it in and `stage` it; then `commit`
/// or `abort`. A draft that is never staged leaves no trace.
template <HostPolicy Host>
class SendQueue : public WorkQueue<Host> {
public:
    /// Why `draft` would fail, if it would.
    [[gnu::always_inline]] Result<> admits(hw::SendOpcode opcode) const {
        if (opcode > last_opcode || (allowed_ >> raw(opcode) & 1) == 0) [[unlikely]]
            return fail(Errno::invalid);
        if (this->full()) [[unlikely]]
            return fail(Errno::no_memory);
        return {};
    }

    /// Of `flags`, the inline flag is ignored: the draft sets it when it gets such data.
    [[gnu::always_inline]] Result<Draft> draft(u64 id, hw::SendOpcode opcode,
                                               Flags<hw::SendFlag> flags) {
        if (const Result<> admitted = admits(opcode); !admitted) [[unlikely]]
            return fail(admitted.error());
        return draft_admitted(id, opcode, flags);
    }

    /// With a constant opcode, all but the stores folds away.
    [[gnu::always_inline]] Draft draft_admitted(u64 id, hw::SendOpcode opcode,
                                                Flags<hw::SendFlag> flags) {
        using enum hw::SendFlag;
        const u32 slot = this->ring_.slot_of(this->staged_);
        std::byte* wqe = this->ring_.wqe(slot);
        const bool may_be_datagram = hw::allowed_on(hw::QpType::ud, opcode);
        const bool has_data = !hw::is_local(opcode) && !hw::is_placement(opcode);

        Draft draft;
        draft.header_ = reinterpret_cast<hw::SendHeader*>(wqe);
        draft.data_ = wqe + sizeof(hw::SendHeader) +
                      (may_be_datagram ? send_segment_ : hw::segment_size(hw::QpType::rc, opcode));
        draft.shadow_ = this->shadows_ + slot;
        draft.max_sges_ = hw::is_atomic(opcode) ? 1 : has_data ? this->max_sges_ : 0;
        draft.max_inline_ = has_data && opcode != hw::SendOpcode::segment ? max_inline_ : 0;
        draft.stride_ = this->ring_.stride();
        draft.fetches_ = hw::fetches(opcode);

        flags =
            (flags & Flags<hw::SendFlag>{fence, signalled, solicited, checksum}) | forced_flags_;
        // One store also clears `sge_count` and `inline_length`.
        store_to(wqe, le64{raw(opcode) | u64{flags.bits()} << 8});
        draft.shadow_->id = id;
        draft.shadow_->room = 0;
        return draft;
    }

    /// Adds the latest draft to the open batch. It may be filled in until the commit.
    void stage() { ++this->staged_; }

    u32 max_inline() const { return max_inline_; }
    bool sends_datagrams() const { return send_segment_ != 0; }
    hw::QpType type() const { return type_; }

private:
    friend QueuePair<Host>;

    static constexpr hw::SendOpcode last_opcode = hw::SendOpcode::tag_sync;
    static_assert(offsetof(hw::SendHeader, flags) == 1 && offsetof(hw::SendHeader, immediate) == 8);

    SendQueue(Context<Host>& context, void* ring, const QpLayout& layout, Shadow* shadows,
              bool signal_all)
        : WorkQueue<Host>(LockRole::send, context, ring, layout.send, shadows),
          max_inline_(layout.send.granted.inline_bytes),
          send_segment_(hw::segment_size(layout.type, hw::SendOpcode::send)), type_(layout.type) {
        forced_flags_.set(hw::SendFlag::signalled, signal_all);
        this->limit_depth(layout.send.granted.requests);
    }

    void enter(hw::QpState state) {
        allowed_ = 0;
        if (state < hw::QpState::rts || this->depth_ == 0)
            return;
        for (u8 opcode = 0; opcode <= raw(last_opcode); ++opcode)
            allowed_ |= u32{hw::allowed_on(type_, hw::SendOpcode{opcode})} << opcode;
    }

    u32 allowed_ = 0; ///< a bit for each opcode that the QP's type and state admit
    u32 max_inline_;
    u32 send_segment_;
    Flags<hw::SendFlag> forced_flags_{};
    hw::QpType type_;
};

} // namespace nohca::queues
