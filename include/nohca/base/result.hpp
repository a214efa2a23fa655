// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Errors as values: Linux's errno numbers, and one word that passes an error to the caller.
#pragma once

#include <expected>
#include <utility>

namespace nohca {

/// Freestanding code has no <errno.h>. The C glue checks these numbers against the real ones.
enum class Errno : int {
    not_permitted = 1, // EPERM
    not_found = 2,     // ENOENT
    io = 5,            // EIO
    again = 11,        // EAGAIN
    no_memory = 12,    // ENOMEM
    fault = 14,        // EFAULT
    busy = 16,         // EBUSY
    no_device = 19,    // ENODEV
    invalid = 22,      // EINVAL
    unsupported = 95,  // EOPNOTSUPP
    timed_out = 110,   // ETIMEDOUT
};

template <class T = void>
using Result = std::expected<T, Errno>;

template <class Error>
constexpr std::unexpected<Error> fail(Error error) {
    return std::unexpected<Error>(error);
}

template <class T, class Error>
constexpr T unwrap(std::expected<T, Error>&& result) {
    if constexpr (!std::is_void_v<T>)
        return *std::move(result);
}

} // namespace nohca

/// Yields the value of a std::expected, or returns its error from the enclosing function.
#define NOHCA_TRY(...)                                                                             \
    ({                                                                                             \
        auto tried_ = (__VA_ARGS__);                                                               \
        if (!tried_) [[unlikely]]                                                                  \
            return ::nohca::fail(tried_.error());                                                  \
        ::nohca::unwrap(std::move(tried_));                                                        \
    })
