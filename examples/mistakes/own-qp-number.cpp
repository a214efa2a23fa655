// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The server gives its own QP number as the destination.
#include "helper.hpp"

int main() {
    End client;
    End server;
    client.connect(client.settings_for(server));
    ibv_qp_attr settings = server.settings_for(client);
    settings.dest_qp_num = server.qp->qp_num;
    server.connect(settings);
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
