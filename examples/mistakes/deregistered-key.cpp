// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The peer deregisters its region while the client still uses the key.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 64, server);
    check(ibv_dereg_mr(server.region), "ibv_dereg_mr");
    client.run(request);
}
