// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Coupling small writes into trains. A request that is in any way unusual, or wrong, ends the
// train and takes the ordinary path, and so does every retransmission.
#include "adapter.hpp"

namespace nohca::firmware {

namespace {

constexpr size_t look_ahead = 24;

struct SmallWrite {
    hw::SendHeader header;
    hw::Sge sge;
};

} // namespace

/// Admits up to `most` writes with one R_Key, and describes them in `burst`.
void Requester::couple(Burst& burst, u32 most) {
    using enum hw::SendFlag;
    Train& train = adapter_.train;
    std::optional<Keys::Cursor> source;
    u32 count = 0;
    for (; count < most; ++count) {
        const u32 index = admitted_ + count;
        const auto* posted = ring_.entry<SmallWrite>(index, DmaDirection::read);
        if (!posted)
            break;
        // Descriptors come from another core's cache. A wrong guess, past a page, does no harm.
        if (ring_.posted() - index > look_ahead)
            __builtin_prefetch(reinterpret_cast<const char*>(posted) + look_ahead * ring_.stride());
        const auto [header, sge] = *posted;
        commit_to_copy();
        const bool is_inline = header.flags.has(inline_data);
        const u32 length = is_inline ? header.inline_length : sge.length;
        if (header.opcode != hw::SendOpcode::write || header.flags.has(fence) ||
            length - 1 >= burst.mtu || (count != 0 && header.key != burst.key))
            break;

        std::byte* data = nullptr;
        if (is_inline) {
            data = ring_.map(index, sizeof(header), length);
        } else if (header.sge_count == 1) {
            if (!source || source->key() != sge.key)
                source = adapter_.keys.cursor(sge.key, qp_.use());
            data = source->at(sge.address, length);
        }
        if (!data)
            break;
        burst.key = header.key;
        burst.length += length;
        train.payloads[count] = {data, length};
        train.addresses[count] = header.address;
        pending_.wrapped(index) = {.first_psn = next_psn_ + count,
                                   .packets = 1,
                                   .length = length,
                                   .opcode = hw::SendOpcode::write,
                                   .signalled = header.flags.has(signalled)};
    }
    admitted_ += count;
    next_psn_ = next_psn_ + count;
    burst.packets = count;
    burst.payload = {train.payloads.data(), count};
    burst.train = train.addresses.data();
    burst.address = train.addresses[0];
    burst.total_length = static_cast<u32>(train.payloads[0].size());
}

std::optional<Requester::Step> Requester::transmit_train() {
    if (in_flight() >= window_.size())
        return std::nullopt;
    Burst burst = qp_.burst(Operation::write, cursor_psn_);
    couple(burst, std::min({ring_.posted() - admitted_, window_.size() - in_flight(),
                            static_cast<u32>(pending_.size()) - outstanding(), Train::capacity}));
    if (burst.packets == 0)
        return std::nullopt;

    const u32 taken = adapter_.port.transmit(burst);
    if (taken == 0)
        return Step::stalled;
    window_.sent(cursor_psn_, adapter_.board.now());
    unsent_ = cursor_psn_ = cursor_psn_ + taken;
    cursor_ += taken;
    return Step::done;
}

} // namespace nohca::firmware
