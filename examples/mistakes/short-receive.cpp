// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receive is shorter than the message.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    server.post_receive(100);
    client.run(client.request(IBV_WR_SEND, 256, server));
}
