// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// From the capacities that a program asks for to the shapes of rings, and the capacities it gets.
//
// Sizing what was granted gives the same shapes again, so provider and driver always agree.
#pragma once

#include <nohca/base/result.hpp>
#include <nohca/hw/commands.hpp>
#include <nohca/hw/tags.hpp>

namespace nohca::queues {

struct WorkCapacity {
    u32 requests;
    u32 sges;
    u32 inline_bytes; ///< send queues only
};

struct WorkLayout {
    hw::RingShape shape;
    WorkCapacity granted;
};

struct QpLayout {
    hw::QpType type;
    WorkLayout send;
    WorkLayout receive;

    constexpr u64 bytes() const { return send.shape.bytes() + receive.shape.bytes(); }
    constexpr u32 shadows() const { return send.shape.depth + receive.shape.depth; }
};

/// The power of two that holds `entries`, or 0 for none.
constexpr Result<u32> depth_for(u64 entries, u32 limit) {
    if (entries == 0)
        return 0;
    const u64 depth = std::bit_ceil(entries);
    if (depth > limit)
        return fail(Errno::invalid);
    return static_cast<u32>(depth);
}

constexpr Result<WorkLayout> size_send(const hw::Limits& limits, hw::QpType type,
                                       WorkCapacity wanted) {
    const u32 most_sges = std::min<u32>(limits.max_sges, hw::max_sges);
    const u32 most_inline = std::min<u32>(limits.max_inline, hw::max_inline);
    const auto depth =
        depth_for(wanted.requests, std::min<u32>(limits.max_work_depth, hw::max_work_depth));
    if (!depth || wanted.sges > most_sges || wanted.inline_bytes > most_inline)
        return fail(Errno::invalid);
    if (*depth == 0)
        return WorkLayout{{0, 0}, wanted};

    const u32 stride = hw::send_stride(type, wanted.sges, wanted.inline_bytes);
    const u32 room = stride - sizeof(hw::SendHeader) - hw::segment_size(type, hw::SendOpcode::send);
    return WorkLayout{
        {*depth, stride},
        {*depth, std::min<u32>(room / sizeof(hw::Sge), most_sges), std::min(room, most_inline)}};
}

constexpr Result<WorkLayout> size_receive(const hw::Limits& limits, WorkCapacity wanted) {
    const auto depth =
        depth_for(wanted.requests, std::min<u32>(limits.max_work_depth, hw::max_work_depth));
    if (!depth || wanted.sges > std::min<u32>(limits.max_sges, hw::max_sges))
        return fail(Errno::invalid);
    const u32 stride = *depth == 0 ? 0 : hw::receive_stride(wanted.sges);
    return WorkLayout{{*depth, stride}, {*depth, wanted.sges, 0}};
}

/// The inline bytes to ask for, so that a WQE holds `sges` behind headers to segment.
constexpr u32 room_to_segment(u32 sges, u32 header_bytes) {
    return sizeof(hw::SegmentationSegment) + align_up<u32>(header_bytes, sizeof(hw::Sge)) +
           sges * sizeof(hw::Sge);
}

/// For a QP with an SRQ, `receive` is `{}`.
constexpr Result<QpLayout> size_qp(const hw::Limits& limits, hw::QpType type, WorkCapacity send,
                                   WorkCapacity receive) {
    const auto sends = size_send(limits, type, send);
    const auto receives = size_receive(limits, receive);
    if (!sends || !receives)
        return fail(Errno::invalid);
    return QpLayout{type, *sends, *receives};
}

/// For a QP whose SRQ has tags: see hw/tags.hpp.
constexpr Result<QpLayout> size_qp_with_tags(const hw::Limits& limits, hw::QpType type,
                                             u32 requests) {
    if (type == hw::QpType::tag_list)
        return size_qp(limits, type, {requests, 0, sizeof(hw::TagSegment) + sizeof(hw::Sge)}, {});
    if (type != hw::QpType::rc || requests != 0)
        return fail(Errno::invalid);
    return QpLayout{type, {hw::rendezvous_ring}};
}

constexpr Result<WorkLayout> size_srq(const hw::Limits& limits, WorkCapacity wanted) {
    if (wanted.requests == 0)
        return fail(Errno::invalid);
    return size_receive(limits, wanted);
}

constexpr Result<hw::RingShape> size_cq(const hw::Limits& limits, u32 entries, u32 entry_size) {
    const auto depth =
        depth_for(u64{entries} + 1, std::min<u32>(limits.max_cq_depth, hw::max_completion_depth));
    if (!depth || entries == 0 || (entry_size != hw::small_entry && entry_size != hw::large_entry))
        return fail(Errno::invalid);
    return hw::RingShape{*depth, entry_size};
}

constexpr u32 cq_capacity(hw::RingShape shape) {
    return shape.depth - 1;
}

} // namespace nohca::queues
