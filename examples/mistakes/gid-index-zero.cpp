// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The source is GID 0, which is link-local, and the destination is an IPv4 address.
#include "helper.hpp"

int main() {
    End client;
    End server;
    server.connect(server.settings_for(client));
    ibv_qp_attr settings = client.settings_for(server);
    settings.ah_attr.grh.sgid_index = 0;
    client.connect(settings);
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
