// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca qemu-args`: what a guest needs, for a shell or for a libvirt domain.
#include <fmt/format.h>

#include "adapter/options.hpp"
#include "adapter/values.hpp"
#include "commands.hpp"
#include "json.hpp"

namespace nohca::tool {
namespace {

constexpr u64 mib = 1 << 20;

using Escapes = std::initializer_list<std::pair<char, const char*>>;

std::string quoted(const std::string& text, Escapes escapes) {
    std::string result = "'";
    for (const char each : text) {
        const auto* escape = std::ranges::find(escapes, each, &Escapes::value_type::first);
        result += escape != escapes.end() ? escape->second : std::string(1, each);
    }
    return result + "'";
}

void print_for_shell(const std::vector<std::string>& devices, u64 memory) {
    fmt::print("-m {0}M -object memory-backend-memfd,id=nohca-ram,share=on,size={0}M "
               "-machine memory-backend=nohca-ram",
               memory / mib);
    for (const std::string& device : devices)
        fmt::print(" -device {}", quoted(device, {{'\'', "'\\''"}}));
    fmt::print("\n");
}

void print_for_libvirt(const std::vector<std::string>& devices) {
    fmt::print("<!-- Inside <domain>. QEMU must run as the user who owns the socket. -->\n"
               "<memoryBacking>\n"
               "  <source type='memfd'/>\n"
               "  <access mode='shared'/>\n"
               "</memoryBacking>\n"
               "<qemu:commandline xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>\n");
    for (const std::string& device : devices)
        fmt::print("  <qemu:arg value='-device'/>\n  <qemu:arg value={}/>\n",
                   quoted(device, {{'\'', "&apos;"}, {'&', "&amp;"}, {'<', "&lt;"}}));
    fmt::print("</qemu:commandline>\n");
}

} // namespace

void qemu_args(const std::vector<std::string>& sockets, const Typed& memory, bool libvirt) {
    std::vector<std::string> devices;
    devices.reserve(sockets.size());
    for (const std::string& socket : sockets)
        devices.push_back(device_json(fmt::format("nohca{}", devices.size()),
                                      os::Address::of_path(adapter::absolute(socket)).text()));
    if (libvirt)
        print_for_libvirt(devices);
    else
        print_for_shell(devices, values::parse_size("--memory", memory.value_or("2G"), mib));
}

} // namespace nohca::tool
