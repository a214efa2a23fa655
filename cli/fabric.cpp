// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reaching a fabric's hub, and the environment in which programs find the device.
#include "fabric.hpp"

#include <filesystem>

#include <fmt/format.h>
#include <sys/mman.h>

#include "adapter/os/argv.hpp"
#include "adapters.hpp"
#include "process/common/fabric.hpp"
#include "process/hub/start.hpp"
#include "program.hpp"
#include "topology_text.hpp"

namespace nohca::cli {
namespace {

namespace fs = std::filesystem;

/// In a build, and in an installation, the libraries are at a known place from the program.
fs::path library_folder(const fs::path& program) {
    const fs::path folder = (program.parent_path() / NOHCA_RUN_LIBRARIES).lexically_normal();
    if (!fs::exists(folder / NOHCA_RUN_LIBRARY))
        throw std::runtime_error((folder / NOHCA_RUN_LIBRARY).string() + " is missing");
    // An installation has only a link here.
    const auto is_provider = [](const fs::directory_entry& each) {
        return each.path().filename().string().starts_with("libnohca-rdmav") && each.exists();
    };
    if (std::none_of(fs::directory_iterator(folder), fs::directory_iterator(), is_provider))
        throw std::runtime_error("nohca's provider is missing from " + folder.string() +
                                 "; on Debian, install libnohca1");
    if (folder.string().find_first_of(":;") != std::string::npos)
        throw std::runtime_error(
            fmt::format("the dynamic linker cannot be told of {}, because of a "
                        "colon or a semicolon; move nohca elsewhere",
                        folder.string()));
    return folder;
}

/// Adds to a list in a variable, unless an outer `nohca run` has done so.
void add_to(const char* variable, const std::string& item, bool first = false) {
    const char* old = std::getenv(variable);
    const std::string list = old ? old : "";
    if (!(':' + list + ':').contains(':' + item + ':'))
        setenv(variable,
               (list.empty() ? item
                : first      ? item + ':' + list
                             : list + ':' + item)
                   .c_str(),
               1);
}

void prepare_environment(const fs::path& program, const std::string& fabric,
                         const process::Topology& topology) {
    if (topology.count != 0 || fabric != current_fabric())
        setenv(process::devices_variable, topology_text(topology).c_str(), 1);
    const fs::path libraries = library_folder(program);
    // A space would end a name in LD_PRELOAD.
    const bool has_space = libraries.string().contains(' ');
    if (has_space)
        add_to("LD_LIBRARY_PATH", libraries);
    add_to("LD_PRELOAD", has_space ? NOHCA_RUN_LIBRARY : libraries / NOHCA_RUN_LIBRARY);
    // libibverbs adds the suffix of its private ABI.
    add_to("RDMAV_DRIVERS", libraries / "libnohca");
    // See the library's __asan_default_options.
    add_to("ASAN_OPTIONS", "verify_asan_link_order=0", true);
    setenv(process::fabric_variable, fabric.c_str(), 1);
    setenv(process::program_variable, program.c_str(), 1);
}

void reach_fabric(const fs::path& program, const std::string& fabric,
                  const process::Topology& topology) {
    if (process::hold_hub(fabric, getpid(), topology))
        return;
    // A process of its own, so that it does not go by the command's name.
    const Finished starter =
        run_program(process::hub_command(program, fabric, topology_text(topology)));
    if (!starter.succeeded) {
        std::fputs(starter.errors.c_str(), stderr);
        std::exit(EXIT_FAILURE);
    }
}

} // namespace

void enter_fabric(const std::string& fabric, const Run& run, const Typed& capture) {
    const fs::path program = fs::read_symlink("/proc/self/exe");
    std::ignore = library_folder(program);
    // Registering memory needs it.
    os::check(madvise(nullptr, 0, MADV_POPULATE_READ),
              "nohca run needs MADV_POPULATE_READ, of Linux 5.14");
    const process::Topology topology = parse_topology(run.devices);
    reach_fabric(program, fabric, topology);
    const std::string control = fabric + process::control_socket;
    if (!run.faults.empty())
        set_faults(look_at_server(control), run.faults);
    if (capture)
        start_capture(control, *capture);
    prepare_environment(program, fabric, topology);
    if (run.checks)
        setenv("NOHCA_CHECK", "1", 1);
}

void become(const std::vector<std::string>& command) {
    constexpr int cannot_execute = 126;
    constexpr int not_found = 127;
    const std::vector words = os::argv_of(command);
    execvp(words[0], words.data());
    const int error = errno;
    fmt::print(stderr, "nohca: {}: {}\n", words[0], std::strerror(error));
    std::exit(error == ENOENT ? not_found : cannot_execute);
}

} // namespace nohca::cli
