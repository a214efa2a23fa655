// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The two ends choose different path MTUs. Short messages would work.
#include "helper.hpp"

int main() {
    End client;
    End server;
    client.connect(client.settings_for(server));
    ibv_qp_attr settings = server.settings_for(client);
    settings.path_mtu = IBV_MTU_512;
    server.connect(settings);
    client.run(client.request(IBV_WR_RDMA_WRITE, 4096, server));
}
