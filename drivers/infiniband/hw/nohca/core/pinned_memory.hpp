// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A range of a process's memory that stays in place, and in the adapter's reach.
#pragma once

#include "device.hpp"
#include "page_list.hpp"

namespace nohca::driver {

/// Pinning and unpinning take the process's memory locks, so do neither under a lock of the core's.
class PinnedMemory : Pinned {
public:
    PinnedMemory() = default;
    ~PinnedMemory() {
        if (pinned_)
            nohca_unpin(pinned_);
    }

    /// Once only. `address` is the calling process's.
    Result<> pin(const Device& device, u64 address, u64 length, bool writable) {
        writable_ = writable;
        return checked(nohca_pin(device.host(), address, length, writable, &pinned_));
    }

    Result<> pin_dmabuf(const Device& device, int fd, u64 offset, u64 length, bool writable) {
        writable_ = writable;
        return checked(nohca_pin_dmabuf(device.host(), fd, offset, length, writable, &pinned_));
    }

    /// Lists it as seen at `iova`, in the largest pages that it and the adapter allow.
    Result<> list(const Device& device, u64 iova, PageList& pages) const {
        return checked(nohca_list_pages(pinned_, iova, device.limits().page_sizes, &pages));
    }

    explicit operator bool() const { return pinned_ != nullptr; }
    bool writable() const { return writable_; }

    void swap(PinnedMemory& other) noexcept {
        std::swap(pinned_, other.pinned_);
        std::swap(writable_, other.writable_);
    }

private:
    nohca_pinned* pinned_ = nullptr;
    bool writable_ = false;
};

} // namespace nohca::driver
