// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The adapter's copy of a send WQE, checked for form.
#pragma once

#include "ring.hpp"

namespace nohca::firmware {

class SendWqe {
public:
    /// Copies the WQE at `index`. The header is set even if the rest is refused.
    WorkResult<> fetch(const WorkRing& ring, u32 index, hw::QpType type);

    const hw::SendHeader& header() const { return copy_.header; }
    u32 length() const { return length_; }
    bool is_inline() const { return header().flags.has(hw::SendFlag::inline_data); }

    template <class Segment>
    Segment segment() const {
        return load_from<Segment>(bytes_of(copy_.body).data());
    }

    std::span<const hw::Sge> sges() const {
        return part(std::span(copy_.body), segment_size_ / sizeof(hw::Sge), header().sge_count);
    }

    hw::SrqNum remote_srq() const { return hw::SrqNum{raw(header().remote_qp.get()) & 0xffffff}; }

    /// All of an inline request, or the headers of one to segment.
    Bytes inline_data() {
        if (header().opcode == hw::SendOpcode::segment)
            return part(bytes_of(copy_.body), sizeof(hw::SegmentationSegment),
                        header().inline_length);
        return part(bytes_of(copy_.body), segment_size_, is_inline() ? length_ : 0);
    }

    /// Of a request that makes a key.
    ConstBytes skips() const {
        const u32 size = hw::ranges_size(header().sge_count, segment<hw::MakeKeySegment>().repeats);
        const size_t ranges = sges().size_bytes();
        return part(bytes_of(copy_.body), segment_size_ + ranges, size - ranges);
    }

private:
    using Unit = std::array<std::byte, hw::send_stride_unit>;

    /// Empty unless it lies within the copy, whatever a refused header says.
    template <class T, size_t extent>
    static std::span<T> part(std::span<T, extent> whole, size_t offset, size_t count) {
        return offset + count <= whole.size() ? whole.subspan(offset, count) : std::span<T>{};
    }

    WorkResult<> fetch_rest(const WorkRing& ring, u32 index, u64 data);

    struct {
        hw::SendHeader header;
        std::array<hw::Sge, (hw::max_send_stride - sizeof(hw::SendHeader)) / sizeof(hw::Sge)> body;
    } copy_{};
    u32 segment_size_ = 0;
    u32 length_ = 0;
};

/// Copies what lies beyond the first unit, given that `data` bytes follow the segment.
inline WorkResult<> SendWqe::fetch_rest(const WorkRing& ring, u32 index, u64 data) {
    const u64 size = sizeof(hw::SendHeader) + segment_size_ + data;
    if (size > std::min<u64>(ring.stride(), sizeof(copy_))) [[unlikely]]
        return fail(Cause::bad_wqe);
    if (size > sizeof(Unit) &&
        !ring.fetch(index, sizeof(Unit), bytes_of(copy_).first(size).subspan(sizeof(Unit))))
        return fail(Cause::unreachable_memory);
    return {};
}

inline WorkResult<> SendWqe::fetch(const WorkRing& ring, u32 index, hw::QpType type) {
    const Unit* first = ring.entry<Unit>(index, DmaDirection::read);
    if (!first) [[unlikely]]
        return fail(Cause::unreachable_memory);
    store_to(bytes_of(copy_).data(), *first);
    commit_to_copy();

    const hw::SendOpcode opcode = header().opcode;
    length_ = 0;
    if (!hw::allowed_on(type, opcode)) [[unlikely]]
        return fail(Cause::bad_opcode);
    segment_size_ = hw::segment_size(type, opcode);
    if (opcode >= hw::SendOpcode::local_invalidate) [[unlikely]] {
        if (opcode == hw::SendOpcode::make_key)
            return fetch_rest(
                ring, index,
                hw::ranges_size(header().sge_count, segment<hw::MakeKeySegment>().repeats));
        if (hw::changes_tags(opcode))
            return fetch_rest(ring, index, header().sge_count * sizeof(hw::Sge));
        if (hw::is_local(opcode))
            return {};
        if (opcode == hw::SendOpcode::segment) {
            if (is_inline() || header().inline_length > hw::max_segment_header)
                return fail(Cause::bad_wqe);
            segment_size_ += align_up<u32>(header().inline_length, sizeof(hw::Sge));
        }
    }

    const u64 data =
        is_inline() ? header().inline_length.get() : header().sge_count * sizeof(hw::Sge);
    if (is_inline() ? hw::fetches(opcode) : header().sge_count > hw::max_sges) [[unlikely]]
        return fail(Cause::bad_wqe);
    NOHCA_TRY(fetch_rest(ring, index, data));

    u64 length = data;
    if (!is_inline()) {
        length = 0;
        for (const hw::Sge& sge : sges())
            length += sge.length;
    }
    if (length > hw::max_message) [[unlikely]]
        return fail(Cause::message_too_long);
    if (hw::is_atomic(opcode) && length != sizeof(u64)) [[unlikely]]
        return fail(Cause::bad_atomic_length);
    if (hw::is_placement(opcode) && length != 0) [[unlikely]]
        return fail(Cause::bad_wqe);
    length_ = static_cast<u32>(length);
    return {};
}

} // namespace nohca::firmware
