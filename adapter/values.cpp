// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Parsing and printing quantities.
#include "values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include <fmt/ranges.h>

#include <nohca/words/text.hpp>

namespace nohca::values {
namespace {

struct Unit {
    std::string_view name;
    u64 factor;
};

// From the largest down.
constexpr auto times =
    std::to_array<Unit>({{"s", 1'000'000'000}, {"ms", 1'000'000}, {"us", 1000}, {"ns", 1}});
constexpr auto multiples = std::to_array<Unit>(
    {{"T", 1'000'000'000'000}, {"G", 1'000'000'000}, {"M", 1'000'000}, {"k", 1000}, {"", 1}});
constexpr u64 minute = 60 * second;
constexpr u64 mib = 1 << 20;
constexpr auto sizes = std::to_array<Unit>(
    {{"t", mib << 20}, {"g", mib << 10}, {"m", mib}, {"k", mib >> 10}, {"", mib}});

[[noreturn]] void refuse(const std::string& what, const std::string& text,
                         const std::string& wanted) {
    throw std::invalid_argument(fmt::format("{}: '{}' is not {}", what, text, wanted));
}

/// A number and one of the units, which any of the endings may follow. 0 if it is not that.
u64 quantity(const std::string& text, std::span<const Unit> units,
             std::initializer_list<std::string_view> endings = {""}) {
    double number = 0;
    const char* end = text.data() + text.size();
    const char* rest = std::from_chars(text.data(), end, number).ptr;
    const std::string typed = folded({rest + (*rest == ' ' ? 1 : 0), end});
    for (const Unit& unit : units) {
        const double value = std::round(number * static_cast<double>(unit.factor));
        for (const std::string_view ending : endings) {
            if (typed == folded(std::string(unit.name)).append(ending) && value > 0 &&
                value < 0x1p63)
                return static_cast<u64>(value);
        }
    }
    return 0;
}

std::string in_largest_unit(u64 value, std::span<const Unit> units) {
    const Unit& unit =
        *std::ranges::find_if(units, [&](const Unit& each) { return value % each.factor == 0; });
    return fmt::format("{}{}", value / unit.factor, unit.name);
}

} // namespace

std::string folded(std::string text) {
    for (char& each : text)
        each = each == '_' ? '-' : static_cast<char>(std::tolower(static_cast<u8>(each)));
    return text;
}

u64 digest(const std::string& text) {
    u64 hash = 0xcbf29ce484222325; // FNV-1a
    for (const char each : text)
        hash = (hash ^ static_cast<u8>(each)) * 0x100000001b3;
    return hash;
}

u64 parse_number(const std::string& what, const std::string& text, u64 least, u64 most) {
    const bool hexadecimal = folded(text).starts_with("0x");
    const char* end = text.data() + text.size();
    u64 value = 0;
    const auto result =
        std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
    if (result.ec != std::errc{} || result.ptr != end || value < least || value > most)
        refuse(what, text,
               most == ~u64{0} ? fmt::format("a whole number of {} or more", least)
                               : fmt::format("a whole number from {} to {}", least, most));
    return value;
}

u64 parse_size(const std::string& what, const std::string& text, u64 least) {
    u64 bytes = quantity(text, std::array{Unit{"", 1}}, {"b"});
    // No guest has a million MiB.
    if (const u64 bare = quantity(text, std::array{Unit{"", 1}}); bytes == 0)
        bytes = bare >= mib ? bare : quantity(text, sizes, {"", "b", "ib"});
    if (bytes < least)
        refuse(what, text, fmt::format("a size of {}M or more, such as 2G", least / mib));
    return bytes / mib * mib;
}

u64 parse_time(const std::string& what, const std::string& text, u64 most, u64 bare_unit) {
    const std::array others{Unit{"", bare_unit}, Unit{"µs", 1000}, Unit{"m", minute},
                            Unit{"min", minute}, Unit{"h", 60 * minute}};
    const u64 time = std::max(quantity(text, times), quantity(text, others));
    if (time == 0 || time > most)
        refuse(what, text, "a time of up to " + time_text(most) + ", such as 250us, 10ms or 1.5s");
    return time;
}

u64 parse_rate(const std::string& what, const std::string& text, u64 least) {
    const u64 count = quantity(text, multiples, {"", "b", "b/s", "bps", "bit", "bit/s"});
    const bool in_bytes = text.ends_with('B') || text.ends_with("B/s") || text.ends_with("Bps");
    const u64 rate = in_bytes ? std::min(count, ~u64{0} / 8) * 8 : count;
    if (rate < least)
        refuse(what, text, "a rate of " + rate_text(least) + " or more, such as 100Mbit or 5MB/s");
    return rate;
}

u32 parse_odds(const std::string& what, const std::string& text) {
    if (text == "1")
        refuse(what, text, "clear: write 1% or 100%");
    const u64 odds =
        quantity(text, std::array{Unit{"%", hw::certain / 100}, Unit{"", hw::certain}});
    if (odds == 0 || odds > hw::certain)
        refuse(what, text, "a share from 0.0001% to 100%, such as 5% or 0.05");
    return odds;
}

hw::Gid parse_address(const std::string& what, const std::string& text) {
    hw::Gid gid{};
    if (inet_pton(AF_INET6, (text.contains(':') ? text : "::ffff:" + text).c_str(), &gid) != 1 ||
        (!text.contains(':') && !text.contains('.')))
        refuse(what, text, "an IPv4 or IPv6 address");
    return gid;
}

hw::Mac parse_mac(const std::string& what, const std::string& text) {
    hw::Mac mac{};
    bool good = text.size() == 3 * mac.size() - 1 && (text[2] == ':' || text[2] == '-');
    for (size_t i = 0; good && i < mac.size(); ++i) {
        const char* digits = &text[3 * i];
        good = std::from_chars(digits, digits + 2, mac[i], 16).ptr == digits + 2 &&
               (i == 0 || digits[-1] == text[2]);
    }
    if (!good)
        refuse(what, text, "a MAC address: write it as 02:00:00:00:00:01 or 02-00-00-00-00-01");
    if (hw::is_multicast(mac) || mac == hw::Mac{})
        refuse(what, text, "an adapter's address, which is neither multicast nor all zeroes");
    return mac;
}

std::string time_text(u64 nanoseconds) {
    return in_largest_unit(nanoseconds, times);
}

std::string rate_text(u64 bits_a_second) {
    return in_largest_unit(bits_a_second, multiples) + "bit";
}

std::string odds_text(u32 odds) {
    return fmt::format("{:g}%", odds * 100.0 / hw::certain);
}

std::string address_text(const hw::Gid& gid) {
    return words::Text().add_gid(gid).c_str();
}

std::string mac_text(const hw::Mac& mac) {
    return fmt::format("{:02x}", fmt::join(mac, ":"));
}

std::string link_rate_text(const hw::LinkRate& rate) {
    return fmt::format("{:g} Gb/sec ({}X {})", rate.mbps / 1000.0, rate.lanes,
                       rate.lane_speed()->name);
}

std::string rounded(double value) {
    for (const Unit& unit : multiples) {
        const double scaled = value / static_cast<double>(unit.factor);
        if (scaled >= 999.5)
            return fmt::format("{:.0f}{}", scaled, unit.name);
        if (scaled >= 0.9995)
            return fmt::format("{:.3g}{}", scaled, unit.name);
    }
    return fmt::format("{:.1g}", value);
}

} // namespace nohca::values
