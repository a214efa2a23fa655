// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Finding the private ABI of the program's libibverbs, and the provider for it.
#include "provider_check.hpp"

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <dlfcn.h>
#include <unistd.h>

#include "adapter/os/libraries.hpp"

namespace nohca::process {
namespace {

/// Providers register through a function with the number in its name. 0 if there is none.
unsigned private_abi_of(const char* path) {
    constexpr unsigned first = 17;
    constexpr unsigned last = 199;
    void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return 0;
    unsigned abi = first;
    for (std::array<char, 32> name{}; abi <= last; ++abi) {
        std::snprintf(name.data(), name.size(), "verbs_register_driver_%u", abi);
        if (dlsym(library, name.data()))
            break;
    }
    dlclose(library);
    return abi <= last ? abi : 0;
}

} // namespace

void check_for_provider() {
    static constinit std::atomic<bool> checked = false;
    const char* library = checked ? nullptr : os::loaded_library("/libibverbs.so");
    Dl_info own{};
    if (!library || checked.exchange(true) || !dladdr(&checked, &own))
        return;
    const unsigned abi = private_abi_of(library);
    const int folder = static_cast<int>(basename(own.dli_fname) - own.dli_fname);
    std::array<char, PATH_MAX> path{};
    std::snprintf(path.data(), path.size(), "%.*slibnohca-rdmav%u.so", folder, own.dli_fname, abi);
    if (access(path.data(), F_OK) == 0)
        return;
    std::fprintf(stderr,
                 "nohca: this nohca has no provider for %s, whose private ABI is %u. The archive "
                 "of `make dist` serves many releases; for a later one, build nohca against it\n",
                 realpath(library, path.data()) ? path.data() : library, abi);
}

} // namespace nohca::process
