// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The made-up sysfs and /dev/infiniband, in which programs find the fabric's devices.
#pragma once

#include <filesystem>

#include <nohca/hw/counters.hpp>

#include "process/common/addresses.hpp"

namespace nohca::process {

/// Its members throw std::system_error.
class FileTree : Pinned {
public:
    FileTree(const std::string& root, const Topology& topology);
    ~FileTree();

    void add_device(u32 device, const hw::Mac& mac, const std::string& interface) const;
    void show_gid(u32 device, u32 index, const LocalAddress& address) const;
    void show_link(u32 device, bool up, const hw::LinkRate& rate) const;
    /// Any name that is no counter's is left alone.
    void show_counter(u32 device, std::string_view name,
                      std::span<const u64, hw::counter_count> values) const;

private:
    std::string folder_of(u32 device) const;
    std::string port_of(u32 device) const { return folder_of(device) + "ports/1/"; }
    void add_parent(u32 device, const std::string& interface) const;
    void write(const std::string& name, const std::string& line) const;
    void link(const std::filesystem::path& name, const std::filesystem::path& target) const;

    std::filesystem::path root_;
    const Topology& topology_;
};

} // namespace nohca::process
