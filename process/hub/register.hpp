// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the hub knows of the fabric as a whole: the Directory, and the files that show it to
// programs.
#pragma once

#include "file_tree.hpp"
#include "process/common/mapping.hpp"

namespace nohca::process {

/// Its members throw std::system_error.
class Register : Pinned {
public:
    /// The first greeting decides the devices, the MTU, and the order of the GIDs.
    Register(const std::string& fabric, const Greeting& first);

    Directory& directory() const { return *directory_; }
    /// Nobody can map it for writing.
    const os::Descriptor& file() const { return file_; }
    const Topology& topology() const { return topology_; }
    const FileTree& files() const { return files_; }

    /// Gives the first device those that are new, as long as there is room.
    void add_addresses(const Greeting& greeting);

private:
    void add(u32 device, const LocalAddress& address);

    Topology topology_;
    FileTree files_;
    os::Descriptor file_ = Mapping<Directory>::make_file("nohca fabric");
    Mapping<Directory> directory_{file_};
};

} // namespace nohca::process
