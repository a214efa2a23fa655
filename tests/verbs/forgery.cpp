// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A QP for a test to aim a hand-made packet at.
#include <arpa/inet.h>
#include <cstdio>

#include "support/traffic.hpp"

using namespace checks;

namespace {

ibv_gid gid_argument(const std::string& name) {
    const std::string address = argument(name);
    ibv_gid gid{};
    EXPECT(inet_pton(AF_INET6, ((address.contains(':') ? "" : "::ffff:") + address).c_str(), &gid));
    return gid;
}

} // namespace

/// own=ADDRESS peer=ADDRESS. Prints its QP, address and R_Key, and then whether a write has landed.
PROGRAM(await_one_packet) {
    const Link link(rig);
    move_to(link.to, IBV_QPS_RESET);
    connect(link.to, link.from->qp_num,
            {Rig::route(rig.index_of(gid_argument("own")), gid_argument("peer"))});
    const auto arrivals = [&] {
        return rig.counter("rx_packets") + rig.counter("rx_misaddressed");
    };
    const u64 before = arrivals();
    std::printf("target %u %lu %u %u\n", link.to->qp_num, link.target.address(),
                link.target.mr->rkey, attributes_of(link.to).rq_psn);
    for (Waiting waiting; arrivals() == before;)
        waiting.pause();
    std::puts(link.target.word(0) != 0 ? "written" : "untouched");
}
