// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What `ip` and `nvme` would do for a guest, without starting them.
#pragma once

#include <string>

namespace checks {

/// Returns 0 or an errno.
int write_file(const std::string& path, const std::string& text);

/// Waits for eth0, gives it an IPv4 address, and waits until its RDMA device can use that.
void bring_up(const std::string& address);

/// Opens the guest's only NVMe disk. A controller that is trying to reconnect is left to do so.
int connect_disk(const std::string& target, const std::string& nqn);

} // namespace checks
