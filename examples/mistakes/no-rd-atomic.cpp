// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A QP reads although its max_rd_atomic was left at 0.
#include "helper.hpp"

int main() {
    End client;
    End server;
    server.connect(server.settings_for(client));
    ibv_qp_attr settings = client.settings_for(server);
    settings.max_rd_atomic = 0;
    client.connect(settings);
    client.run(client.request(IBV_WR_RDMA_READ, 64, server));
}
