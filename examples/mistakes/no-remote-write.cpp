// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The target of a write was registered without IBV_ACCESS_REMOTE_WRITE.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    server.region = server.new_region(IBV_ACCESS_LOCAL_WRITE);
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
