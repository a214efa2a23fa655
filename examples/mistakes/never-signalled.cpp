// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// No request is signalled, so the send queue never empties.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_RDMA_WRITE, 64, server);
    request.send_flags = 0;
    for (int count = 0; count < 1000; ++count)
        client.post(request);
}
