// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Indirect keys: making one out of ranges of others, and following it down to host memory.
#include "keys.hpp"

namespace nohca::firmware {

using hw::KeyKind;

CommandResult<Array<Keys::Range>> Keys::ranges_for(Heap heap, const hw::CreateKey& command) {
    if (command.kind != KeyKind::indirect)
        return Array<Range>{};
    if (command.max_pages == 0 || command.max_pages > hw::max_sges)
        return bad_argument(hw::Detail::size);
    return Array<Range>::create(command.max_pages, heap);
}

WorkResult<> Keys::make_indirect(hw::Key key, const hw::MakeKeySegment& segment,
                                 std::span<const hw::Sge> sges, ConstBytes skips, const Use& use) {
    Entry* entry = NOHCA_TRY(slot_of(key, use));
    const Flags<Access> rights = segment.access;
    if (entry->kind != KeyKind::indirect)
        return miss(Cause::wrong_kind_of_key, key, use);
    if (entry->valid)
        return miss(Cause::key_in_use, key, use);
    if (!is_consistent(rights))
        return miss(Cause::key_lacks_access, key, use);
    if (sges.size() > entry->ranges.size())
        return miss(Cause::too_many_ranges, key, use);

    u64 period = 0;
    for (size_t i = 0; i < sges.size(); ++i) {
        const size_t at = i * sizeof(le32);
        const u32 skip = at + sizeof(le32) <= skips.size() ? load_from<le32>(&skips[at]).get() : 0;
        const u64 stride = u64{sges[i].length} + skip;
        if (sges[i].length == 0 || segment.repeats == 0 ||
            stride > limits::region_size / segment.repeats)
            return fail(Cause::bad_wqe);
        entry->ranges[i] = {sges[i].address, stride, sges[i].length, sges[i].key};
        period += sges[i].length;
    }
    entry->range_count = static_cast<u32>(sges.size());
    entry->repeats = segment.repeats;
    if (period == 0)
        return fail(Cause::bad_wqe);
    NOHCA_TRY(check_ranges(*entry, {use.pd, use.qp, rights, use.budget}));
    entry->make_valid(key, rights, 0, period * entry->repeats);
    return {};
}

WorkResult<> Keys::check_ranges(const Entry& top, const Use& use) const {
    Use below{use.pd, use.qp, {}, use.budget};
    below.access.set(Access::local_write,
                     use.access.has(Access::local_write) || hw::needs_local_write(use.access));

    struct Step {
        const Entry* entry;
        u32 next;
    };
    std::array<Step, hw::max_key_levels> path{{{&top, 0}}};
    u32 seen = 0;
    for (size_t levels = 1; levels != 0;) {
        auto& [entry, next] = path[levels - 1];
        if (next >= std::min(entry->range_count, entry->ranges.size())) {
            --levels;
            continue;
        }
        const Range& range = entry->ranges[next++];
        const u64 reach = range.stride * (entry->repeats - 1) + range.length;
        const Entry* under = NOHCA_TRY(find_one(range.key, range.address, reach, below));
        const bool nests = under->kind == KeyKind::indirect;
        if (!nests && under->kind != KeyKind::region)
            return miss(Cause::wrong_kind_of_key, range.key, below);
        if (++seen > hw::max_key_ranges || (nests && levels == path.size()))
            return miss(Cause::too_many_ranges, top.key, use);
        if (nests)
            path[levels++] = {under, 0};
    }
    return {};
}

/// As much of a range of an indirect key as lies in one region. If the key has not passed
/// `check_ranges`, there may be none.
Keys::Place Keys::resolve(const Entry* entry, u64 offset, u64 length, Budget& budget) const {
    for (u32 level = 0; entry->kind == KeyKind::indirect; ++level) {
        budget.spend(cost::stripe);
        const u64 period = entry->valid ? entry->length / entry->repeats : 0;
        if (period == 0 || level == hw::max_key_levels) [[unlikely]]
            return {nullptr, 0, length};
        const u64 round = offset / period;
        offset %= period;
        const Range* range = nullptr;
        for (u32 index = 0; (range = entry->ranges.find(index)) && offset >= range->length; ++index)
            offset -= range->length;
        entry = range ? table_.find(scrambler_.number_in(range->key)) : nullptr;
        if (!entry) [[unlikely]]
            return {nullptr, 0, length};
        length = std::min<u64>(length, range->length - offset);
        offset += range->address - entry->iova + round * range->stride;
    }
    return {entry->covers(entry->iova + offset, length) ? entry : nullptr, offset, length};
}

} // namespace nohca::firmware
