// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver core's mirrors, which hear of changes from the replaced functions of libc.
#include "mirrors.hpp"

#include <list>

#include <sys/mman.h>

#include "host.hpp"
#include "process/board/inside_library.hpp"

using namespace nohca;

struct nohca_mirror {
    nohca_core_paged* paged;
};

namespace {

struct Mirrors {
    std::mutex lock;
    std::list<nohca_mirror> all;
};

/// Null until there has been one. A forked child starts again.
constinit std::atomic<Mirrors*> mirrors = nullptr;
constinit std::atomic<unsigned long> changes_begun = 0;
constinit std::atomic<unsigned long> changes_ended = 0;

void forget_in_child() {
    mirrors = nullptr;
    changes_ended = changes_begun.load();
}

} // namespace

process::MappingChange::MappingChange() {
    ++changes_begun;
}

process::MappingChange::~MappingChange() {
    ++changes_ended;
}

void process::MappingChange::take_back(const void* start, size_t length) const {
    // The library's own memory is in no MR, and it may hold the board's lock.
    Mirrors* known = mirrors;
    if (!known || InsideLibrary::is_this_thread())
        return;
    const InsideLibrary inside;
    const auto first = std::bit_cast<u64>(start);
    const std::scoped_lock lock(known->lock);
    for (const nohca_mirror& mirror : known->all)
        nohca_core_invalidate(mirror.paged, first, first + std::min<u64>(length, ~first));
}

bool nohca_can_mirror() {
    return true;
}

/// Verbs run one at a time here.
int nohca_mirror_create(nohca_host* /*host*/, u64 /*address*/, u64 /*length*/,
                        nohca_core_paged* paged, nohca_mirror** mirror) try {
    [[maybe_unused]] static const int handler = pthread_atfork(nullptr, nullptr, forget_in_child);
    if (!mirrors)
        mirrors = new Mirrors;
    Mirrors& known = *mirrors;
    const std::scoped_lock lock(known.lock);
    *mirror = &known.all.emplace_back(paged);
    return 0;
} catch (const std::bad_alloc&) {
    return -ENOMEM;
}

void nohca_mirror_destroy(nohca_mirror* mirror) {
    Mirrors& known = *mirrors;
    const std::scoped_lock lock(known.lock);
    known.all.remove_if([&](const nohca_mirror& each) { return &each == mirror; });
}

int nohca_mirror_fetch(nohca_mirror* /*mirror*/, u64 address, u32 count, nohca_fetch fetch,
                       unsigned long* pages, unsigned long* stamp) {
    const auto page_size = static_cast<u64>(getpagesize());
    *stamp = changes_ended;
    if (changes_begun != *stamp) {
        sched_yield();
        return -EAGAIN;
    }
    // Nothing tells whether a resident page may be read, short of touching it.
    if (fetch == NOHCA_FETCH_RESIDENT) {
        std::fill_n(pages, count, 0);
        return 0;
    }
    const bool writes = fetch == NOHCA_FETCH_WRITE;
    if (madvise(std::bit_cast<void*>(address), count * page_size,
                writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0)
        return changes_begun == *stamp ? -EFAULT : -EAGAIN;
    for (u32 i = 0; i < count; ++i)
        pages[i] =
            (address + i * page_size) | NOHCA_PAGE_PRESENT | (writes ? NOHCA_PAGE_WRITABLE : 0);
    return 0;
}

bool nohca_mirror_is_stale(nohca_mirror* /*mirror*/, unsigned long stamp) {
    return changes_begun != stamp;
}

bool nohca_map_page(nohca_host* /*host*/, unsigned long page, u64* address) {
    *address = page >> NOHCA_PAGE_FLAG_BITS << NOHCA_PAGE_FLAG_BITS;
    return true;
}

void nohca_unmap_page(nohca_host* /*host*/, unsigned long /*page*/, u64 /*address*/) {}
