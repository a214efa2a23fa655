// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Succeeds if there are as many RDMA devices as its argument says.
#include <stdlib.h>

#include <infiniband/verbs.h>

int main(int argc, char** argv) {
    int count = 0;
    struct ibv_device** devices = ibv_get_device_list(&count);
    if (devices)
        ibv_free_device_list(devices);
    return argc == 2 && count == strtol(argv[1], NULL, 10) ? EXIT_SUCCESS : EXIT_FAILURE;
}
