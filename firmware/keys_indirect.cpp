// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Indirect keys: making one out of ranges of others, and following it down to host memory.
#include "keys.hpp"

namespace nohca::firmware {

using hw::KeyKind;

Outcome<Array<Keys::Range>> Keys::ranges_for(const hw::CreateKey& command) {
    if (command.kind != KeyKind::indirect)
        return Array<Range>{};
    if (command.max_pages == 0 || command.max_pages > hw::max_sges)
        return bad_argument(hw::Detail::size);
    if (gathered_.size() == 0)
        gathered_ = NOHCA_TRY(Array<std::byte>::create(board_, max_burst_bytes));
    return Array<Range>::create(board_, command.max_pages);
}

Checked<> Keys::make_indirect(hw::Key key, const hw::MakeKeySegment& segment,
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
        const u32 skip = skips.empty() ? 0 : load_from<le32>(&skips[i * sizeof(le32)]).get();
        const u64 stride = u64{sges[i].length} + skip;
        if (sges[i].length == 0 || segment.repeats == 0 ||
            stride > limits::region_size / segment.repeats)
            return miss(Cause::bad_descriptor, key, use);
        entry->ranges[i] = {sges[i].address, stride, sges[i].length, sges[i].key};
        period += sges[i].length;
    }
    entry->range_count = static_cast<u32>(sges.size());
    entry->repeats = segment.repeats;
    if (period == 0)
        return miss(Cause::bad_descriptor, key, use);
    NOHCA_TRY(check_ranges(*entry, {use.pd, use.qp, rights}));
    entry->make_valid(key, rights, 0, period * entry->repeats);
    return {};
}

Checked<> Keys::check_ranges(const Entry& top, const Use& use) const {
    Use below{use.pd, use.qp, {}};
    below.access.set(Access::local_write,
                     use.access.has(Access::local_write) || hw::needs_local_write(use.access));

    struct Place {
        const Entry* entry;
        u32 next;
    };
    std::array<Place, hw::max_key_levels> path{{{&top, 0}}};
    u32 seen = 0;
    for (size_t levels = 1; levels != 0;) {
        auto& [entry, next] = path[levels - 1];
        if (next == entry->range_count) {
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

/// The contiguous start of a range of a key that has passed `check_ranges`.
PageMap::Extent Keys::resolve(const Entry* entry, u64 offset, u64 length) const {
    while (entry->kind == KeyKind::indirect) {
        const u64 period = entry->length / entry->repeats;
        const u64 round = offset / period;
        const Range* range = entry->ranges.items().data();
        for (offset %= period; offset >= range->length; ++range)
            offset -= range->length;
        length = std::min<u64>(length, range->length - offset);
        entry = table_.find(scrambler_.number_in(range->key));
        offset += range->address - entry->iova + round * range->stride;
    }
    return entry->pages.extent(offset, length);
}

/// Calls `visit` with each run of host memory, for as long as it returns true.
template <class Visit>
bool Keys::walk(const Entry& entry, u64 offset, u32 length, DmaDirection direction,
                Visit visit) const {
    for (const u64 end = offset + length; offset != end;) {
        const PageMap::Extent extent = resolve(&entry, offset, end - offset);
        const Bytes run = board_.map(extent.address, extent.length, direction);
        if (run.empty() || !visit(run))
            return false;
        offset += run.size();
    }
    return true;
}

Checked<> Keys::map_indirect(const Entry& entry, u64 offset, u32 length, DmaDirection direction,
                             Pieces& into) const {
    const u32 before = into.count();
    if (walk(entry, offset, length, direction, [&](Bytes run) { return into.append_spare(run); }))
        return {};
    into.truncate(before);

    // Too many pieces to list. What is read is gathered now, and what is written scattered later.
    bool reached = false;
    if (direction == DmaDirection::read) {
        std::byte* at = into.append_copy(gathered_.items(), length);
        reached = at && walk(entry, offset, length, direction, [&](Bytes run) {
                      __builtin_memcpy(at, run.data(), run.size());
                      at += run.size();
                      return true;
                  });
    } else {
        reached = walk(entry, offset, length, direction, [](Bytes) { return true; }) &&
                  into.defer({offset, length, entry.number});
    }
    if (!reached)
        return fail(Cause::unreachable_memory);
    return {};
}

void Keys::fill_with_deferred(const Pieces& target, GatherReader& source) const {
    const auto fill = [&](Bytes run) {
        fill_last(run, source);
        return true;
    };
    const Pieces::Deferred* next = target.deferred().data();
    for (const Bytes piece : target.gather()) {
        if (!piece.empty()) {
            fill(piece);
            continue;
        }
        walk(*table_.find(next->key_number), next->offset, next->length, DmaDirection::write, fill);
        ++next;
    }
}

} // namespace nohca::firmware
