// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The page table of an on-demand MR, as hw/paging.hpp lays it out, with the host's own notes.
#pragma once

#include <nohca/base/list.hpp>
#include <nohca/hw/paging.hpp>

#include "memory.hpp"

namespace nohca::driver {

class Device;

/// Its owner has the lock. Reclaim may wait for that lock, so no member but `create` and
/// `make_node` allocates or frees: tables come from a stock of spares, and go back there.
class PageTree : Pinned {
public:
    struct Node : Link<Node> {
        DmaMemory table;
        Array<unsigned long> below; ///< for each entry: its fetched page or its Node, or 0
        u32 present = 0;
    };

    explicit PageTree(Device& device) : device_(device) {}
    /// The tree is empty by then.
    ~PageTree();

    Result<> create(u64 pages);
    hw::DmaAddress address() const { return hw::DmaAddress{top_->table.address()}; }

    Result<Node*> make_node() const;
    void add_spare(Node& node);
    bool lacks_spares() const { return spare_count_ < top_level_; }
    /// One that has been left over, for the caller to unmake; or null.
    Node* take_surplus();

    /// Enters fetched pages that lie in one table. It takes spares. Returns how many are new.
    Result<u32> enter(u64 first, std::span<const unsigned long> pages);
    /// Returns, with their number, once the adapter can no longer touch these pages.
    u64 take_back(u64 first, u64 last);

private:
    static constexpr u32 most_spares = 16;

    struct Range {
        u64 first;
        u64 last;
    };

    /// Calls `visit(node, index, level)` for each used entry of the range, lower levels first.
    void for_each(Range range, auto visit);
    Node& pop_spare();

    Device& device_;
    Node* top_ = nullptr;
    u32 top_level_ = 0;
    List<Node> spares_;
    u32 spare_count_ = 0;
};

} // namespace nohca::driver
