// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Enters pages into the adapter's table, and takes them back.
#include "page_tree.hpp"

#include "device.hpp"

namespace nohca::driver {
namespace {

using hw::PageEntry;
using hw::PageTable;

static_assert(NOHCA_PAGE_PRESENT == hw::page_present && NOHCA_PAGE_WRITABLE == hw::page_writable);
constexpr unsigned long page_flags = NOHCA_PAGE_PRESENT | NOHCA_PAGE_WRITABLE;

Shared<PageEntry>& entry_of(const PageTree::Node& node, u32 index) {
    return node.table.as<PageTable>()->entries[index];
}

PageTree::Node* node_below(PageTree::Node& node, u32 index) {
    return reinterpret_cast<PageTree::Node*>(node.below[index]);
}

bool is_present(const PageTree::Node& node, u32 index) {
    return (raw(entry_of(node, index).load()) & hw::page_present) != 0;
}

} // namespace

PageTree::~PageTree() {
    while (spare_count_ != 0)
        unmake(&pop_spare());
    unmake(top_);
}

Result<> PageTree::create(u64 pages) {
    top_level_ = PageTable::levels_for(pages) - 1;
    top_ = NOHCA_TRY(make_node());
    return {};
}

Result<PageTree::Node*> PageTree::make_node() const {
    auto below = NOHCA_TRY(Array<unsigned long>::create(PageTable::size));
    DmaMemory table;
    NOHCA_TRY(table.allocate(device_.host(), sizeof(PageTable)));
    Node* node = NOHCA_TRY(make<Node>());
    node->table.swap(table);
    node->below.swap(below);
    return node;
}

void PageTree::add_spare(Node& node) {
    spares_.push_front(node);
    ++spare_count_;
}

PageTree::Node& PageTree::pop_spare() {
    --spare_count_;
    return *spares_.pop_front();
}

PageTree::Node* PageTree::take_surplus() {
    return spare_count_ > most_spares ? &pop_spare() : nullptr;
}

Result<u32> PageTree::enter(u64 first, std::span<const unsigned long> pages) {
    if (std::ranges::none_of(pages, [](auto page) { return (page & NOHCA_PAGE_PRESENT) != 0; }))
        return 0;
    Node* node = top_;
    for (u32 level = top_level_; level != 0; --level) {
        const u32 index = PageTable::index_of(first, level);
        if (node->below[index] == 0) {
            Node& added = pop_spare();
            node->below[index] = reinterpret_cast<uintptr_t>(&added);
            entry_of(*node, index).store(PageEntry{added.table.address() | hw::page_present});
            ++node->present;
        }
        node = node_below(*node, index);
    }

    u32 entered = 0;
    for (u32 index = PageTable::index_of(first, 0); const unsigned long page : pages) {
        unsigned long& known = node->below[index];
        Shared<PageEntry>& entry = entry_of(*node, index++);
        // A page that is there can only gain the right to write: all else takes an invalidation.
        if ((page & NOHCA_PAGE_PRESENT) == 0 || (known != 0 && page <= known))
            continue;
        u64 address = raw(hw::address_in(entry.load()));
        if (known == 0 && !nohca_map_page(device_.host(), page, &address))
            return fail(Errno::no_memory);
        node->present += known == 0 ? 1 : 0;
        known = page;
        entry.store(PageEntry{address | (page & page_flags)});
        ++entered;
    }
    return entered;
}

void PageTree::for_each(Range range, auto visit) {
    struct Step {
        Node* node;
        u64 page; ///< the next to look at
    };
    std::array<Step, PageTable::levels_for(hw::max_paged_size >> hw::min_page_shift)> path{};
    path[top_level_] = {top_, range.first};
    for (u32 level = top_level_;;) {
        auto& [node, page] = path[level];
        if (const u32 index = PageTable::index_of(page, level); node->below[index] != 0) {
            if (level != 0) {
                path[level - 1] = {node_below(*node, index), page};
                --level;
                continue;
            }
            visit(*node, index, level);
        }
        // On to the next entry, by way of those above whose tables end here.
        for (;;) {
            u64& next = path[level].page;
            next = (next | ((u64{1} << level * PageTable::bits) - 1)) + 1;
            if (next <= range.last && PageTable::index_of(next, level) != 0)
                break;
            if (level++ == top_level_)
                return;
            visit(*path[level].node, PageTable::index_of(path[level].page, level), level);
        }
    }
}

u64 PageTree::take_back(u64 first, u64 last) {
    bool changed = false;
    for_each({first, last}, [&](Node& node, u32 index, u32 level) {
        if (level != 0 && node_below(node, index)->present != 0)
            return;
        Shared<PageEntry>& entry = entry_of(node, index);
        entry.store(PageEntry{raw(hw::address_in(entry.load()))});
        --node.present;
        changed = true;
    });
    if (!changed)
        return 0;

    device_.await_walks();
    u64 pages = 0;
    for_each({first, last}, [&](Node& node, u32 index, u32 level) {
        if (is_present(node, index))
            return;
        if (level == 0) {
            nohca_unmap_page(device_.host(), node.below[index], raw(entry_of(node, index).load()));
            ++pages;
        } else {
            add_spare(*node_below(node, index));
        }
        node.below[index] = 0;
    });
    return pages;
}

} // namespace nohca::driver
