// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The `nohca` program: its commands, and its exit status.
#include <cstdio>
#include <cstdlib>

#include "adapter/os/descriptor.hpp"
#include "commands.hpp"

namespace {

using namespace nohca;

constexpr int usage_error = 2;

void describe(cli::Command program) {
    cli::describe_run(program);
    cli::describe_serve(program);
    cli::describe_why(program);
    cli::describe_status(program);
    cli::describe_top(program);
    cli::describe_report(program);
    cli::describe_fault(program);
    cli::describe_scenario(program);
    cli::describe_link(program);
    cli::describe_capture(program);
    cli::describe_add(program);
    cli::describe_remove(program);
    cli::describe_qemu_args(program);
    cli::describe_replug(program);
    cli::describe_doctor(program);
    program.footer("Each command has a --help of its own. The exit status is 2 for wrong "
                   "arguments, and 1 for any other failure.");
}

int complain(const std::exception& error, int status) {
    std::fflush(stdout);
    std::fprintf(stderr, "nohca: %s\n", error.what());
    return status;
}

} // namespace

int main(int argc, char** argv) {
    try {
        cli::run_command_line(argc, argv, describe);
        if (std::fflush(stdout) != 0)
            os::throw_errno("cannot write the output");
        return EXIT_SUCCESS;
    } catch (const std::invalid_argument& error) {
        return complain(error, usage_error);
    } catch (const std::exception& error) {
        return complain(error, EXIT_FAILURE);
    }
}
