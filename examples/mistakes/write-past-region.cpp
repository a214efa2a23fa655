// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A write begins inside the peer's region, and ends beyond it.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 4096, server);
    request.wr.rdma.remote_addr += buffer_size - 4000;
    client.run(request);
}
