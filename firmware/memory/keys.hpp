// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The key table: MRs and MWs, and the check that every access to them passes.
#pragma once

#include <nohca/hw/commands.hpp>

#include "firmware/base/domains.hpp"
#include "page_table.hpp"
#include "pieces.hpp"

namespace nohca::firmware {

/// Who wants to reach memory, and for what. No access at all is a local read.
struct Use {
    const Pd* pd;
    hw::QpNum qp;
    Flags<Access> access;
    Budget* budget; ///< pays for the lookups and the mapping
};

constexpr bool is_consistent(Flags<Access> access) {
    return hw::known_access.has(access) &&
           (!hw::needs_local_write(access) || access.has(Access::local_write));
}

/// Keeps keys from being guessed: a secret permutation of the table's numbers.
class KeyScrambler {
public:
    explicit KeyScrambler(Board& board);

    hw::Key key_for(u32 number, u8 tag) const {
        return hw::Key{((mix(number * forward_[0]) * forward_[1]) ^ secret_) << 8 | tag};
    }

    u32 number_in(hw::Key key) const {
        return (mix((raw(key) >> 8 ^ secret_) * backward_[1]) * backward_[0]) & mask;
    }

private:
    static constexpr u32 mask = 0xffffff;

    /// Its own inverse, on 24 bits.
    static u32 mix(u32 value) { return (value & mask) ^ (value & mask) >> 12; }

    std::array<u32, 2> forward_;
    std::array<u32, 2> backward_;
    u32 secret_;
};

class Keys : Pinned {
    struct Entry;

public:
    /// Many small accesses with one key, which is checked once. It remembers its latest
    /// translation, so it must not outlive the call into the firmware, nor a change of keys.
    class Cursor {
    public:
        hw::Key key() const { return key_; }

        /// Null unless all of the range, which is not empty, is allowed and lies in one piece.
        /// Keys::map then does the job, or says why not.
        std::byte* at(u64 address, u32 length) {
            if (address - start_ >= run_.size())
                move_to(address);
            const u64 offset = address - start_;
            return length <= run_.size() - offset ? run_.data() + offset : nullptr;
        }

    private:
        friend Keys;

        Cursor(const Keys& keys, hw::Key key, const Entry* entry, DmaDirection direction)
            : keys_(&keys), entry_(entry), key_(key), direction_(direction) {}
        void move_to(u64 address);

        const Keys* keys_;
        const Entry* entry_;
        hw::Key key_;
        DmaDirection direction_;
        u64 start_ = 0;
        Bytes run_;
    };

    Keys(Board& board, Walks& walks)
        : board_(board), walks_(walks), scrambler_(board), table_(board) {}
    ~Keys();

    u32 size() const { return table_.size(); }

    CommandResult<hw::Key> create(Heap heap, Pd* pd, const hw::CreateKey& command);
    /// The page list of a key that is to be made, or of an MR that is to be replaced. It is empty
    /// for one that is paged on demand.
    CommandResult<PageMap> pages_for(Heap heap, const Pd& pd, const hw::CreateKey& command) const;
    CommandResult<> replace(hw::Key key, Pd* pd, const hw::CreateKey& region, PageMap pages);
    CommandResult<> destroy(hw::Key key);

    /// The key and its rights alone.
    WorkResult<> check(hw::Key key, const Use& use) const;

    // An empty range needs no key. A caller that gets an error has touched nothing.
    WorkResult<> check(hw::Key key, u64 address, u64 length, const Use& use) const;
    WorkResult<> check(std::span<const hw::Sge> sges, const Use& use) const;
    /// Checks all of the range, and appends as much of it as `into` has room for. After
    /// Cause::page_absent, `into` says what is missing.
    WorkResult<> map(hw::Key key, u64 address, u32 length, const Use& use, Pieces& into) const;
    /// The same for `length` bytes that start `offset` bytes into the list, which has to hold them.
    WorkResult<> map(std::span<const hw::Sge> sges, u32 offset, u32 length, const Use& use,
                     Pieces& into) const;

    Cursor cursor(hw::Key key, const Use& use) const;

    /// Whether the list's owner can store `length` bytes to it with one plain copy.
    bool host_can_copy(std::span<const hw::Sge> sges, u32 length, const Use& use) const;

    /// Adds what the user of a key may know about it.
    [[gnu::cold]] hw::Finding explain(const WorkError& error) const;
    const Context* context_of(hw::Key key) const;
    bool has_relaxed_ordering(hw::Key key) const;

    // The work requests that change keys. Only the PD and the QP of `use` count.
    WorkResult<> bind(const hw::SendHeader& header, const hw::BindSegment& segment, const Use& use);
    WorkResult<> fast_register(const hw::SendHeader& header, const hw::FastRegisterSegment& segment,
                               const Use& use);
    /// `skips` is empty, or has an le32 for each SGE.
    WorkResult<> make_indirect(hw::Key key, const hw::MakeKeySegment& segment,
                               std::span<const hw::Sge> sges, ConstBytes skips, const Use& use);
    WorkResult<> invalidate(hw::Key key, const Use& use, bool by_peer);

private:
    /// Part of an indirect key. It names a key without holding it, so that MR can go at any time.
    struct Range {
        u64 address;
        u64 stride;
        u32 length;
        hw::Key key;
    };

    struct Entry : Object {
        Entry(u32 assigned, Pd* owner, PageMap map)
            : Object(assigned), pd(owner), pages(std::move(map)) {}

        bool is_window() const {
            return kind == hw::KeyKind::window_1 || kind == hw::KeyKind::window_2;
        }
        bool covers(u64 address, u64 bytes) const {
            return address >= iova && bytes <= length && address - iova <= length - bytes;
        }
        void make_valid(hw::Key new_key, Flags<Access> rights, u64 address, u64 bytes);
        void make_region(const hw::CreateKey& command, const PageTable& paged);

        hw::Key key{};
        hw::KeyKind kind{};
        bool valid = false;
        bool iova_is_virtual = false;
        bool relaxed_ordering = false;
        Flags<Access> access{};
        Held<Pd> pd;
        u64 iova = 0;
        u64 length = 0;
        PageMap pages;
        PageTable table; ///< in place of `pages`

        // A bound window
        Held<Entry> region;
        u64 region_offset = 0;
        hw::QpNum qp{};

        // An indirect key
        u32 range_count = 0;
        u32 repeats = 0;
        Array<Range> ranges;
    };

    /// Bytes of one key that has pages of its own. With no entry, they are out of reach.
    struct Place {
        const Entry* entry;
        u64 offset;
        u64 length;
    };

    /// What is remembered of a key that has been destroyed.
    struct Destroyed {
        hw::Key key;
        u32 pd;
        u64 iova;
        u64 length;
        Time time;
    };

    [[gnu::cold, gnu::noinline]] static std::unexpected<WorkError>
    miss(Cause cause, hw::Key key, const Use& use, u64 address = 0, u64 length = 0);
    [[gnu::always_inline]] WorkResult<Entry*> slot_of(hw::Key key, const Use& use, u64 address = 0,
                                                      u64 length = 0) const;
    /// The key itself, and not those under it.
    [[gnu::always_inline]] WorkResult<Entry*> find_one(hw::Key key, u64 address, u64 length,
                                                       const Use& use) const;
    WorkResult<Entry*> find(hw::Key key, u64 address, u64 length, const Use& use) const;
    [[gnu::noinline]] Cause map_runs(const Entry& entry, u64 offset, u32 length, const Use& use,
                                     Pieces& into) const;
    [[gnu::noinline]] WorkResult<> map_each(std::span<const hw::Sge> sges, u32 offset, u32 length,
                                            const Use& use, Pieces& into) const;

    // In keys_indirect.cpp
    static CommandResult<Array<Range>> ranges_for(Heap heap, const hw::CreateKey& command);
    [[gnu::noinline]] WorkResult<> check_ranges(const Entry& top, const Use& use) const;
    Place resolve(const Entry* entry, u64 offset, u64 length, Budget& budget) const;

    Board& board_;
    Walks& walks_;
    KeyScrambler scrambler_;
    Table<Entry, limits::keys> table_;
    std::array<Destroyed, 64> destroyed_{};
    u32 destroyed_count_ = 0;
};

inline WorkResult<Keys::Entry*> Keys::slot_of(hw::Key key, const Use& use, u64 address,
                                              u64 length) const {
    use.budget->spend(cost::lookup);
    Entry* entry = table_.find(scrambler_.number_in(key));
    if (!entry) [[unlikely]]
        return miss(Cause::unknown_key, key, use, address, length);
    if (entry->pd.get() != use.pd) [[unlikely]]
        return miss(Cause::wrong_pd, key, use, address, length);
    return entry;
}

inline WorkResult<Keys::Entry*> Keys::find_one(hw::Key key, u64 address, u64 length,
                                               const Use& use) const {
    const auto missed = [=, &use](Cause cause) { return miss(cause, key, use, address, length); };
    Entry* entry = NOHCA_TRY(slot_of(key, use, address, length));
    if (entry->key != key) [[unlikely]]
        return missed(Cause::stale_key);
    if (!entry->valid) [[unlikely]]
        return missed(Cause::key_not_valid);
    if (entry->is_window()) {
        if (!use.access.has_any(hw::remote_access))
            return missed(Cause::wrong_kind_of_key);
        if (entry->kind == hw::KeyKind::window_2 && entry->qp != use.qp)
            return missed(Cause::window_of_other_qp);
    }
    if (!entry->access.has(use.access)) [[unlikely]]
        return missed(Cause::key_lacks_access);
    if (!entry->covers(address, length)) [[unlikely]]
        return missed(Cause::out_of_bounds);
    return entry;
}

} // namespace nohca::firmware
