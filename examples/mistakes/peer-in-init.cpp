// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The client begins before the server has moved its QP to RTR.
#include "helper.hpp"

int main() {
    End client;
    End server;
    server.move_to(IBV_QPS_INIT, server.settings_for(client));
    client.connect(client.settings_for(server));
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
