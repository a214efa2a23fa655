// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Preloaded into qperf's server, which tells the client its rdma_cm port before it listens there.
// A client that is quicker than the server's next call is rejected, so this listens at the bind.
#include <dlfcn.h>

namespace {

template <class... Arguments>
int call_librdmacm(const char* name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

} // namespace

extern "C" int rdma_bind_addr(void* id, void* address) {
    const int failed = call_librdmacm("rdma_bind_addr", id, address);
    return failed != 0 ? failed : call_librdmacm("rdma_listen", id, 0);
}

extern "C" int rdma_listen(void* /*id*/, int /*backlog*/) {
    return 0;
}
