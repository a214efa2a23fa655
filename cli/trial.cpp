// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A child holds the fabric, starts the command, and adopts and ends all that descends from it.
#include "trial.hpp"

#include <csignal>
#include <random>
#include <sstream>

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "adapter/clock.hpp"
#include "adapter/os/file.hpp"
#include "adapter/os/signals.hpp"
#include "adapter/values.hpp"
#include "adapters.hpp"
#include "companion.hpp"
#include "process/common/fabric.hpp"
#include "process/common/mapping.hpp"
#include "process/hub/start.hpp"

namespace nohca::cli {
namespace {

/// The children of those that die become this process's own.
void kill_descendants() {
    do {
        std::istringstream children(
            os::first_line(fmt::format("/proc/self/task/{}/children", getpid())));
        for (pid_t child = 0; children >> child;)
            kill(child, SIGKILL);
    } while (wait(nullptr) > 0);
}

void ask_fabric(const std::string& fabric, Outcome& outcome) {
    const Site site = look_at_server(fabric + process::control_socket);
    outcome.processes = site.processes;
    for (const Adapter& adapter : site.adapters) {
        for (hw::Incident incident{};
             (incident = adapter.ask(hw::QueryIncident{.after = incident.sequence})).kind !=
             hw::IncidentKind::none;)
            outcome.has_failed_request |= incident.kind == hw::IncidentKind::request_failed &&
                                          incident.finding.cause == hw::Cause::injected;
    }
}

/// Returns the signal that has interrupted it, or 0.
int supervise(const Run& run, u64 timeout, Outcome& outcome) {
    const std::string fabric =
        fmt::format("{}-{:08x}", process::default_fabric(), std::random_device()());
    enter_fabric(fabric, run);
    // Only now, or the hub would be adopted too.
    os::check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    const sigset_t awaited = os::signal_set({SIGCHLD, SIGINT, SIGTERM, SIGHUP});
    sigset_t before;
    sigprocmask(SIG_BLOCK, &awaited, &before);

    const u64 started = adapter::Clock::read();
    const pid_t command = os::check(fork(), "fork");
    if (command == 0) {
        sigprocmask(SIG_SETMASK, &before, nullptr);
        std::ignore = std::freopen("/dev/null", "r", stdin);
        become(run.command);
    }
    int number = SIGCHLD;
    outcome.has_hung = true;
    while (outcome.has_hung && (number == SIGCHLD || number < 0) && outcome.nanoseconds < timeout) {
        const u64 left = timeout - outcome.nanoseconds;
        const timespec patience{static_cast<time_t>(left / values::second),
                                static_cast<long>(left % values::second)};
        number = sigtimedwait(&awaited, nullptr, &patience);
        outcome.nanoseconds = adapter::Clock::read() - started;
        int status = 0;
        for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended != command)
                continue;
            outcome.has_hung = false;
            outcome.status = shell_status(status);
        }
    }
    kill_descendants();
    if (number != SIGCHLD && number > 0)
        return number;
    ask_fabric(fabric, outcome);
    return 0;
}

} // namespace

Outcome try_once(const Run& run, u64 timeout) {
    const process::Mapping<Outcome> outcome(process::Mapping<Outcome>::make_file("outcome"));
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t supervisor = os::check(fork(), "fork");
    if (supervisor == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        // If it throws, main reports that, and the parent ends with the same status.
        const int signal = supervise(run, timeout, *outcome);
        _exit(signal != 0 ? 128 + signal : EXIT_SUCCESS);
    }
    int status = 0;
    os::check(waitpid(supervisor, &status, 0), "waitpid");
    if (status != 0)
        std::exit(shell_status(status));
    return *outcome;
}

} // namespace nohca::cli
