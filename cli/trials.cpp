// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Running a command again and again with other faults, and saying how to repeat what went wrong.
#include "trials.hpp"

#include <csignal>
#include <cstring>

#include <fmt/format.h>

#include "adapter/values.hpp"
#include "fault_text.hpp"
#include "trial.hpp"

namespace nohca::cli {
namespace {

constexpr int timed_out = 124; ///< as from timeout(1)
constexpr u64 most_swept = 1000;

std::string quoted_for_shell(const std::string& word) {
    const auto is_plain = [](unsigned char each) {
        return std::isalnum(each) || std::strchr("%+,-./:=@_", each);
    };
    if (!word.empty() && std::ranges::all_of(word, is_plain))
        return word;
    std::string quoted = "'";
    for (const char each : word)
        quoted += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
    return quoted + '\'';
}

std::string line_for(const Run& run) {
    std::string line =
        quoted_for_shell(program_invocation_name) + (run.checks ? " run --check" : " run");
    for (const std::string& device : run.devices)
        line += " --device " + quoted_for_shell(device);
    for (const hw::Fault& fault : run.faults)
        line += " --fault " + quoted_for_shell(fault_text(fault));
    line += " --";
    for (const std::string& word : run.command)
        line += ' ' + quoted_for_shell(word);
    return line;
}

bool has_crashed(const Outcome& outcome) {
    return outcome.status > 128 && outcome.status <= 128 + SIGSYS;
}

std::string verdict_on(const Outcome& outcome) {
    if (outcome.has_hung)
        return fmt::format(
            "hung for {} s",
            values::rounded(static_cast<double>(outcome.nanoseconds) / values::second));
    if (has_crashed(outcome))
        return fmt::format("crashed with SIG{}", sigabbrev_np(outcome.status - 128));
    return fmt::format("ended with status {}", outcome.status);
}

bool has_passed(const Outcome& outcome) {
    return !outcome.has_hung && outcome.status == 0;
}

int status_of(const Outcome& outcome) {
    return outcome.has_hung ? timed_out : outcome.status;
}

} // namespace

int try_seeds(Run run, u64 seeds, std::optional<u64> timeout) {
    if (std::ranges::count(run.faults, hw::FaultKind::shuffle, &hw::Fault::kind) == 0)
        run.faults.push_back(parse_fault_line("shuffle"));
    for (u64 seed = 1; seed <= seeds; ++seed) {
        for (hw::Fault& fault : run.faults)
            fault.seed = seed;
        const Outcome outcome = try_once(run, timeout.value_or(60 * values::second));
        if (has_passed(outcome))
            continue;
        fmt::print(stderr, "nohca: with seed {} of {}, the command {}. To repeat that:\n  {}\n",
                   seed, seeds, verdict_on(outcome), line_for(run));
        return status_of(outcome);
    }
    fmt::print(stderr, "nohca: {} seed{} passed\n", seeds, seeds == 1 ? "" : "s");
    return EXIT_SUCCESS;
}

int sweep(const Run& run, std::optional<u64> timeout) {
    const Outcome plain = try_once(run, timeout.value_or(3600 * values::second));
    if (!has_passed(plain)) {
        fmt::print(stderr,
                   "nohca: with no request failed, the command {}; it has to pass before a sweep\n",
                   verdict_on(plain));
        return status_of(plain);
    }
    const u64 patience = timeout.value_or(3 * values::second + 10 * plain.nanoseconds);

    Run failing = run;
    hw::Fault& fault = failing.faults.emplace_back(parse_fault_line("fail-request"));
    std::string remarks;
    u64 failed = 0;
    u64 bad = 0;
    for (u32 process = 1; process <= plain.processes; ++process) {
        fault.process = static_cast<u16>(process);
        for (u64 request = 1;; ++request) {
            fault.amount = request;
            const Outcome outcome = try_once(failing, patience);
            // A program that goes wild may push the record of the failure out.
            const bool is_bad = outcome.has_hung || has_crashed(outcome);
            if (!outcome.has_failed_request && !is_bad)
                break;
            if (request > most_swept) {
                remarks +=
                    fmt::format("nohca: only the first {} requests of process {} were failed\n",
                                most_swept, process);
                break;
            }
            ++failed;
            if (!is_bad)
                continue;
            ++bad;
            remarks += fmt::format("nohca: when request {} of process {} failed, the command {}. "
                                   "To repeat that:\n  {}\n",
                                   request, process, verdict_on(outcome), line_for(failing));
        }
    }
    if (failed == 0)
        throw std::runtime_error(
            "the command has posted no send request, so there is nothing to sweep");
    fmt::print(stderr, "{}nohca: {} request{} failed in turn; {} of those runs hung or crashed\n",
               remarks, failed, failed == 1 ? "" : "s", bad);
    return bad == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace nohca::cli
