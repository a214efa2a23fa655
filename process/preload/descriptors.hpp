// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Which of the process's descriptors are this library's.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca::process {

/// As many as Linux allows by default. The pages of a table that are never touched cost nothing.
inline constexpr size_t max_descriptors = 1 << 20;

enum class Role : u8 {
    other,
    hidden, ///< the program does not know of it, so its closing of all descriptors passes over it
    uverbs, ///< the program's, for /dev/infiniband/uverbsN
    ucma,
    netlink, ///< the program's, for /dev/infiniband/rdma_cm
};

/// A descriptor that the library closes loses its role.
void set_role(int descriptor, Role role);
/// Async-signal-safe.
Role role_of(int descriptor);
/// No descriptor from this one on has ever had a role.
int role_limit();

/// Gives a new descriptor of the library's a number that the program is unlikely to want, if there
/// is one. It passes -1 on.
int moved_aside(int descriptor);

inline void hide(int descriptor) {
    set_role(descriptor, Role::hidden);
}

/// Tells one open file from another, whatever its descriptors. 0 for a bad descriptor.
u64 identity_of(int descriptor);

} // namespace nohca::process
