// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A user's own verbs program: names its device, once that has an active port and takes a region.
#include <stdio.h>

#include <infiniband/verbs.h>

int main(void) {
    static char buffer[4096];
    struct ibv_port_attr port;
    struct ibv_device** devices = ibv_get_device_list(NULL);
    struct ibv_context* context = devices && *devices ? ibv_open_device(*devices) : NULL;
    struct ibv_pd* pd = context ? ibv_alloc_pd(context) : NULL;
    if (!pd || !ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE) ||
        ibv_query_port(context, 1, &port) || port.state != IBV_PORT_ACTIVE)
        return 1;
    printf("hello from %s\n", ibv_get_device_name(*devices));
    return 0;
}
