// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A buffer is registered in another PD than the QP that sends it.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    client.region = server.new_region(full_access);
    client.run(client.request(IBV_WR_RDMA_WRITE, 64, server));
}
