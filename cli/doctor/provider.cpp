// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checks that libibverbs finds the provider, and that it fits both libibverbs and the driver.
#include <algorithm>
#include <sstream>

#include <dlfcn.h>

#include <uapi/rdma/nohca-abi.h>

#include "checks.hpp"
#include "cli/local.hpp"
#include "sysfs.hpp"

namespace nohca::cli::doctor {
namespace {

constexpr const char* driver_list = "/etc/libibverbs.d";
constexpr const char* rebuild = "install the provider that was built for this rdma-core";

/// What a line "driver NAME" calls nohca's: that word, or a path without the ABI's suffix.
std::optional<std::string> listed_name() {
    for (const std::string& file : os::matching(std::string(driver_list) + "/*")) {
        for (const std::string& line : os::lines_of(file)) {
            std::string directive, name;
            std::istringstream(line) >> directive >> name;
            if (directive == "driver" && name.ends_with("nohca"))
                return name;
        }
    }
    return std::nullopt;
}

/// For any private ABI, from where libibverbs would look.
std::vector<std::string> provider_files() {
    if (!libibverbs())
        return {};
    if (const auto loaded = loaded_provider())
        return {*loaded};
    if (const auto name = listed_name(); name && name->starts_with('/'))
        return os::matching(*name + "-rdmav*.so");
    Dl_info library{};
    dladdr(dlsym(libibverbs(), "ibv_get_device_list"), &library);
    return os::matching(std::filesystem::path(library.dli_fname).parent_path() /
                        "libibverbs/libnohca-rdmav*.so");
}

/// The number in a provider's name.
std::string private_abi(const std::string& file) {
    const std::string stem = std::filesystem::path(file).stem();
    return stem.substr(stem.rfind('v') + 1);
}

/// A provider registers through a function that has the same number in its name.
bool fits_libibverbs(const std::string& file) {
    return dlsym(libibverbs(), ("verbs_register_driver_" + private_abi(file)).c_str()) != nullptr;
}

} // namespace

Findings check_provider() {
    if (!libibverbs())
        return {
            problem("libibverbs is not installed", "install it; on Debian, that is libibverbs1")};
    if (const auto loaded = loaded_provider())
        return {ok("libibverbs loads " + *loaded)};
    const std::vector<std::string> files = provider_files();
    if (files.empty())
        return {problem("libnohca is not installed",
                        "install nohca's provider package, or run sudo make install")};
    if (!listed_name())
        return {
            problem(fmt::format("no file in {} lists nohca", driver_list),
                    fmt::format("echo 'driver nohca' | sudo tee {}/nohca.driver", driver_list))};

    const auto fitting = std::ranges::find_if(files, fits_libibverbs);
    const auto has_uverbs = [](const KernelDevice& device) { return !device.uverbs().empty(); };
    if (fitting != files.end() && std::ranges::any_of(kernel_devices(), has_uverbs))
        return {
            problem("libibverbs does not load " + *fitting + "; ibv_devices says why", rebuild)};
    return {ok(files.back() + " is installed")};
}

Findings check_abi() {
    Findings findings;
    const std::vector<std::string> files = provider_files();
    if (const auto fitting = std::ranges::find_if(files, fits_libibverbs); fitting != files.end())
        findings.push_back(
            ok("the provider and libibverbs share private ABI " + private_abi(*fitting)));
    else if (!files.empty())
        findings.push_back(
            problem(fmt::format("the provider is for private ABI {}, and libibverbs has another",
                                private_abi(files.back())),
                    rebuild));

    // One driver serves all devices.
    const std::vector<KernelDevice> devices = kernel_devices();
    if (devices.empty() || devices.front().uverbs().empty())
        return findings;
    const std::string version = os::first_line(devices.front().uverbs() + "/abi_version");
    if (version == std::to_string(NOHCA_ABI_VERSION))
        findings.push_back(ok("the driver has ABI " + version + ", as this release does"));
    else
        findings.push_back(problem(
            fmt::format("the driver has ABI {}, and this release {}", version, NOHCA_ABI_VERSION),
            "install the modules and the provider of one release, and load the modules again"));
    return findings;
}

} // namespace nohca::cli::doctor
