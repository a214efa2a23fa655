// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The host's locks and signals, as C++ objects.
#pragma once

#include <nohca/base/types.hpp>

#include "services.h"

namespace nohca::driver {

class SpinLock : Pinned {
public:
    explicit SpinLock(nohca_lock_role role) { nohca_spin_init(&lock_, role); }

    void lock(bool nested = false) { interrupts_ = nohca_spin_lock(&lock_, nested); }
    void unlock() { nohca_spin_unlock(&lock_, interrupts_); }

private:
    nohca_spinlock lock_;
    unsigned long interrupts_ = 0; ///< the holder's
};

class Mutex : Pinned {
public:
    explicit Mutex(nohca_lock_role role) { nohca_mutex_init(&mutex_, role); }

    void lock() { nohca_mutex_lock(&mutex_); }
    void unlock() { nohca_mutex_unlock(&mutex_); }

private:
    nohca_mutex mutex_;
};

template <class Lock>
class [[nodiscard]] Guard : Pinned {
public:
    explicit Guard(Lock& lock) : lock_(lock) { lock_.lock(); }
    ~Guard() { lock_.unlock(); }

private:
    Lock& lock_;
};

/// A counting semaphore.
class Signal : Pinned {
public:
    Signal() { nohca_signal_init(&signal_); }

    void raise() { nohca_signal_raise(&signal_); }
    bool wait(u32 timeout_ms) { return nohca_signal_wait(&signal_, timeout_ms); }

private:
    nohca_signal signal_;
};

} // namespace nohca::driver
