// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Owners of memory. Every allocation can fail, and says so in its result.
#pragma once

#include <new>

#include <nohca/base/result.hpp>
#include <nohca/base/types.hpp>

#include "services.h"

namespace nohca::driver {

template <class T, class... Arguments>
Result<T*> make(Arguments&&... arguments) {
    static_assert(alignof(T) <= 16);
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

/// Elements whose number is known only at run time.
template <class T>
class Array : Pinned {
public:
    Array() = default;
    ~Array() {
        for (T& item : items_)
            item.~T();
        nohca_free(items_.data());
    }

    /// Once only.
    Result<> allocate(size_t count) {
        static_assert(alignof(T) <= 16);
        if (count == 0)
            return {};
        auto* memory = static_cast<T*>(nohca_alloc(count * sizeof(T)));
        if (!memory)
            return fail(Errno::no_memory);
        items_ = {memory, count};
        for (T& item : items_)
            new (&item) T();
        return {};
    }

    void swap(Array& other) noexcept { std::swap(items_, other.items_); }

    std::span<T> items() const { return items_; }
    T& operator[](size_t index) const { return items_[index]; }

private:
    std::span<T> items_;
};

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
