// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A datagram is longer than the MTU.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair(IBV_QPT_UD);
    server.post_receive(buffer_size);
    client.run(client.request(IBV_WR_SEND, 5000, server));
}
