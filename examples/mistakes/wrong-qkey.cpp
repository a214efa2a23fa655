// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A datagram has another Q_Key than its receiver. The send succeeds, and nothing arrives.
#include "helper.hpp"

int main() {
    auto [client, server] = Pair(IBV_QPT_UD);
    server.post_receive(buffer_size);
    ibv_send_wr request = client.request(IBV_WR_SEND, 64, server);
    request.wr.ud.remote_qkey = 0x2222;
    client.run(request);
    server.wait(0);
}
