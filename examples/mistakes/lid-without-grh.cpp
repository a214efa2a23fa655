// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The peer is addressed by LID, as on InfiniBand.
#include "helper.hpp"

int main() {
    End client;
    End server;
    server.connect(server.settings_for(client));
    ibv_qp_attr settings = client.settings_for(server);
    settings.ah_attr = {.dlid = 1, .port_num = 1};
    client.connect(settings);
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
