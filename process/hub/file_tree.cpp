// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Writing the files that ib_core and the PCI core would have.
#include "file_tree.hpp"

#include <fstream>

#include <fmt/format.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

#include <nohca/hw/standard_counters.hpp>

#include "adapter/os/file.hpp"
#include "adapter/values.hpp"
#include "firmware/base/limits.hpp"
#include "include/uapi/rdma/nohca-abi.h"

namespace nohca::process {
namespace {

namespace fs = std::filesystem;
using Files = std::initializer_list<std::pair<std::string, std::string>>;

const std::string verbs_folder = "sys/class/infiniband_verbs/";
/// The number of /dev/null, which stands in for all device files.
constexpr const char* device_number = "1:3";

/// As sysfs writes GIDs and GUIDs.
std::string in_fours(ConstBytes bytes) {
    std::string text;
    for (size_t index = 0; index < bytes.size(); index += 2)
        text +=
            fmt::format("{}{:04x}", index == 0 ? "" : ":", load_from<be16>(&bytes[index]).get());
    return text;
}

auto standard_files(const hw::StandardCounters& counters) {
    return std::to_array<std::pair<const char*, u64>>({
        {"port_xmit_data", counters.xmit_data},
        {"port_rcv_data", counters.rcv_data},
        {"port_xmit_packets", counters.xmit_packets},
        {"port_rcv_packets", counters.rcv_packets},
        {"port_xmit_wait", counters.xmit_wait},
        {"port_xmit_discards", counters.xmit_discards},
        {"port_rcv_errors", counters.rcv_errors},
        {"port_rcv_constraint_errors", counters.rcv_constraint_errors},
        {"link_downed", counters.link_downed},
        // What cannot happen to a link of software.
        {"symbol_error", 0},
        {"link_error_recovery", 0},
        {"port_rcv_remote_physical_errors", 0},
        {"port_rcv_switch_relay_errors", 0},
        {"port_xmit_constraint_errors", 0},
        {"local_link_integrity_errors", 0},
        {"excessive_buffer_overrun_errors", 0},
        {"VL15_dropped", 0},
    });
}

} // namespace

FileTree::FileTree(const std::string& root, const Topology& topology)
    : root_(root), topology_(topology) {
    // A hub that was killed has left one.
    fs::remove_all(root_);
    write(verbs_folder + "abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
    write("sys/class/misc/rdma_cm/abi_version", std::to_string(RDMA_USER_CM_ABI_VERSION));
    write("sys/class/misc/rdma_cm/dev", device_number);
    fs::create_directories(root_ / "dev/infiniband");
    fs::create_symlink("/dev/null", root_ / "dev/infiniband/rdma_cm");
}

FileTree::~FileTree() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
}

std::string FileTree::folder_of(u32 device) const {
    return fmt::format("sys/class/infiniband/{}/", topology_.specs[device].name());
}

/// A reader sees the old line or the new one.
void FileTree::write(const std::string& name, const std::string& line) const {
    const fs::path path = root_ / name;
    const fs::path draft = root_ / "draft";
    fs::create_directories(path.parent_path());
    if (!(std::ofstream(draft) << line << '\n' << std::flush))
        os::throw_errno("cannot write " + path.string());
    fs::rename(draft, path);
}

/// Relative, since containers may have the fabric in different places.
void FileTree::link(const fs::path& name, const fs::path& target) const {
    fs::create_directories((root_ / name).parent_path());
    fs::create_symlink(target.lexically_relative(name.parent_path()), root_ / name);
}

void FileTree::add_device(u32 device, const hw::Mac& mac, const std::string& interface) const {
    const DeviceSpec& spec = topology_.specs[device];
    const std::string folder = folder_of(device);
    const std::string port = port_of(device);
    const std::string node = fmt::format("uverbs{}", device);
    const std::string guid = in_fours(bytes_of(node_guid(mac)));
    const u64 version = firmware::limits::firmware_version;
    for (const auto& [name, line] : Files{
             {folder + "node_type", "1: CA"},
             {folder + "node_guid", guid},
             {folder + "sys_image_guid", guid},
             {folder + "node_desc", "nohca"},
             {folder + "hca_type", "nohca"},
             {folder + "board_id", "nohca-process"},
             {folder + "fw_ver",
              fmt::format("{}.{}.{}", version >> 32, version >> 16 & 0xffff, version & 0xffff)},
             {port + "link_layer", "Ethernet"},
             {port + "lid", "0x0"},
             {port + "lid_mask_count", "0"},
             {port + "sm_lid", "0x0"},
             {port + "sm_sl", "0"},
             {port + "cap_mask", "0x04010000"},
             {port + "pkeys/0", "0xffff"},
             {port + "gids/0", in_fours(bytes_of(hw::Gid{}))},
             {verbs_folder + node + "/abi_version", std::to_string(NOHCA_ABI_VERSION)},
             {verbs_folder + node + "/dev", device_number},
             {verbs_folder + node + "/ibdev", std::string(spec.name())},
         })
        write(name, line);
    show_link(device, true, spec.rate);
    add_parent(device, interface);
    fs::create_symlink("/dev/null", root_ / "dev/infiniband" / node);

    // Links are quicker to make than files.
    const fs::path path = root_ / port;
    for (u32 index = 1; index < max_addresses; ++index)
        fs::create_hard_link(path / "gids/0", path / "gids" / std::to_string(index));
    fs::create_directory(path / "hw_counters");
    for (const char* name : hw::counter_names)
        fs::create_hard_link(path / "sm_sl", path / "hw_counters" / name);
    fs::create_directory(path / "counters");
    for (const auto& [name, value] : standard_files({}))
        fs::create_hard_link(path / "sm_sl", path / "counters" / name);
}

/// The device on its bus, behind a host bridge and a root port of its own.
void FileTree::add_parent(u32 device, const std::string& interface) const {
    const DeviceSpec& spec = topology_.specs[device];
    const std::string parent =
        spec.pci_bus == 0
            ? fmt::format("sys/devices/platform/nohca.{}", device)
            : fmt::format("sys/devices/pci0000:{0:02x}/0000:{0:02x}:00.0/0000:{1:02x}:00.0",
                          spec.pci_bus - 1, spec.pci_bus);
    write(parent + "/modalias", "platform:nohca");
    write(parent + "/numa_node", std::to_string(spec.numa_node));
    if (spec.pci_bus != 0) {
        write(parent + "/vendor", fmt::format("{:#06x}", hw::pci_vendor));
        write(parent + "/device", fmt::format("{:#06x}", hw::pci_device));
    }
    // The machine itself may have fewer nodes.
    const std::string cpus = fmt::format("/sys/devices/system/node/node{}/cpu", spec.numa_node);
    if (const std::string list = os::first_line(cpus + "list"); !list.empty()) {
        write(parent + "/local_cpulist", list);
        write(parent + "/local_cpus", os::first_line(cpus + "map"));
    }

    const std::string name(spec.name());
    const std::string node = fmt::format("uverbs{}", device);
    link(folder_of(device) + "device", parent);
    link(verbs_folder + node + "/device", parent);
    link(parent + "/infiniband_verbs/" + node, verbs_folder + node);
    link(parent + "/infiniband/" + name, "sys/class/infiniband/" + name);
    fs::create_directory(root_ / parent / "net");
    fs::create_symlink("/sys/class/net/" + interface, root_ / parent / "net" / interface);
}

void FileTree::show_gid(u32 device, u32 index, const LocalAddress& address) const {
    const std::string port = port_of(device);
    write(fmt::format("{}gid_attrs/types/{}", port, index), "RoCE v2");
    write(fmt::format("{}gid_attrs/ndevs/{}", port, index), address.interface.data());
    write(fmt::format("{}gids/{}", port, index), in_fours(bytes_of(address.gid)));
}

void FileTree::show_link(u32 device, bool up, const hw::LinkRate& rate) const {
    const std::string port = port_of(device);
    write(port + "state", up ? "4: ACTIVE" : "1: DOWN");
    write(port + "phys_state", up ? "5: LinkUp" : "3: Disabled");
    write(port + "rate", values::link_rate_text(rate));
}

void FileTree::show_counter(u32 device, std::string_view name,
                            std::span<const u64, hw::counter_count> values) const {
    for (u32 index = 0; index < hw::counter_count; ++index) {
        if (name == hw::counter_names[index])
            write(port_of(device) + "hw_counters/" + hw::counter_names[index],
                  std::to_string(values[index]));
    }
    for (const auto& [file, value] : standard_files(hw::StandardCounters::of(values))) {
        if (name == file)
            write(port_of(device) + "counters/" + file, std::to_string(value));
    }
}

} // namespace nohca::process
