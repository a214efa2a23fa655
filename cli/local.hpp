// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// This machine's nohca devices, through libibverbs and the provider.
#pragma once

#include "adapters.hpp"

namespace nohca::cli {

/// Its handle, or null: the rest of this program also runs on machines without it.
void* libibverbs();

/// The file that libibverbs has loaded. It loads none while the machine has no RDMA device.
std::optional<std::string> loaded_provider();

std::vector<Adapter> local_devices();

} // namespace nohca::cli
