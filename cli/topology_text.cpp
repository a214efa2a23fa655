// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Parsing and checking a topology.
#include "topology_text.hpp"

#include <cstdio>
#include <map>
#include <sstream>

#include <fmt/ranges.h>

#include "adapter/values.hpp"

namespace nohca::cli {
namespace {

using process::DeviceSpec;

constexpr u64 mbit = 1'000'000;
/// The buses below are those of the machine's other devices.
constexpr u32 first_pci_bus = 0x20;
constexpr u64 last_numa_node = 63;

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... given) {
    throw std::invalid_argument(fmt::format(format, std::forward<Values>(given)...));
}

std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    std::istringstream rest(text);
    for (std::string part; std::getline(rest >> std::ws, part, separator);)
        parts.push_back(part.substr(0, part.find_last_not_of(' ') + 1));
    return parts;
}

void set_name(DeviceSpec& spec, const std::string& name) {
    const auto is_plain = [](u8 each) { return std::isalnum(each) || each == '_' || each == '-'; };
    if (name.empty() || name.size() >= spec.letters.size() || !std::isalpha(u8(name[0])) ||
        !std::ranges::all_of(name, is_plain))
        refuse("name: '{}' is not a letter and up to 30 more letters, digits, _ or -", name);
    name.copy(spec.letters.data(), name.size());
}

u32 parse_pci_bus(const std::string& text) {
    const std::string rest = text.starts_with("0000:") ? text.substr(5) : text;
    const bool fits = rest.size() == 7 && std::isxdigit(u8(rest[0])) &&
                      std::isxdigit(u8(rest[1])) && rest.ends_with(":00.0");
    const u32 bus = fits ? std::stoul(rest, nullptr, 16) : 0;
    if (bus < first_pci_bus)
        refuse("pci: '{}' is not an address from 20:00.0 to ff:00.0, such as 3b:00.0", text);
    return bus;
}

DeviceSpec parse_device(const std::string& text, size_t number) {
    constexpr std::array keys{"name", "numa", "pci", "speed", "width", "enforce"};
    std::map<std::string, Typed> given;
    for (const std::string& part : split(text, ',')) {
        const size_t sign = part.find('=');
        const std::string key = values::folded(part.substr(0, sign));
        if (std::ranges::count(keys, key) == 0 || (sign == std::string::npos) != (key == "enforce"))
            refuse("'{}' is none of name=NAME, numa=NODE, pci=ADDRESS, speed=RATE, width=LANES and "
                   "enforce",
                   part);
        if (!given.emplace(key, part.substr(sign + 1)).second)
            refuse("'{}' has {} twice", text, key);
    }
    DeviceSpec spec{.rate = parse_link_rate(given["speed"].value_or("200G"), given["width"],
                                            given["enforce"].has_value())};
    set_name(spec, given["name"].value_or(fmt::format("nohca{}", number)));
    if (const Typed& node = given["numa"])
        spec.numa_node = static_cast<int>(values::parse_number("numa", *node, 0, last_numa_node));
    if (const Typed& address = given["pci"])
        spec.pci_bus = parse_pci_bus(*address);
    return spec;
}

} // namespace

hw::LinkRate parse_link_rate(const std::string& speed, const Typed& width, bool enforced) {
    // People write 100G, 100Gb/s and 100GbE.
    const std::string bare = speed.substr(0, speed.size() - values::folded(speed).ends_with("be"));
    const u64 bits = values::parse_rate("speed", bare, 1000);
    // Cards have one lane up to 25G, and from there on as many as fit.
    std::vector<u8> widths{1, 2, 4, 8, 12};
    if (bits >= 40'000 * mbit)
        std::reverse(widths.begin(), widths.begin() + 3);
    if (width) {
        std::string lanes = values::folded(*width);
        std::erase(lanes, 'x');
        widths = {static_cast<u8>(values::parse_number("width", lanes, 1, 12))};
    }
    for (const u8 lanes : widths) {
        const hw::LinkRate rate{static_cast<u32>(bits / mbit), lanes, enforced};
        if (rate.is_valid() && rate.mbps * mbit == bits)
            return rate;
    }
    refuse(
        "verbs cannot state {}{}: a link has 1, 2, 4, 8 or 12 lanes, of 2.5G, 5G, 10G, 14G, 25G, "
        "50G or 100G each. The fault 'rate' takes any rate",
        speed, width ? " with width " + *width : "");
}

process::Topology parse_topology(const std::vector<std::string>& devices) {
    if (devices.size() > process::max_devices)
        refuse("there can be at most {} devices", process::max_devices);
    process::Topology topology{};
    for (const std::string& text : devices) {
        const DeviceSpec spec = parse_device(text, topology.count);
        for (const DeviceSpec& other : topology.devices()) {
            if (other.name() == spec.name())
                refuse("two devices are called {}", spec.name());
            if (spec.pci_bus != 0 && spec.pci_bus + 1 - other.pci_bus <= 2)
                refuse("pci: the buses {:02x} and {:02x} must be two apart, since each device's "
                       "root port is on the bus before its own",
                       other.pci_bus, spec.pci_bus);
        }
        topology.specs[topology.count++] = spec;
    }
    return topology;
}

std::string topology_text(const process::Topology& topology) {
    std::vector<std::string> texts;
    for (const DeviceSpec& spec : topology.devices())
        texts.push_back(
            fmt::format("name={},speed={}M,width={}{}{}{}", spec.name(), spec.rate.mbps.get(),
                        spec.rate.lanes, spec.rate.enforced != 0 ? ",enforce" : "",
                        spec.numa_node < 0 ? "" : fmt::format(",numa={}", spec.numa_node),
                        spec.pci_bus == 0 ? "" : fmt::format(",pci={:02x}:00.0", spec.pci_bus)));
    return fmt::format("{}", fmt::join(texts, ";"));
}

process::Topology parse_topology_text(const std::string& text) {
    return parse_topology(split(text, ';'));
}

} // namespace nohca::cli
