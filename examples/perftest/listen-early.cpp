// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Preloaded into the server of `perftest -R`. That listens twice, on two event channels: for a
// control connection, and then for the QPs to be measured. It tells the client to go on before the
// second listen, so a quick client is rejected, and crashes. This makes the second listener with
// its channel, and hands it over when the server asks for one.
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <cstdio>
#include <cstdlib>
#include <optional>

#define LIBRDMACM(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

struct Listening {
    rdma_addr address;
    rdma_port_space port_space;
    int backlog;
};

std::optional<Listening> first;
rdma_cm_id* second = nullptr;

} // namespace

rdma_event_channel* rdma_create_event_channel() {
    rdma_event_channel* channel = LIBRDMACM(rdma_create_event_channel)();
    if (!channel || !first || second)
        return channel;
    if (LIBRDMACM(rdma_create_id)(channel, &second, nullptr, first->port_space) != 0 ||
        LIBRDMACM(rdma_bind_addr)(second, &first->address.src_addr) != 0 ||
        LIBRDMACM(rdma_listen)(second, first->backlog) != 0) {
        std::perror("listening early");
        std::abort();
    }
    return channel;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
    if (!second)
        return LIBRDMACM(rdma_create_id)(channel, id, context, ps);
    second->context = context;
    *id = second;
    return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
    return id == second ? 0 : LIBRDMACM(rdma_bind_addr)(id, addr);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
    if (id == second)
        return 0;
    first = Listening{id->route.addr, id->ps, backlog};
    return LIBRDMACM(rdma_listen)(id, backlog);
}
