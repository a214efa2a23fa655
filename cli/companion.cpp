// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Waiting for the next step, a signal, or the command's end.
#include "companion.hpp"

#include <csignal>
#include <ranges>

#include <sys/prctl.h>
#include <sys/wait.h>

#include "adapter/clock.hpp"
#include "adapter/os/descriptor.hpp"
#include "adapter/os/signals.hpp"
#include "adapter/values.hpp"
#include "fabric.hpp"

namespace nohca::cli {
namespace {

class Waiter {
public:
    Waiter() {
        std::signal(SIGCHLD, SIG_DFL);
        sigprocmask(SIG_BLOCK, &awaited_, &before_);
    }

    u64 now() const { return adapter::Clock::read() - start_; }
    void restore_signals() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

    /// The signal's number is 0 if none has come.
    siginfo_t wait_until(u64 due) const {
        const u64 left = std::min(due - std::min(due, now()), 3600 * values::second);
        const timespec patience{static_cast<time_t>(left / values::second),
                                static_cast<long>(left % values::second)};
        siginfo_t signal{};
        return sigtimedwait(&awaited_, &signal, &patience) < 0 ? siginfo_t{} : signal;
    }

private:
    u64 start_ = adapter::Clock::read();
    const sigset_t awaited_ =
        os::signal_set({SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2});
    sigset_t before_{};
};

} // namespace

int shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void run_alone(Companion& companion, u64 limit) {
    const Waiter waiter;
    while (waiter.now() < limit) {
        const u64 due = companion.run(waiter.now());
        if (due == Companion::done || waiter.wait_until(std::min(due, limit)).si_signo != 0)
            break;
    }
    companion.finish();
}

int accompany(const std::vector<std::string>& command, std::span<Companion* const> companions) {
    const Waiter waiter;
    const auto run_all = [&] {
        u64 due = Companion::done;
        for (Companion* each : companions)
            due = std::min(due, each->run(waiter.now()));
        return due;
    };
    u64 due = run_all();
    const pid_t child = os::check(fork(), "fork");
    if (child == 0) {
        // If a companion fails, the command is not to run on without it.
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        waiter.restore_signals();
        become(command);
    }
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        // What a terminal sends has reached the command too.
        const siginfo_t signal = waiter.wait_until(due);
        if (signal.si_signo != 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
            kill(child, signal.si_signo);
        if (waiter.now() >= due)
            due = run_all();
    }
    for (Companion* each : companions | std::views::reverse)
        each->finish();
    return shell_status(status);
}

} // namespace nohca::cli
