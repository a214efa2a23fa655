// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A read gives an offset into the peer's region, where verbs wants an address.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_RDMA_READ, 64, server);
    request.wr.rdma.remote_addr = 128;
    client.run(request);
}
