// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The `nohca` program: its commands, and its exit status.
#include <cstdio>
#include <cstdlib>

#include "os/descriptor.hpp"
#include "tool/commands.hpp"

namespace {

using namespace nohca;

constexpr int usage_error = 2;

void describe(tool::Command program) {
    tool::describe_serve(program);
    tool::describe_why(program);
    tool::describe_status(program);
    tool::describe_top(program);
    tool::describe_fault(program);
    tool::describe_capture(program);
    tool::describe_add(program);
    tool::describe_remove(program);
    tool::describe_qemu_args(program);
    tool::describe_replug(program);
    tool::describe_doctor(program);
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
        tool::run_command_line(argc, argv, describe);
        if (std::fflush(stdout) != 0)
            os::throw_errno("cannot write the output");
        return EXIT_SUCCESS;
    } catch (const std::invalid_argument& error) {
        return complain(error, usage_error);
    } catch (const std::exception& error) {
        return complain(error, EXIT_FAILURE);
    }
}
