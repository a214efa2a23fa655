// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Users, groups and modes.
#include "ownership.hpp"

#include <charconv>
#include <stdexcept>

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "descriptor.hpp"

namespace nohca::os {
namespace {

/// To chown, this means no change.
constexpr id_t unchanged = -1;

id_t number_in(const std::string& name, const std::string& kind) {
    id_t id = unchanged;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data(), end, id).ptr != end || id == unchanged)
        throw std::invalid_argument("there is no " + kind + " '" + name + "'");
    return id;
}

} // namespace

uid_t find_user(const std::string& name) {
    const passwd* entry = getpwnam(name.c_str());
    return entry ? entry->pw_uid : number_in(name, "user");
}

gid_t find_group(const std::string& name) {
    const group* entry = getgrnam(name.c_str());
    return entry ? entry->gr_gid : number_in(name, "group");
}

void set_ownership(const std::string& path, const Ownership& ownership) {
    // The group first, so that the mode never lets the wrong one in. The owner last, since only
    // the owner can set the mode.
    if (ownership.group)
        check(lchown(path.c_str(), unchanged, *ownership.group),
              "cannot set the group of " + path + " (that takes CAP_CHOWN, or a member of it)");
    check(fchmodat(AT_FDCWD, path.c_str(), ownership.mode, AT_SYMLINK_NOFOLLOW),
          "cannot set the mode of " + path);
    if (ownership.owner)
        check(lchown(path.c_str(), *ownership.owner, unchanged),
              "cannot set the owner of " + path + " (that takes CAP_CHOWN)");
}

} // namespace nohca::os
