// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A lock on the fabric's directory decides who becomes its hub.
#include "start.hpp"

#include <csignal>
#include <thread>

#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "adapter/os/signals.hpp"
#include "hub.hpp"

namespace nohca::process {
namespace {

using namespace std::chrono_literals;

/// For a hub that is leaving, or for another that is starting.
constexpr auto start_patience = 10s;
constexpr Time longest_turn = 1000 * firmware::millisecond;

os::Descriptor pidfd_of(pid_t process) {
    return os::Descriptor(
        os::check(static_cast<int>(syscall(SYS_pidfd_open, process, 0)), "pidfd_open"));
}

Greeting greeting_with(const Topology& topology) {
    Greeting greeting = look_at_interfaces();
    greeting.topology = topology;
    return greeting;
}

/// Empty if another hub has it, or has just removed it.
os::Descriptor lock(const std::string& fabric) {
    os::Descriptor directory(open(fabric.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory && errno != ENOENT)
        os::throw_errno(fabric);
    if (!directory || (flock(directory.get(), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK))
        return {};
    struct stat locked{};
    struct stat named{};
    const bool is_there = fstat(directory.get(), &locked) == 0 &&
                          stat(fabric.c_str(), &named) == 0 && locked.st_ino == named.st_ino;
    return is_there ? std::move(directory) : os::Descriptor();
}

/// Nobody is to wait for the hub. The command starts as soon as this process has ended.
void detach() {
    if (os::check(fork(), "fork") != 0)
        _exit(EXIT_SUCCESS);
    const os::Descriptor null(open("/dev/null", O_RDWR));
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        dup2(null.get(), standard);
    std::ignore = chdir("/");
}

void serve(Hub& hub) {
    std::signal(SIGPIPE, SIG_IGN);
    const sigset_t endings = os::signal_set({SIGTERM, SIGINT, SIGHUP});
    sigprocmask(SIG_SETMASK, &endings, nullptr);
    const os::Descriptor signals(os::check(signalfd(-1, &endings, SFD_CLOEXEC), "signalfd"));
    bool ended = false;
    const os::Watch watch(hub.poller(), signals.get(), [&](u32) { ended = true; });
    while (hub.is_needed() && !ended)
        hub.turn(longest_turn);
}

} // namespace

std::string default_fabric() {
    return "/tmp/nohca-" + std::to_string(geteuid());
}

void require_private(const std::string& fabric) {
    struct stat status{};
    if ((fabric == default_fabric() ? lstat : stat)(fabric.c_str(), &status) < 0) {
        if (errno != ENOENT)
            os::throw_errno(fabric);
        return;
    }
    if (!S_ISDIR(status.st_mode))
        throw std::runtime_error(fabric + " is not a directory");
    if (status.st_uid != geteuid())
        throw std::runtime_error(
            fabric + " belongs to another user; choose a fabric of your own with --fabric");
    if ((status.st_mode & S_IWOTH) != 0)
        throw std::runtime_error("other users can write to " + fabric +
                                 "; give the fabric a directory of its own");
}

bool hold_hub(const std::string& fabric, pid_t holder, const Topology& topology) {
    require_private(fabric);
    const os::Descriptor pidfd = pidfd_of(holder);
    const Greeting greeting = greeting_with(topology);
    u32 error = 0;
    try {
        error = Mail::to_hub(fabric)
                    .call({Word::hold}, bytes_of(greeting), std::array{pidfd.get()})
                    .head.value;
    } catch (const std::system_error& failure) {
        if (const int code = failure.code().value();
            code != ENOENT && code != ECONNREFUSED && code != ENODEV && code != EAGAIN)
            throw;
        return false;
    }
    if (error == EPROTO)
        throw std::runtime_error("another version of nohca runs the fabric " + fabric +
                                 "; choose another with --fabric");
    if (error == EEXIST)
        throw std::runtime_error("the fabric " + fabric +
                                 " is in use with other devices; choose another with --fabric");
    if (error != 0)
        throw std::system_error(static_cast<int>(error), std::generic_category(),
                                "the hub of " + fabric);
    return true;
}

void hold_or_become_hub(const std::string& fabric, pid_t holder, const Topology& topology) {
    // First of all, so that a hub never ends along with the job or the terminal that started it.
    setsid();
    closefrom(STDERR_FILENO + 1);
    // Each process has two sockets here, and each of its event channels one.
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    umask(S_IRWXG | S_IRWXO);

    bool is_ours = fabric == default_fabric();
    for (const auto end = std::chrono::steady_clock::now() + start_patience;
         !hold_hub(fabric, holder, topology); std::this_thread::sleep_for(2ms)) {
        if (std::chrono::steady_clock::now() > end)
            throw std::runtime_error("the hub of " + fabric + " does not answer");
        if (mkdir(fabric.c_str(), S_IRWXU) == 0)
            is_ours = true;
        else if (errno != EEXIST)
            os::throw_errno("cannot make " + fabric);
        require_private(fabric);
        const os::Descriptor locked = lock(fabric);
        if (!locked)
            continue;
        const auto remove = [&](const char* path) { return is_ours && rmdir(path) == 0; };
        const std::unique_ptr<const char, decltype(remove)> remover(fabric.c_str(), remove);
        const Greeting greeting = greeting_with(topology);
        const auto hub = std::make_unique<Hub>(fabric, greeting);
        hub->hold_for(pidfd_of(holder), greeting);
        detach();
        return serve(*hub);
    }
}

} // namespace nohca::process
