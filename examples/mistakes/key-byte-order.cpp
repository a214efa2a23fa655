// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The R_Key was sent in network byte order, and never converted back.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 64, server);
    request.wr.rdma.rkey = htobe32(server.region->rkey);
    client.run(request);
}
