// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The region allows reads, but the QP's own access flags do not.
#include "helper.hpp"

int main() {
    End client;
    End server;
    client.connect(client.settings_for(server));
    ibv_qp_attr settings = server.settings_for(client);
    settings.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    server.connect(settings);
    client.run(client.request(IBV_WR_RDMA_READ, 64, server));
}
