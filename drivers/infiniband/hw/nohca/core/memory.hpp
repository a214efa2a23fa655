// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Owners of memory. Every allocation can fail, and says so in its result.
#pragma once

#include <nohca/base/array.hpp>

#include "services.h"

namespace nohca::driver {

/// For the int result of a service.
inline Result<> checked(int error) {
    if (error != 0)
        return fail(Errno{-error});
    return {};
}

struct Heap {
    static constexpr Errno exhausted = Errno::no_memory;
    static constexpr size_t alignment = 16;

    static void* allocate(size_t bytes) { return nohca_alloc(bytes); }
    static void release(void* memory, size_t /*bytes*/) { nohca_free(memory); }
};

template <class T>
using Array = HeapArray<T, Heap>;

template <class T, class... Arguments>
Result<T*> make(Arguments&&... arguments) {
    static_assert(alignof(T) <= Heap::alignment);
    void* memory = nohca_alloc(sizeof(T));
    if (!memory)
        return fail(Errno::no_memory);
    return new (memory) T(std::forward<Arguments>(arguments)...);
}

template <class T>
void unmake(T* object) {
    if (object)
        object->~T();
    nohca_free(object);
}

/// Zeroed memory that the adapter can reach.
class DmaMemory : Pinned {
public:
    DmaMemory() = default;
    ~DmaMemory() {
        if (dma_.cpu)
            nohca_dma_free(host_, &dma_);
    }

    /// Once only.
    Result<> allocate(nohca_host* host, size_t size) {
        nohca_dma dma{};
        if (!nohca_dma_alloc(host, size, &dma))
            return fail(Errno::no_memory);
        host_ = host;
        dma_ = dma;
        return {};
    }

    void swap(DmaMemory& other) noexcept {
        std::swap(host_, other.host_);
        std::swap(dma_, other.dma_);
    }

    template <class T = std::byte>
    T* as() const {
        return static_cast<T*>(dma_.cpu);
    }

    size_t size() const { return dma_.size; }
    u64 address() const { return dma_.address; }

    /// Null if the memory lies in a row at `address()`.
    const u64* scattered_pages() const { return dma_.pages; }

private:
    nohca_host* host_ = nullptr;
    nohca_dma dma_{};
};

} // namespace nohca::driver
