// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// This machine's nohca devices, through libibverbs and the provider.
#include <cstring>

#include <dlfcn.h>
#include <link.h>

#include <infiniband/nohcadv.h>

#include "adapters.hpp"

namespace nohca::tool {
namespace {

/// The one that libibverbs has loaded for a device. A provider fits only one libibverbs, so this
/// program, which also runs on hosts that have none, does not link with it.
void* loaded_provider() {
    const char* path = nullptr;
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void* found) {
            *static_cast<const char**>(found) =
                std::strstr(library->dlpi_name, "libnohca-rdmav") ? library->dlpi_name : nullptr;
            return *static_cast<const char**>(found) ? 1 : 0;
        },
        static_cast<void*>(&path));
    return path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : nullptr;
}

template <class Function>
Function* find(void* provider, const char* name) {
    void* found = dlsym(provider, name);
    if (!found)
        throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(found);
}

bool means_death(int error) {
    return error == ENODEV || error == EIO;
}

Adapter open(ibv_device* device, decltype(nohcadv_diagnose)* diagnose) {
    Adapter adapter{.name = ibv_get_device_name(device), .state = Adapter::State::failed};
    ibv_context* opened = ibv_open_device(device);
    if (!opened && means_death(errno))
        return adapter;
    if (!opened)
        throw std::system_error(errno, std::generic_category(), "cannot open " + adapter.name);

    const std::shared_ptr<ibv_context> context(opened, ibv_close_device);
    const auto call = [context, diagnose](hw::Opcode opcode, ConstBytes command, Bytes reply) {
        return diagnose(context.get(), raw(opcode), command.data(), command.size(), reply.data(),
                        reply.size());
    };
    hw::PortInfo port{};
    if (!means_death(call(hw::Opcode::query_port, {}, bytes_of(port)))) {
        adapter.state = Adapter::State::running;
        adapter.call = call;
    }
    return adapter;
}

} // namespace

std::vector<Adapter> local_devices() {
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                    ibv_free_device_list);
    std::vector<Adapter> found;
    if (void* provider = loaded_provider()) {
        auto* is_nohca = find<decltype(nohcadv_is_supported)>(provider, "nohcadv_is_supported");
        auto* diagnose = find<decltype(nohcadv_diagnose)>(provider, "nohcadv_diagnose");
        for (ibv_device* device : std::span(list.get(), count)) {
            if (is_nohca(device))
                found.push_back(open(device, diagnose));
        }
    }
    if (found.empty())
        throw std::runtime_error("this machine has no nohca device; for the adapters of a server, "
                                 "give its --control socket");
    return found;
}

} // namespace nohca::tool
