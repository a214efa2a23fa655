// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Runs another program to its end.
#include "program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "adapter/os/argv.hpp"
#include "adapter/os/file.hpp"

namespace nohca::cli {
namespace {

using os::check;
using os::Descriptor;

constexpr size_t most_output = size_t{16} << 20;

/// Unlike a pipe, it needs no reader while the program runs.
Descriptor scratch_file() {
    return Descriptor(check(memfd_create("output", MFD_CLOEXEC), "memfd_create"));
}

std::string text_in(const Descriptor& file, const std::string& program) {
    lseek(file.get(), 0, SEEK_SET);
    return os::read_to_end(file, "the output of " + program, most_output);
}

} // namespace

Finished run_program(const std::vector<std::string>& words) {
    const std::vector argv = os::argv_of(words);
    const Descriptor output = scratch_file();
    const Descriptor errors = scratch_file();

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child = 0;
    const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        throw std::system_error(error, std::generic_category(), "cannot run " + words[0]);

    int status = 0;
    check(waitpid(child, &status, 0), "waitpid");
    return {status == 0, text_in(output, words[0]), text_in(errors, words[0])};
}

} // namespace nohca::cli
