// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Finds the MR that a key names, keeps it for the while, and brings its pages in.
#include "pager.hpp"

#include "device.hpp"

namespace nohca::driver {

/// Empty if the key is not that of an on-demand MR.
class Pager::Use : Pinned {
public:
    Use(Pager& pager, hw::Key key) : pager_(pager) {
        const Guard guard(pager.lock_);
        for (Entry& entry : pager.bucket(key)) {
            if (entry.key == key)
                entry_ = &entry;
        }
        if (entry_)
            ++entry_->users;
    }

    ~Use() {
        const Guard guard(pager_.lock_);
        if (entry_ && --entry_->users == 0 && !entry_->linked())
            entry_->unused.raise();
    }

    explicit operator bool() const { return entry_ != nullptr; }
    const Entry* operator->() const { return entry_; }

private:
    Pager& pager_;
    Entry* entry_ = nullptr;
};

void Pager::add(Entry& entry) {
    const Guard guard(lock_);
    bucket(entry.key).push_back(entry);
}

void Pager::remove(Entry& entry) {
    for (;; entry.unused.wait(1000)) {
        const Guard guard(lock_);
        entry.unlink();
        if (entry.users == 0)
            return;
    }
}

/// True also where the QP had better just try again, as when the MR has changed meanwhile.
bool Pager::can_serve(const hw::PageFault& fault) {
    // The fault of a long message is answered in parts, so that its start is soon under way.
    constexpr u64 most_at_once = 4 << 20;
    const Use region(*this, fault.key);
    if (!region || !region->memory->covers(fault.offset, fault.length))
        return true;
    PagedMemory& memory = *region->memory;
    const nohca_fetch fetch = fault.writes != 0 ? NOHCA_FETCH_WRITE : NOHCA_FETCH_READ;
    if (!memory.allows(fetch))
        return false;
    const u64 length = std::min(
        {u64{fault.length} + fault.ahead, most_at_once, memory.buffer().length - fault.offset});
    const auto [has_first_page, rest] =
        memory.bring_in(fault.offset, length, fetch, &PagedMemory::Statistics::faults);
    return has_first_page || rest.error() == Errno::again;
}

void Pager::serve_fault(hw::QpNum qp) {
    const Result<hw::PageFault> fault = device_.run(hw::QueryPageFault{.qp = qp});
    if (!fault || fault->length == 0)
        return;
    const u32 failed = can_serve(*fault) ? 0 : 1;
    [[maybe_unused]] const auto outcome =
        device_.run(hw::ResumeQp{.fault = *fault, .qp = qp, .failed = failed});
}

Result<> Pager::prefetch(hw::PdNum pd, nohca_fetch fetch, queues::Sges ranges, bool must_succeed) {
    for (const queues::Sge& range : ranges) {
        const Use region(*this, hw::Key{range.key});
        if (!region)
            return fail(Errno::not_found);
        PagedMemory& memory = *region->memory;
        if (region->pd != pd || !memory.allows(fetch))
            return fail(Errno::not_permitted);
        if (range.length == 0)
            continue;
        const u64 offset = range.address - region->iova;
        if (!memory.covers(offset, range.length))
            return fail(Errno::fault);
        const Result<> brought =
            memory.bring_in(offset, range.length, fetch, &PagedMemory::Statistics::prefetches).rest;
        if (must_succeed && !brought)
            return brought;
    }
    return {};
}

std::optional<PagedMemory::Statistics> Pager::statistics(hw::Key key) {
    const Use region(*this, key);
    return region ? std::optional(region->memory->statistics()) : std::nullopt;
}

} // namespace nohca::driver
