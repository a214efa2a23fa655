// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A read's own buffer was registered without IBV_ACCESS_LOCAL_WRITE.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    client.region = client.new_region(0);
    client.run(client.request(IBV_WR_RDMA_READ, 64, server));
}
