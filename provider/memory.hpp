// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory without the C++ run time: objects, arrays, mappings and rings.
#pragma once

#include <cstdlib>
#include <memory>

#include "domain.hpp"

namespace nohca::provider {

/// An array that starts as zeroes. A large one takes no memory until it is touched.
template <class T>
class Array {
public:
    static Result<Array> create(size_t count) {
        Array array;
        array.items_.reset(static_cast<T*>(std::calloc(std::max<size_t>(count, 1), sizeof(T))));
        array.count_ = count;
        if (!array.items_)
            return fail(Errno::no_memory);
        return array;
    }

    std::span<T> span() const { return {items_.get(), count_}; }

private:
    struct Free {
        void operator()(T* items) const { std::free(items); }
    };

    std::unique_ptr<T, Free> items_;
    size_t count_ = 0;
};

/// Whole pages, given back to where they came from.
class Pages {
public:
    /// A page that the driver offers.
    static Result<Pages> map(const ibv_context& context, u64 offset, int protection);

    /// Zeroed memory for the driver to pin: from `domain`'s allocator if it has one, or else pages
    /// that no child inherits, so that a fork cannot part the process from them.
    static Result<Pages> for_ring(u64 bytes, Pd* domain, nohcadv_resource_type type,
                                  bool huge = false);

    void* data() const { return memory_.get(); }
    u64 address() const { return reinterpret_cast<uintptr_t>(data()); }

private:
    struct Release {
        size_t bytes;
        Pd* allocator;
        nohcadv_resource_type type;

        void operator()(void* memory) const;
    };

    static Result<Pages> from_mmap(size_t bytes, int protection, int flags, int fd, u64 offset);

    std::unique_ptr<void, Release> memory_{nullptr, Release{}};
};

} // namespace nohca::provider
