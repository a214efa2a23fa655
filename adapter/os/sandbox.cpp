// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The seccomp filter.
#include "sandbox.hpp"

#include <array>
#include <memory>
#include <system_error>

#include <fcntl.h>
#include <linux/if_tun.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

namespace nohca::os {
namespace {

// clang-format off
constexpr std::array always{
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(fstat),
    SCMP_SYS(newfstatat), SCMP_SYS(accept4), SCMP_SYS(recvmsg), SCMP_SYS(getsockopt),
    SCMP_SYS(sendmsg), SCMP_SYS(shutdown), SCMP_SYS(socketpair),
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait2), SCMP_SYS(poll), SCMP_SYS(ppoll),
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
    SCMP_SYS(clock_gettime), SCMP_SYS(getrusage), SCMP_SYS(getrandom),
    SCMP_SYS(clock_nanosleep), SCMP_SYS(rseq), SCMP_SYS(set_robust_list), SCMP_SYS(pread64),
    SCMP_SYS(epoll_create1), SCMP_SYS(eventfd2),
    SCMP_SYS(timer_create), SCMP_SYS(timer_settime), SCMP_SYS(timer_delete),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(restart_syscall), SCMP_SYS(getpid), SCMP_SYS(gettid),
    SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(exit), SCMP_SYS(exit_group),
};
// clang-format on

void check_seccomp(int result) {
    if (result < 0)
        throw std::system_error(-result, std::generic_category(), "seccomp");
}

scmp_arg_cmp argument_is(unsigned index, u64 value) {
    return {index, SCMP_CMP_EQ, value, 0};
}

} // namespace

void enter_sandbox(Reopens reopens) {
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                        seccomp_release);
    const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
        check_seccomp(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, conditions.size(),
                                             conditions.begin()));
    };

    for (const int call : always)
        allow(call);
    for (const int call : {SCMP_SYS(mmap), SCMP_SYS(mprotect)})
        allow(call, {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}});
    // Threads, for spools and loans. A filter cannot read clone3's flags, and ENOSYS makes libc do
    // without.
    allow(SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
    check_seccomp(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0));
    for (const int command : {F_GETFL, F_SETFL})
        allow(SCMP_SYS(fcntl), {argument_is(1, command)});
    allow(SCMP_SYS(sched_getattr), {argument_is(0, 0)});
    allow(SCMP_SYS(sched_setattr), {argument_is(0, 0)});
    allow(SCMP_SYS(tgkill), {argument_is(0, getpid())});
    if (reopens.sockets)
        for (const int call : {SCMP_SYS(socket), SCMP_SYS(setsockopt), SCMP_SYS(connect)})
            allow(call);
    if (reopens.listens) {
        allow(SCMP_SYS(socket), {argument_is(0, AF_UNIX)});
        allow(SCMP_SYS(bind));
        allow(SCMP_SYS(listen));
    }
    if (reopens.taps) {
        allow(SCMP_SYS(openat));
        allow(SCMP_SYS(ioctl), {argument_is(1, TUNSETIFF)});
    }

    // Some kernels slow down filtered processes with a mitigation, unless asked not to.
    check_seccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_SSB, 1));
    check_seccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1));
    check_seccomp(seccomp_load(filter.get()));
}

} // namespace nohca::os
