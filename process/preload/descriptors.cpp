// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The replaced calls that take a descriptor, and the table of roles.
#include "descriptors.hpp"

#include <atomic>
#include <cstdarg>
#include <cstring>

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "event_readers.hpp"
#include "next.hpp"
#include "process/verbs/entry.hpp"
#include "provider_check.hpp"

namespace nohca::process {
namespace {

/// Above what shells and daemons name in dup2, and below the usual limit.
constexpr int first_aside = 512;

constinit std::array<std::atomic<Role>, max_descriptors> roles{};
constinit std::atomic<int> limit = 0;
constinit std::atomic<bool> has_opened_ucma = false;
constinit std::atomic<pid_t> owner = 0; ///< of the table

/// The child of a vfork has descriptors of its own, but its parent's table.
bool is_in_vfork_child() {
    return owner != 0 && getpid() != owner;
}

/// The role that a call which closes or replaces the descriptor has to heed.
Role own_role_of(int descriptor) {
    const Role role = role_of(descriptor);
    return role != Role::other && is_in_vfork_child() ? Role::other : role;
}

int real_close(int descriptor) {
    return NOHCA_NEXT(close, int(int))(descriptor);
}

/// For a descriptor that has just been closed or replaced.
void note_gone(Role former) {
    if (former == Role::uverbs)
        note_closed_uverbs();
}

/// A copy of a descriptor has the role of the original.
int with_role_of(int original, int copy) {
    if (copy < 0 || copy == original || limit == 0)
        return copy;
    const Role former = role_of(copy);
    if (own_role_of(copy) == Role::other && own_role_of(original) == Role::other)
        return copy;
    set_role(copy, role_of(original) == Role::hidden ? Role::other : role_of(original));
    note_gone(former);
    return copy;
}

/// libibverbs and librdmacm open nothing but a character device.
template <class Status>
int as_device(int descriptor, Status* status, int result) {
    const Role role = role_of(descriptor);
    if (result == 0 && (role == Role::uverbs || role == Role::ucma)) {
        status->st_mode = S_IFCHR | 0666;
        status->st_rdev = makedev(1, 3); // the fabric's dev/ leads to /dev/null
    }
    return result;
}

/// A signal ends the wait only where it would end the kernel's, so by a call that heeds SA_RESTART.
bool await_event(int channel) {
    char token = 0;
    return recv(channel, &token, sizeof(token), MSG_PEEK) >= 0;
}

/// As in the kernel, a call goes on if another thread closes its descriptor. rping relies on that.
class KeptOpen : Pinned {
public:
    explicit KeptOpen(int descriptor)
        : copy_(role_of(descriptor) == Role::ucma ? NOHCA_NEXT(fcntl, int(int, int, ...))(
                                                        descriptor, F_DUPFD_CLOEXEC, first_aside)
                                                  : -1) {
        hide(copy_);
    }
    ~KeptOpen() {
        set_role(copy_, Role::other);
        if (copy_ >= 0)
            real_close(copy_);
    }

    int copy_or(int original) const { return copy_ >= 0 ? copy_ : original; }

private:
    int copy_;
};

/// An id's unread events go with it, unless a thread is about to take them.
std::optional<int> destroy_id(int original, int descriptor, ConstBytes command) {
    constexpr u32 most_naps = 500;
    for (u32 naps = 0; naps < most_naps; ++naps, usleep(200)) {
        const std::optional<int> result = call_ucma(descriptor, command, Unread::refuse);
        if (result != -EBUSY)
            return result;
        if (!may_be_read_soon(original))
            break;
    }
    return call_ucma(descriptor, command);
}

/// Nothing if the descriptor is no event channel.
std::optional<ssize_t> write_to_ucma(int original, ConstBytes command) {
    const KeptOpen kept(original);
    const int descriptor = kept.copy_or(original);
    const u32 code = load_from<rdma_ucm_cmd_hdr>(command.data()).cmd;
    const bool reads = code == RDMA_USER_CM_CMD_GET_EVENT;
    if (reads)
        note_reader_back(original);
    // Asking the hub takes long enough for an event to come that is later than this call, and so
    // later than CQEs which the caller's last poll has not seen.
    if (reads && role_of(original) == Role::ucma && !await_event(descriptor))
        return -1;
    for (;;) {
        const std::optional<int> result = code == RDMA_USER_CM_CMD_DESTROY_ID
                                              ? destroy_id(original, descriptor, command)
                                              : call_ucma(descriptor, command);
        if (!result)
            return descriptor != original ? std::optional(as_system_call(-EACCES)) : std::nullopt;
        if (reads && *result == 0)
            note_reader_away(original);
        if (*result != -EAGAIN)
            return *result == 0 ? static_cast<ssize_t>(command.size()) : as_system_call(*result);
        // It also gives EAGAIN for a descriptor that does not block, and may be cancelled.
        if (!await_event(descriptor))
            return -1;
    }
}

ssize_t send_netlink(int socket, const void* bytes, size_t length) {
    const int result = answer_netlink(socket, {static_cast<const std::byte*>(bytes), length});
    return result == 0 ? static_cast<ssize_t>(length) : as_system_call(result);
}

} // namespace

void set_role(int descriptor, Role role) {
    if (static_cast<size_t>(descriptor) >= roles.size() || role_of(descriptor) == role)
        return;
    if (pid_t none = 0; owner.compare_exchange_strong(none, getpid()))
        pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
    roles[descriptor] = role;
    if (role == Role::ucma)
        has_opened_ucma = true;
    for (int known = limit;
         known <= descriptor && !limit.compare_exchange_weak(known, descriptor + 1);) {
    }
}

int moved_aside(int descriptor) {
    if (descriptor < 0 || descriptor >= first_aside)
        return descriptor;
    const int moved =
        NOHCA_NEXT(fcntl, int(int, int, ...))(descriptor, F_DUPFD_CLOEXEC, first_aside);
    if (moved < 0)
        return descriptor;
    real_close(descriptor);
    return moved;
}

Role role_of(int descriptor) {
    return descriptor >= 0 && descriptor < limit ? roles[descriptor].load() : Role::other;
}

int role_limit() {
    return limit;
}

u64 identity_of(int descriptor) {
    struct stat status{};
    // Sockets and memory files are on file systems of their own, whose inode numbers can be alike.
    return fstat(descriptor, &status) < 0 ? 0 : status.st_ino ^ status.st_dev << 40;
}

} // namespace nohca::process

using namespace nohca;
using namespace nohca::process;

// The linker sends the library's own calls here.

extern "C" int __wrap_close(int descriptor) {
    set_role(descriptor, Role::other);
    return real_close(descriptor);
}

/// Not by way of another preloaded library: librspreload would make an rsocket of it.
extern "C" int __wrap_socket(int family, int type, int protocol) {
    return moved_aside(static_cast<int>(syscall(SYS_socket, family, type, protocol)));
}

extern "C" int __wrap_epoll_create1(int flags) {
    return moved_aside(NOHCA_NEXT(epoll_create1, int(int))(flags));
}

NOHCA_REPLACE(int, close, int descriptor) {
    const Role role = own_role_of(descriptor);
    if (role == Role::hidden)
        return as_system_call(-EBADF);
    if (role == Role::ucma)
        await_reader(descriptor);
    if (role != Role::other)
        set_role(descriptor, Role::other);
    const int result = real_close(descriptor);
    note_gone(role);
    return result;
}

NOHCA_REPLACE(int, close_range, unsigned first, unsigned last, int flags) {
    if ((flags & CLOSE_RANGE_CLOEXEC) == 0) {
        for (; first <= last && first < static_cast<unsigned>(role_limit()); ++first)
            replaced_close(static_cast<int>(first));
    }
    return first > last && role_limit() != 0
               ? 0
               : NOHCA_NEXT(close_range, int(unsigned, unsigned, int))(first, last, flags);
}

NOHCA_REPLACE(void, closefrom, int first) {
    for (; first < role_limit(); ++first)
        replaced_close(first);
    NOHCA_NEXT(closefrom, void(int))(first);
}

NOHCA_REPLACE(int, dup, int original) {
    return with_role_of(original, NOHCA_NEXT(dup, int(int))(original));
}

NOHCA_REPLACE(int, dup2, int original, int copy) {
    if (own_role_of(copy) == Role::hidden)
        return as_system_call(-EBUSY);
    return with_role_of(original, NOHCA_NEXT(dup2, int(int, int))(original, copy));
}

NOHCA_REPLACE(int, dup3, int original, int copy, int flags) {
    if (own_role_of(copy) == Role::hidden)
        return as_system_call(-EBUSY);
    return with_role_of(original, NOHCA_NEXT(dup3, int(int, int, int))(original, copy, flags));
}

NOHCA_REPLACE(int, fcntl, int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    const int result = NOHCA_NEXT(fcntl, int(int, int, ...))(descriptor, command, argument);
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? with_role_of(descriptor, result)
                                                            : result;
}

// The same function, on the 64-bit machines that nohca runs on.
NOHCA_REPLACE(int, fcntl64, int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    return replaced_fcntl(descriptor, command, argument);
}

NOHCA_REPLACE(int, fstat, int descriptor, struct stat* status) {
    return as_device(descriptor, status,
                     NOHCA_NEXT(fstat, int(int, struct stat*))(descriptor, status));
}

NOHCA_REPLACE(int, fstat64, int descriptor, struct stat64* status) {
    return as_device(descriptor, status,
                     NOHCA_NEXT(fstat64, int(int, struct stat64*))(descriptor, status));
}

// Programs that were built before glibc 2.33 call these two.
NOHCA_REPLACE(int, __fxstat, int /*version*/, int descriptor, struct stat* status) {
    return replaced_fstat(descriptor, status);
}

NOHCA_REPLACE(int, __fxstat64, int /*version*/, int descriptor, struct stat64* status) {
    return replaced_fstat64(descriptor, status);
}

NOHCA_REPLACE(int, ioctl, int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (request == RDMA_VERBS_IOCTL && role_limit() != 0) {
        if (const auto result =
                call_uverbs(descriptor, *static_cast<ib_uverbs_ioctl_hdr*>(argument)))
            return as_system_call(*result);
    }
    return NOHCA_NEXT(ioctl, int(int, unsigned long, ...))(descriptor, request, argument);
}

NOHCA_REPLACE(ssize_t, write, int descriptor, const void* bytes, size_t length) {
    if (has_opened_ucma && looks_like_ucma(bytes, length)) {
        if (const auto result =
                write_to_ucma(descriptor, {static_cast<const std::byte*>(bytes), length}))
            return *result;
    }
    return NOHCA_NEXT(write, ssize_t(int, const void*, size_t))(descriptor, bytes, length);
}

NOHCA_REPLACE(int, socket, int family, int type, int protocol) {
    const bool is_of_rdma = family == AF_NETLINK && protocol == NETLINK_RDMA && fabric_directory();
    if (is_of_rdma)
        check_for_provider();
    // Where this fails, libibverbs and librdmacm look for devices in sysfs.
    const int made = NOHCA_NEXT(socket, int(int, int, int))(
        family, type, is_of_rdma ? NETLINK_USERSOCK : protocol);
    set_role(made, is_of_rdma ? Role::netlink : Role::other);
    return made;
}

NOHCA_REPLACE(ssize_t, sendto, int descriptor, const void* bytes, size_t length, int flags,
              const sockaddr* to, socklen_t size) {
    if (role_of(descriptor) == Role::netlink)
        return send_netlink(descriptor, bytes, length);
    return NOHCA_NEXT(sendto, ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t))(
        descriptor, bytes, length, flags, to, size);
}

NOHCA_REPLACE(ssize_t, sendmsg, int descriptor, const msghdr* message, int flags) {
    if (role_of(descriptor) == Role::netlink && message->msg_iovlen == 1)
        return send_netlink(descriptor, message->msg_iov->iov_base, message->msg_iov->iov_len);
    return NOHCA_NEXT(sendmsg, ssize_t(int, const msghdr*, int))(descriptor, message, flags);
}
