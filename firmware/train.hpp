// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Room for a train: small writes that travel as one burst, and so share its checks.
#pragma once

#include "burst.hpp"

namespace nohca::firmware {

struct Train {
    static constexpr u32 capacity = fair_burst_bytes / hw::bytes_in(hw::Mtu::bytes_4096);

    std::array<Bytes, capacity> payloads;
    std::array<u64, capacity> addresses;
};

} // namespace nohca::firmware
