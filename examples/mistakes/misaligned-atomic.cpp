// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An atomic operation's target is not aligned to 8 bytes.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair();
    ibv_send_wr request = client.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, server);
    request.wr.atomic.remote_addr += 4;
    client.run(request);
}
