// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Ethernet frames to test with.
#pragma once

#include <vector>

#include <nohca/hw/names.hpp>

namespace nohca::test {

using Frame = std::vector<std::byte>;

inline constexpr hw::Mac broadcast{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
inline constexpr u16 experimental_ethertype = 0x88b5;

constexpr hw::Mac mac(u32 number) {
    return {2, 0, u8(number >> 24), u8(number >> 16), u8(number >> 8), u8(number)};
}

/// No two serial numbers give the same bytes.
inline Frame frame(const hw::Mac& to, const hw::Mac& from, u32 serial = 0, size_t length = 64) {
    Frame bytes(length);
    for (size_t i = 0; i < length; ++i)
        bytes[i] = std::byte(i * 7 + serial);
    store_to(&bytes[0], to);
    store_to(&bytes[6], from);
    store_to(&bytes[12], be16(experimental_ethertype));
    store_to(&bytes[14], serial);
    return bytes;
}

inline hw::Mac source_of(const Frame& bytes) {
    return load_from<hw::Mac>(&bytes[6]);
}

} // namespace nohca::test
