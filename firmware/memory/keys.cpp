// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Making and changing keys, and turning a key and an address into host memory.
#include "keys.hpp"

namespace nohca::firmware {

using hw::KeyKind;

namespace {

DmaDirection direction_of(const Use& use) {
    return use.access.without(Access::remote_read).empty() ? DmaDirection::read
                                                           : DmaDirection::write;
}

CommandResult<PageTable> table_for(const hw::CreateKey& command) {
    if (command.kind != KeyKind::region || command.on_demand == 0)
        return PageTable{};
    return PageTable::describe(command.memory);
}

} // namespace

KeyScrambler::KeyScrambler(Board& board) : secret_(board.random() & mask) {
    for (size_t i = 0; i < forward_.size(); ++i) {
        const u32 odd = board.random() | 1;
        // Newton's method: an odd number is its own inverse in 3 bits, and each step doubles them.
        u32 inverse = odd;
        for (int step = 0; step < 3; ++step)
            inverse *= 2 - odd * inverse;
        forward_[i] = odd;
        backward_[i] = inverse;
    }
}

void Keys::Entry::make_valid(hw::Key new_key, Flags<Access> rights, u64 address, u64 bytes) {
    key = new_key;
    access = rights;
    iova = rights.has(Access::zero_based) ? 0 : address;
    length = bytes;
    valid = true;
}

void Keys::Entry::make_region(const hw::CreateKey& command, const PageTable& paged) {
    const Flags<Access> rights = command.access;
    table = paged;
    // Both put a store off, and by then the page may be gone.
    iova_is_virtual = !table && command.iova_is_virtual != 0 && !rights.has(Access::zero_based);
    relaxed_ordering = !table && command.relaxed_ordering != 0;
    make_valid(key, rights, command.iova, table ? command.memory.length.get() : pages.length());
}

Keys::~Keys() {
    // The table destroys its entries in any order.
    table_.for_each([](Entry& entry) { entry.region.reset(); });
}

CommandResult<PageMap> Keys::pages_for(Heap heap, const Pd& pd,
                                       const hw::CreateKey& command) const {
    const bool physical = command.kind == KeyKind::dma || command.kind == KeyKind::fast;
    if (physical && !pd.context->is_kernel())
        return refuse(hw::Status::not_permitted, hw::Detail::kernel_only);

    switch (command.kind) {
    case KeyKind::region:
        if (command.memory.length != 0 && command.iova + (command.memory.length - 1) < command.iova)
            return bad_argument(hw::Detail::size);
        if (command.on_demand != 0)
            return PageMap{};
        return PageMap::load(board_, heap, command.memory);
    case KeyKind::dma:
        if (command.access.get().has_any(hw::remote_access))
            return refuse(hw::Status::unsupported, hw::Detail::flags);
        return PageMap{};
    case KeyKind::fast:
        if (command.max_pages > limits::fast_pages)
            return bad_argument(hw::Detail::size);
        return PageMap::with_room(heap, command.max_pages);
    case KeyKind::window_1:
    case KeyKind::window_2:
    case KeyKind::indirect:
        return PageMap{};
    }
    return refuse(hw::Status::unsupported, hw::Detail::attribute);
}

CommandResult<hw::Key> Keys::create(Heap heap, Pd* pd, const hw::CreateKey& command) {
    const Flags<Access> access = command.access;
    if (!is_consistent(access))
        return bad_argument(hw::Detail::flags);
    const PageTable table = NOHCA_TRY(table_for(command));
    PageMap pages = NOHCA_TRY(pages_for(heap, *pd, command));
    Array<Range> ranges = NOHCA_TRY(ranges_for(heap, command));

    Entry& entry = *NOHCA_TRY(table_.add(heap, pd, std::move(pages)));
    entry.ranges = std::move(ranges);
    entry.kind = command.kind;
    entry.key = scrambler_.key_for(entry.number, static_cast<u8>(board_.random()));
    if (command.kind == KeyKind::region)
        entry.make_region(command, table);
    if (command.kind == KeyKind::dma)
        entry.make_valid(entry.key, access, 0, ~u64{0});
    return entry.key;
}

CommandResult<> Keys::replace(hw::Key key, Pd* pd, const hw::CreateKey& region, PageMap pages) {
    const Flags<Access> access = region.access;
    Entry* entry = table_.find(scrambler_.number_in(key));
    if (!entry || entry->kind != KeyKind::region)
        return bad_argument(hw::Detail::no_such_object);
    if (region.kind != KeyKind::region || !is_consistent(access))
        return bad_argument(hw::Detail::flags);
    if (entry->users != 0)
        return refuse(hw::Status::busy, hw::Detail::in_use);

    const PageTable table = NOHCA_TRY(table_for(region));
    entry->pages = std::move(pages);
    entry->pd.reset(pd);
    entry->make_region(region, table);
    return {};
}

CommandResult<> Keys::destroy(hw::Key key) {
    Entry* entry = table_.find(scrambler_.number_in(key));
    if (!entry)
        return bad_argument(hw::Detail::no_such_object);
    const Destroyed gone{entry->key, entry->pd->number, entry->iova, entry->length, board_.now()};
    NOHCA_TRY(table_.erase(*entry));
    destroyed_[destroyed_count_++ % destroyed_.size()] = gone;
    return {};
}

const Context* Keys::context_of(hw::Key key) const {
    const Entry* entry = table_.find(scrambler_.number_in(key));
    return entry ? entry->pd->context.get() : nullptr;
}

bool Keys::has_relaxed_ordering(hw::Key key) const {
    const Entry* entry = table_.find(scrambler_.number_in(key));
    return entry && entry->relaxed_ordering;
}

std::unexpected<WorkError> Keys::miss(Cause cause, hw::Key key, const Use& use, u64 address,
                                      u64 length) {
    WorkError error(cause);
    error.needed = use.access;
    error.key = key;
    error.pd = hw::PdNum{use.pd->number};
    error.address = address;
    error.length = length;
    return fail(error);
}

hw::Finding Keys::explain(const WorkError& error) const {
    hw::Finding finding{.cause = error.cause,
                        .needed = error.needed,
                        .address = error.address,
                        .length = error.length,
                        .key = error.key};
    if (error.pd == hw::PdNum::none)
        return finding;
    const Entry* entry = table_.find(scrambler_.number_in(error.key));
    if (entry && entry->key == error.key && entry->pd->number == raw(error.pd)) {
        finding.granted = entry->access;
        finding.base = entry->iova;
        finding.size = entry->length;
    }
    for (const Destroyed& gone : destroyed_) {
        if (!entry && gone.key == error.key && gone.pd == raw(error.pd)) {
            finding.cause = Cause::key_destroyed;
            finding.base = gone.iova;
            finding.size = gone.length;
            finding.since = board_.now() - gone.time;
        }
    }
    return finding;
}

WorkResult<Keys::Entry*> Keys::find(hw::Key key, u64 address, u64 length, const Use& use) const {
    Entry* entry = NOHCA_TRY(find_one(key, address, length, use));
    if (entry->kind == KeyKind::indirect && !check_ranges(*entry, use)) [[unlikely]]
        return miss(Cause::broken_range, key, use, address, length);
    return entry;
}

WorkResult<> Keys::check(hw::Key key, const Use& use) const {
    NOHCA_TRY(find(key, NOHCA_TRY(slot_of(key, use))->iova, 0, use));
    return {};
}

WorkResult<> Keys::check(hw::Key key, u64 address, u64 length, const Use& use) const {
    if (length != 0)
        NOHCA_TRY(find(key, address, length, use));
    return {};
}

WorkResult<> Keys::check(std::span<const hw::Sge> sges, const Use& use) const {
    for (const hw::Sge& sge : sges)
        NOHCA_TRY(check(sge.key, sge.address, sge.length, use));
    return {};
}

WorkResult<> Keys::map(hw::Key key, u64 address, u32 length, const Use& use, Pieces& into) const {
    if (length == 0)
        return {};
    const Entry* entry = NOHCA_TRY(find_one(key, address, length, use));
    const u64 offset = address - entry->iova;
    if (entry->kind == KeyKind::region && entry->pages.in_one_page(offset, length)) [[likely]] {
        const Bytes piece = board_.map(entry->pages.address_of(offset), length, direction_of(use));
        if (piece.size() == length) [[likely]] {
            into.append(piece);
            return {};
        }
    }
    if (entry->kind == KeyKind::indirect && !check_ranges(*entry, use))
        return miss(Cause::broken_range, key, use, address, length);
    if (const Cause cause = map_runs(*entry, offset, length, use, into); cause != Cause::none)
        [[unlikely]]
        return miss(cause, key, use, address, length);
    return {};
}

Keys::Cursor Keys::cursor(hw::Key key, const Use& use) const {
    const Entry* entry = table_.find(scrambler_.number_in(key));
    const bool usable = entry && (entry->kind == KeyKind::region || entry->kind == KeyKind::fast) &&
                        find_one(key, entry->iova, 0, use);
    return {*this, key, usable ? entry : nullptr, direction_of(use)};
}

void Keys::Cursor::move_to(u64 address) {
    constexpr u64 reach = 2 * hw::bytes_in(hw::Mtu::bytes_4096);
    start_ = address;
    run_ = {};
    if (!entry_ || !entry_->covers(address, 1))
        return;
    const u64 offset = address - entry_->iova;
    const u64 length = std::min(entry_->length - offset, reach);
    Board& board = keys_->board_;
    const std::optional<PageMap::Extent> extent =
        entry_->table
            ? PageWalk(board, keys_->walks_).extent(entry_->table, offset, length, direction_)
            : entry_->pages.extent(offset, length);
    if (extent)
        run_ = board.map(extent->address, extent->length, direction_);
}

Cause Keys::map_runs(const Entry& entry, u64 offset, u32 length, const Use& use,
                     Pieces& into) const {
    const DmaDirection direction = direction_of(use);
    if (entry.kind == KeyKind::dma)
        return into.append(board_, {hw::DmaAddress{offset}, length}, direction)
                   ? Cause::none
                   : Cause::unreachable_memory;

    const Entry* region = entry.region ? entry.region.get() : &entry;
    offset += entry.region ? entry.region_offset : 0;
    PageWalk walk(board_, walks_);
    for (const u64 end = offset + length; offset != end && !into.full();) {
        const Place place = entry.kind == KeyKind::indirect
                                ? resolve(&entry, offset, end - offset, *use.budget)
                                : Place{region, offset, end - offset};
        if (!place.entry) [[unlikely]]
            return Cause::unreachable_memory;
        const std::optional<PageMap::Extent> run =
            place.entry->table
                ? walk.extent(place.entry->table, place.offset, place.length, direction)
                : place.entry->pages.extent(place.offset, place.length);
        use.budget->spend(cost::page);
        if (!run) [[unlikely]] {
            into.missing = {.offset = place.offset,
                            .length = static_cast<u32>(place.length),
                            .key = place.entry->key,
                            .writes = direction == DmaDirection::write};
            return Cause::page_absent;
        }
        if (!into.append(board_, *run, direction)) [[unlikely]]
            return Cause::unreachable_memory;
        offset += run->length;
    }
    return Cause::none;
}

WorkResult<> Keys::map(std::span<const hw::Sge> sges, u32 offset, u32 length, const Use& use,
                       Pieces& into) const {
    if (offset == 0 && !sges.empty() && length <= sges[0].length) [[likely]]
        return map(sges[0].key, sges[0].address, length, use, into);
    return map_each(sges, offset, length, use, into);
}

WorkResult<> Keys::map_each(std::span<const hw::Sge> sges, u32 offset, u32 length, const Use& use,
                            Pieces& into) const {
    for (const hw::Sge& sge : sges) {
        const u32 skipped = std::min<u32>(offset, sge.length);
        const u32 taken = std::min(length, sge.length - skipped);
        NOHCA_TRY(map(sge.key, sge.address + skipped, taken, use, into));
        offset -= skipped;
        length -= taken;
        if (length == 0)
            break;
    }
    if (length != 0) [[unlikely]]
        return fail(Cause::receive_too_short);
    return {};
}

bool Keys::host_can_copy(std::span<const hw::Sge> sges, u32 length, const Use& use) const {
    if (length == 0 || sges.empty() || sges[0].length < length)
        return false;
    const auto entry = find(sges[0].key, sges[0].address, length, use);
    return entry && (*entry)->iova_is_virtual;
}

WorkResult<> Keys::bind(const hw::SendHeader& header, const hw::BindSegment& segment,
                        const Use& use) {
    Entry* window = NOHCA_TRY(slot_of(header.key, use));
    const Flags<Access> rights = segment.access;
    const bool type_1 = window->kind == KeyKind::window_1;
    if (!window->is_window() || segment.window_type != (type_1 ? 1 : 2))
        return miss(Cause::wrong_kind_of_key, header.key, use);
    if (!type_1 && window->valid)
        return miss(Cause::key_in_use, header.key, use);
    if (type_1 ? rights.has(Access::zero_based) : segment.length == 0)
        return fail(Cause::bad_wqe);

    Entry* region = nullptr;
    if (segment.length != 0) {
        Flags<Access> needed = Access::bind;
        needed.set(Access::local_write, hw::needs_local_write(rights));
        region = NOHCA_TRY(find(segment.region, header.address, segment.length,
                                {use.pd, use.qp, needed, use.budget}));
        if (region->kind != KeyKind::region)
            return miss(Cause::wrong_kind_of_key, header.key, use);
        window->region_offset = header.address - region->iova;
    }
    window->make_valid(header.key, rights, header.address, segment.length);
    window->valid = region != nullptr;
    window->region.reset(region);
    window->qp = use.qp;
    return {};
}

WorkResult<> Keys::fast_register(const hw::SendHeader& header,
                                 const hw::FastRegisterSegment& segment, const Use& use) {
    // Only the kernel's PDs have keys of this kind, so only the kernel gets to name pages.
    Entry* entry = NOHCA_TRY(slot_of(header.key, use));
    if (entry->kind != KeyKind::fast)
        return miss(Cause::wrong_kind_of_key, header.key, use);
    if (entry->valid)
        return miss(Cause::key_in_use, header.key, use);
    if (!is_consistent(segment.access))
        return miss(Cause::key_lacks_access, header.key, use);
    use.budget->spend(std::min(segment.page_count.get(), limits::fast_pages) * cost::page);
    if (!entry->pages.refill(board_, segment, header.address))
        return miss(Cause::bad_page_list, header.key, use);
    entry->make_valid(header.key, segment.access, header.address, segment.length);
    return {};
}

WorkResult<> Keys::invalidate(hw::Key key, const Use& use, bool by_peer) {
    Entry* entry = NOHCA_TRY(slot_of(key, use));
    if (entry->kind != KeyKind::fast && entry->kind != KeyKind::window_2 &&
        entry->kind != KeyKind::indirect)
        return miss(Cause::wrong_kind_of_key, key, use);
    if (!entry->valid)
        return {};
    if (entry->key != key)
        return miss(Cause::stale_key, key, use);
    if (entry->is_window() && entry->qp != use.qp)
        return miss(Cause::window_of_other_qp, key, use);
    if (by_peer && !entry->access.has_any(hw::remote_access))
        return miss(Cause::key_lacks_access, key, use);
    entry->valid = false;
    entry->region.reset();
    return {};
}

} // namespace nohca::firmware
