// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The tagged buffers of an SRQ, in the order in which they were added.
#pragma once

#include <nohca/base/list.hpp>
#include <nohca/hw/tags.hpp>

#include "firmware/base/heap.hpp"

namespace nohca::firmware {

class TagList : Pinned {
public:
    struct Entry : Link<Entry> {
        u64 tag = 0;
        u64 mask = 0;
        u64 serial = 0;
        hw::Sge buffer{};
        u16 handle = 0;
    };

    /// Once only.
    void furnish(Array<Entry> entries) {
        entries_ = std::move(entries);
        for (Entry& entry : entries_.items())
            free_.push_back(entry);
    }

    bool exists() const { return entries_.size() != 0; }
    bool is_in_sync() const { return handled_ == unexpected_; }

    /// False if the list is full.
    bool add(const hw::TagSegment& segment, const hw::Sge& buffer) {
        Entry* entry = free_.front();
        if (!entry)
            return false;
        entry->tag = segment.tag;
        entry->mask = segment.mask;
        entry->serial = ++added_;
        entry->buffer = buffer;
        entry->handle = segment.handle;
        posted_.push_back(*entry);
        return true;
    }

    /// After each operation: see hw::TagSegment.
    void synchronise(const hw::TagSegment& segment) {
        if (segment.syncs != 0)
            handled_ = segment.unexpected;
        if (is_in_sync())
            may_match_ = added_;
    }

    Entry* named(u16 handle, Budget& budget) {
        return search(budget, [&](const Entry& entry) { return entry.handle == handle; });
    }

    Entry* match(u64 tag, Budget& budget) {
        return search(budget, [&](const Entry& entry) {
            return (tag & entry.mask) == entry.tag && entry.serial <= may_match_;
        });
    }

    void remove(Entry& entry) { free_.push_front(entry); }

    void count_unexpected() { ++unexpected_; }
    /// For such a message that has failed: the host will not count it.
    void forget_unexpected() {
        --unexpected_;
        synchronise({});
    }

private:
    Entry* search(Budget& budget, auto fits) {
        for (Entry& entry : posted_) {
            budget.spend(cost::lookup);
            if (fits(entry))
                return &entry;
        }
        return nullptr;
    }

    Array<Entry> entries_;
    List<Entry> posted_;
    List<Entry> free_;
    u64 added_ = 0;
    u64 may_match_ = 0; ///< the entries up to this serial
    u32 unexpected_ = 0;
    u32 handled_ = 0;
};

} // namespace nohca::firmware
