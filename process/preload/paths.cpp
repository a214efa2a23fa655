// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The replaced calls that take a path. Those of RDMA devices lead into the fabric's tree of files.
#include <array>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string_view>

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "next.hpp"
#include "process/common/fabric.hpp"
#include "process/verbs/entry.hpp"

namespace nohca::process {
namespace {

constinit std::array<char, 108> fabric{};

/// A program may clear its environment.
[[gnu::constructor]] void remember_fabric() {
    if (const char* directory = std::getenv(fabric_variable); directory && fabric[0] == '\0')
        std::string_view(directory).copy(fabric.data(), fabric.size() - 1);
}

bool is_of_rdma(const char* path) {
    if (!path || path[0] != '/' || (path[1] != 's' && path[1] != 'd'))
        return false;
    const std::string_view text = path;
    return (text.starts_with("/sys/class/infiniband") ||
            text.starts_with("/sys/class/misc/rdma_cm") || text.starts_with("/dev/infiniband")) &&
           fabric_directory();
}

/// A path as libc is to get it.
class Mapped {
public:
    explicit Mapped(const char* path) : path_(path) {
        if (is_of_rdma(path)) [[unlikely]]
            redirect();
    }

    const char* get() const { return path_; }

private:
    [[gnu::cold]] void redirect() {
        const int saved = errno;
        keep_fabric();
        std::snprintf(text_.data(), text_.size(), "%s%s", fabric.data(), file_tree);
        if (access(text_.data(), F_OK) < 0)
            revive_hub();
        if (std::strstr(path_, "counters/"))
            refresh_counter(std::strrchr(path_, '/') + 1);
        std::snprintf(text_.data(), text_.size(), "%s%s%s", fabric.data(), file_tree, path_);
        path_ = text_.data();
        errno = saved;
    }

    const char* path_;
    std::array<char, 512> text_;
};

template <class Open>
int open_path(const char* path, int flags, const Open& open) {
    if (is_of_rdma(path) && (flags & O_PATH) == 0) [[unlikely]] {
        constexpr std::string_view uverbs = "/dev/infiniband/uverbs";
        if (std::string_view(path).starts_with(uverbs) && access(path, F_OK) == 0)
            return as_system_call(open_uverbs(std::strtoul(path + uverbs.size(), nullptr, 10)));
        if (std::strcmp(path, "/dev/infiniband/rdma_cm") == 0)
            return as_system_call(open_ucma());
    }
    return open(Mapped(path).get());
}

} // namespace

const char* fabric_directory() {
    // Another library's constructor may come before this one's.
    remember_fabric();
    return fabric[0] == '\0' ? nullptr : fabric.data();
}

} // namespace nohca::process

using namespace nohca::process;

#define NOHCA_UNPACK(...) __VA_ARGS__

/// `parameters` has `const char* path`, and `arguments` has `mapped` in its place.
#define NOHCA_MAP(Result, name, parameters, arguments)                                             \
    NOHCA_REPLACE(Result, name, NOHCA_UNPACK parameters) {                                         \
        const Mapped redirected(path);                                                             \
        const char* mapped = redirected.get();                                                     \
        return NOHCA_NEXT(name, Result parameters)(NOHCA_UNPACK arguments);                        \
    }

/// The same for one that may open a device. Its last named parameter is `flags`.
#define NOHCA_OPEN(name, parameters, arguments)                                                    \
    NOHCA_REPLACE(int, name, NOHCA_UNPACK parameters, ...) {                                       \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;          \
        const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;                                   \
        va_end(rest);                                                                              \
        return open_path(path, flags, [&](const char* mapped) {                                    \
            return NOHCA_NEXT(name, int(NOHCA_UNPACK parameters, ...))(NOHCA_UNPACK arguments,     \
                                                                       mode);                      \
        });                                                                                        \
    }

// NOLINTBEGIN(*-reserved-identifier, *-macro-parentheses)
// clang-format off
NOHCA_OPEN(open, (const char* path, int flags), (mapped, flags))
NOHCA_OPEN(open64, (const char* path, int flags), (mapped, flags))
NOHCA_OPEN(__open_2, (const char* path, int flags), (mapped, flags))
NOHCA_OPEN(__open64_2, (const char* path, int flags), (mapped, flags))
NOHCA_OPEN(openat, (int at, const char* path, int flags), (at, mapped, flags))
NOHCA_OPEN(openat64, (int at, const char* path, int flags), (at, mapped, flags))
NOHCA_OPEN(__openat_2, (int at, const char* path, int flags), (at, mapped, flags))
NOHCA_OPEN(__openat64_2, (int at, const char* path, int flags), (at, mapped, flags))

NOHCA_MAP(FILE*, fopen, (const char* path, const char* mode), (mapped, mode))
NOHCA_MAP(FILE*, fopen64, (const char* path, const char* mode), (mapped, mode))
NOHCA_MAP(DIR*, opendir, (const char* path), (mapped))
NOHCA_MAP(int, scandir, (const char* path, void* list, void* filter, void* order), (mapped, list, filter, order))
NOHCA_MAP(int, scandir64, (const char* path, void* list, void* filter, void* order), (mapped, list, filter, order))
NOHCA_MAP(int, glob, (const char* path, int flags, void* on_error, void* found), (mapped, flags, on_error, found))
NOHCA_MAP(int, glob64, (const char* path, int flags, void* on_error, void* found), (mapped, flags, on_error, found))
NOHCA_MAP(int, chdir, (const char* path), (mapped))

NOHCA_MAP(int, stat, (const char* path, void* status), (mapped, status))
NOHCA_MAP(int, stat64, (const char* path, void* status), (mapped, status))
NOHCA_MAP(int, lstat, (const char* path, void* status), (mapped, status))
NOHCA_MAP(int, lstat64, (const char* path, void* status), (mapped, status))
NOHCA_MAP(int, fstatat, (int at, const char* path, void* status, int flags), (at, mapped, status, flags))
NOHCA_MAP(int, fstatat64, (int at, const char* path, void* status, int flags), (at, mapped, status, flags))
NOHCA_MAP(int, statx, (int at, const char* path, int flags, unsigned mask, void* status), (at, mapped, flags, mask, status))
NOHCA_MAP(int, __xstat, (int version, const char* path, void* status), (version, mapped, status))
NOHCA_MAP(int, __xstat64, (int version, const char* path, void* status), (version, mapped, status))
NOHCA_MAP(int, __lxstat, (int version, const char* path, void* status), (version, mapped, status))
NOHCA_MAP(int, __lxstat64, (int version, const char* path, void* status), (version, mapped, status))
NOHCA_MAP(int, access, (const char* path, int mode), (mapped, mode))
NOHCA_MAP(int, eaccess, (const char* path, int mode), (mapped, mode))
NOHCA_MAP(int, euidaccess, (const char* path, int mode), (mapped, mode))
NOHCA_MAP(int, faccessat, (int at, const char* path, int mode, int flags), (at, mapped, mode, flags))
NOHCA_MAP(ssize_t, getxattr, (const char* path, const char* name, void* value, size_t size), (mapped, name, value, size))
NOHCA_MAP(ssize_t, lgetxattr, (const char* path, const char* name, void* value, size_t size), (mapped, name, value, size))
NOHCA_MAP(ssize_t, listxattr, (const char* path, char* names, size_t size), (mapped, names, size))
NOHCA_MAP(ssize_t, llistxattr, (const char* path, char* names, size_t size), (mapped, names, size))

NOHCA_MAP(ssize_t, readlink, (const char* path, char* text, size_t size), (mapped, text, size))
NOHCA_MAP(ssize_t, readlinkat, (int at, const char* path, char* text, size_t size), (at, mapped, text, size))
NOHCA_MAP(ssize_t, __readlink_chk, (const char* path, char* text, size_t size, size_t room), (mapped, text, size, room))
NOHCA_MAP(char*, __realpath_chk, (const char* path, char* resolved, size_t room), (mapped, resolved, room))
NOHCA_MAP(char*, canonicalize_file_name, (const char* path), (mapped))
// clang-format on
// NOLINTEND(*-reserved-identifier, *-macro-parentheses)

NOHCA_REPLACE(char*, realpath, const char* path, char* resolved) {
    // Before glibc 2.36, dlsym gives the oldest realpath, which refuses to allocate.
    if (!resolved)
        return replaced_canonicalize_file_name(path);
    return NOHCA_NEXT(realpath, char*(const char*, char*))(Mapped(path).get(), resolved);
}
