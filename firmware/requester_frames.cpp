// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sending the requests of an Ethernet QP: single frames, and TCP frames in segments.
#include "adapter.hpp"

namespace nohca::firmware {

namespace {

constexpr u32 segments_per_step = 64;

} // namespace

/// Copies from the request's inline bytes, followed by its SGEs. The host can change those at any
/// time, so headers are parsed and checksums computed only in the copy.
Checked<> Requester::copy_frame(u32 offset, Bytes target) {
    SendDescriptor& descriptor = adapter_.descriptor;
    const Bytes head = descriptor.inline_data();
    const u32 skipped = std::min<u32>(offset, head.size());
    const size_t from_head = std::min(head.size() - skipped, target.size());
    __builtin_memcpy(target.data(), head.data() + skipped, from_head);
    target = target.subspan(from_head);
    if (target.empty())
        return {};
    adapter_.outbound.clear();
    NOHCA_TRY(adapter_.keys.map(descriptor.sges(), offset - skipped, target.size(), qp_.use(),
                                adapter_.outbound));
    GatherReader(adapter_.outbound.gather()).copy_to(target);
    return {};
}

Checked<Requester::Step> Requester::transmit_frame(const Pending& request) {
    if (request.opcode == hw::SendOpcode::segment)
        return transmit_segments(request);
    const Bytes frame = std::span(adapter_.frame).first(request.length);
    NOHCA_TRY(copy_frame(0, frame));
    if (adapter_.descriptor.header().flags.has(hw::SendFlag::checksum))
        FrameLayout(frame).fill_checksums(frame);
    return advance_cursor(request, adapter_.port.transmit_frame(frame, qp_) ? 1 : 0);
}

Checked<Requester::Step> Requester::transmit_segments(const Pending& request) {
    SendDescriptor& descriptor = adapter_.descriptor;
    const u32 mss = descriptor.segment<hw::SegmentationSegment>().max_payload;
    const u32 total = request.length + descriptor.inline_data().size();
    NOHCA_TRY(adapter_.keys.check(descriptor.sges(), qp_.use()));

    std::array<std::byte, hw::max_segment_header> storage;
    const Bytes start = std::span(storage).first(std::min<u32>(total, storage.size()));
    NOHCA_TRY(copy_frame(0, start));
    const FrameLayout layout(start);
    const u32 headers = layout.headers_size();
    if (!layout.is_tcp() || mss == 0 || mss > adapter_.frame.size() - headers)
        return fail(Cause::cannot_segment);

    const u32 payload = total - headers;
    for (u32 sent = 0; sent < segments_per_step; ++sent) {
        const auto offset = static_cast<u32>(std::min<u64>(u64{segments_sent_} * mss, payload));
        const u32 length = std::min(mss, payload - offset);
        const bool last = offset + length == payload;
        const Bytes frame = std::span(adapter_.frame).first(headers + length);
        __builtin_memcpy(frame.data(), start.data(), headers);
        NOHCA_TRY(copy_frame(headers + offset, frame.subspan(headers)));
        layout.make_segment(frame, segments_sent_, offset, last);
        if (!adapter_.port.transmit_frame(frame, qp_))
            return sent == 0 ? Step::stalled : Step::done;
        ++segments_sent_;
        if (last)
            return advance_cursor(request, 1);
    }
    return Step::done;
}

} // namespace nohca::firmware
