// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Who may connect to a socket.
#pragma once

#include <optional>
#include <string>

#include <sys/types.h>

namespace nohca::os {

struct Ownership {
    std::optional<uid_t> owner;
    std::optional<gid_t> group;
    mode_t mode;
};

// By name or number. These throw std::invalid_argument.
uid_t find_user(const std::string& name);
gid_t find_group(const std::string& name);

/// Follows no symbolic link.
void set_ownership(const std::string& path, const Ownership& ownership);

} // namespace nohca::os
