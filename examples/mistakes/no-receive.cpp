// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A send arrives before any receive has been posted.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    client.run(client.request(IBV_WR_SEND, 64, server));
}
