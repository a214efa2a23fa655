// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the library has to see to while one of the program's threads is inside it.
#pragma once

#include <cerrno>

#include <pthread.h>

#include <nohca/user/sanitizers.hpp>

namespace nohca::process {

/// A system call is neither cancelled half-way nor changes errno without failing.
class InsideLibrary : sanitizers::HiddenFromTsan {
public:
    InsideLibrary() {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
        ++depth_;
    }

    static bool is_this_thread() { return depth_ != 0; }

    /// An asynchronous cancellation that is pending unwinds from here.
    ~InsideLibrary() noexcept(false) {
        --depth_;
        pthread_setcancelstate(cancel_state_, nullptr);
        errno = errno_;
    }

private:
    [[gnu::tls_model("initial-exec")]] static inline thread_local constinit unsigned depth_ = 0;
    int cancel_state_ = 0;
    int errno_ = errno;
};

} // namespace nohca::process
