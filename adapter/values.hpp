// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Numbers and quantities as people type and read them.
#pragma once

#include <string>

#include <nohca/hw/link_rate.hpp>

namespace nohca::values {

inline constexpr u64 second = 1'000'000'000;

/// Lower case, with dashes for underscores.
std::string folded(std::string text);

/// A hash that is the same in every release, unlike std::hash.
u64 digest(const std::string& text);

// These throw std::invalid_argument, with `what` the text was given for at the start.

/// Decimal, or hexadecimal after 0x.
u64 parse_number(const std::string& what, const std::string& text, u64 least, u64 most = ~u64{0});
/// Bytes, in whole MiB. A bare number counts MiB, as it does for QEMU, and bytes from 2^20 on.
u64 parse_size(const std::string& what, const std::string& text, u64 least);
/// Nanoseconds. A bare number counts `bare_unit` of them, if that is not 0.
u64 parse_time(const std::string& what, const std::string& text, u64 most, u64 bare_unit = 0);
/// Bits a second.
u64 parse_rate(const std::string& what, const std::string& text, u64 least);
/// In hw::certain.
u32 parse_odds(const std::string& what, const std::string& text);
hw::Gid parse_address(const std::string& what, const std::string& text);
/// One that an adapter can have.
hw::Mac parse_mac(const std::string& what, const std::string& text);

// These are exact, and can be parsed again.
std::string time_text(u64 nanoseconds);
std::string rate_text(u64 bits_a_second);
std::string odds_text(u32 odds);
std::string address_text(const hw::Gid& gid);
std::string mac_text(const hw::Mac& mac);

/// As sysfs has it.
std::string link_rate_text(const hw::LinkRate& rate);

/// Three digits, and k, M, G or the like.
std::string rounded(double value);

} // namespace nohca::values
