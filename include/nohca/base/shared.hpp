// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Words that host and adapter share through memory, and the barriers between the two.
#pragma once

#include <nohca/base/endian.hpp>

namespace nohca {

/// A little-endian word that one side writes while the other may be reading it.
template <class T>
class alignas(sizeof(T)) Shared {
public:
    /// What the writer stored before this value is visible afterwards.
    T load() const { return std::bit_cast<Le<T>>(__atomic_load_n(&stored_, __ATOMIC_ACQUIRE)); }

    /// Publishes `value` after all earlier loads and stores.
    void store(T value) {
        __atomic_store_n(&stored_, std::bit_cast<Stored>(Le<T>(value)), __ATOMIC_RELEASE);
    }

private:
    using Stored = typename Le<T>::Stored;
    Stored stored_;
};

/// Orders earlier stores before later loads, as the other side sees them.
///
/// On x86 this has to be MFENCE. A sequentially consistent fence compiles to a locked instruction,
/// which an emulator with one vCPU runs as a plain one, so that wake-ups get lost.
inline void store_load_fence() {
#if defined(__x86_64__) || defined(__i386__)
    asm volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
    asm volatile("dmb osh" ::: "memory");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

} // namespace nohca
