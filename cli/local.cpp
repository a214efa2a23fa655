// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// This machine's nohca devices, through libibverbs and the provider.
#include "local.hpp"

#include <dlfcn.h>

#include <infiniband/nohcadv.h>

#include "adapter/os/libraries.hpp"

namespace nohca::cli {
namespace {

using DeviceList = std::unique_ptr<ibv_device*, void (*)(ibv_device**)>;

/// A provider fits only one libibverbs, so this program, which also runs on hosts that have none,
/// does not link with it.
const char* provider_in_memory() {
    return os::loaded_library("libnohca-rdmav");
}

template <class Function>
Function* find(void* library, const char* name) {
    void* found = dlsym(library, name);
    if (!found)
        throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(found);
}

#define NOHCA_VERB(name) find<decltype(name)>(libibverbs(), #name)

DeviceList list_devices(int* count) {
    if (!libibverbs())
        return {nullptr, nullptr};
    return {NOHCA_VERB(ibv_get_device_list)(count), NOHCA_VERB(ibv_free_device_list)};
}

bool means_death(int error) {
    return error == ENODEV || error == EIO;
}

Adapter open(ibv_device* device, decltype(nohcadv_diagnose)* diagnose) {
    Adapter adapter{.name = NOHCA_VERB(ibv_get_device_name)(device),
                    .state = Adapter::State::failed};
    ibv_context* opened = NOHCA_VERB(ibv_open_device)(device);
    if (!opened && means_death(errno))
        return adapter;
    if (!opened)
        throw std::system_error(errno, std::generic_category(), "cannot open " + adapter.name);

    const std::shared_ptr<ibv_context> context(opened, NOHCA_VERB(ibv_close_device));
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

void* libibverbs() {
    static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
    return library;
}

std::optional<std::string> loaded_provider() {
    const DeviceList list = list_devices(nullptr);
    const char* path = provider_in_memory();
    return path ? std::optional(path) : std::nullopt;
}

std::vector<Adapter> local_devices() {
    int count = 0;
    const DeviceList list = list_devices(&count);
    std::vector<Adapter> found;
    if (const char* path = provider_in_memory()) {
        void* provider = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        auto* is_nohca = find<decltype(nohcadv_is_supported)>(provider, "nohcadv_is_supported");
        auto* diagnose = find<decltype(nohcadv_diagnose)>(provider, "nohcadv_diagnose");
        for (ibv_device* device : std::span(list.get(), count)) {
            if (is_nohca(device))
                found.push_back(open(device, diagnose));
        }
    }
    return found;
}

} // namespace nohca::cli
