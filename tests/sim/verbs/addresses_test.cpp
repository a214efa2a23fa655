// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Paths: which are refused, and what of them reaches the wire.
#include "verbs.hpp"

namespace nohca::sim {
namespace {

NOHCA_FOR_EACH_CALLER(Addresses);

TEST_P(Addresses, NeedAGrhAndAGoodSourceGid) {
    Qp& qp = a.create_qp();
    const nohca_qp_attr good = qp.attributes_towards(b.create_qp());
    qp.move_to(QpState::init, good);
    const auto refused = [&](const nohca_path& path, bool needs_table) {
        nohca_qp_attr bad = good;
        bad.path = path;
        EXPECT_REFUSED(EINVAL, qp.move_to(QpState::rtr, bad));
        const nohca_qp_attr after = qp.query();
        EXPECT_TRUE(after.state == raw(QpState::init) && after.remote_qp == 0);

        // An address handle takes no command, so the GID table is checked when it is used.
        Qp& sender = datagram_qp(a);
        EXPECT_REFUSED(needs_table ? 0 : EINVAL, sender.post({.to = Destination{path}}));
        if (needs_table)
            expect_one(sender.send_cq(), {0, Status::local_qp_operation, Cause::bad_source_gid});
    };
    nohca_path path = good.path;
    path.has_grh = false;
    refused(path, false);
    path.has_grh = true;
    nohca_core_clear_gid(a.core(), raw(GidIndex::vlan));
    // Cleared, never set, the table's last, and of the other IP version.
    for (const u32 index : {2U, 3U, a.host().caps().max_gids - 1, 1U}) {
        SCOPED_TRACE(index);
        path.source_index = index;
        refused(path, true);
    }
    qp.move_to(QpState::rtr, good);
}

TEST_P(Addresses, ReachTheWireAndComeBackFromQuery) {
    std::vector<firmware::Route> seen;
    intercept([&](Burst& packet) {
        if (packet.route->source_mac == a.host().mac())
            seen.push_back(*packet.route);
        return true;
    });
    for (const GidIndex gid : {GidIndex::ipv4, GidIndex::ipv6, GidIndex::vlan}) {
        Qp& client = a.create_qp();
        Qp& server = b.create_qp();
        nohca_qp_attr attributes = client.attributes_towards(server, {.gid = gid});
        nohca_path& path = attributes.path;
        path.traffic_class = 0xa8;
        path.hop_limit = 33;
        path.service_level = 6;
        path.flow_label = 0xabcde;
        client.bring_up(attributes);
        server.bring_up(server.attributes_towards(client, {.gid = gid}));

        // A request, an acknowledgement and a datagram.
        seen.clear();
        EXPECT_TRUE(client.run(write(1)).ok());
        EXPECT_TRUE(server.run({.opcode = Op::write}).ok());
        datagram_qp(a).post({.to = Destination{path, server.number()}});
        settle();
        ASSERT_EQ(seen.size(), 3U);
        for (const firmware::Route& route : seen) {
            EXPECT_TRUE(route.source == a.host().gid(gid) &&
                        route.destination == b.host().gid(gid));
            // A connection asks for ECN marks.
            EXPECT_TRUE(route.traffic_class == (&route == &seen.back() ? 0xa8 : 0xaa) &&
                        route.hop_limit == 33);
            EXPECT_EQ(route.flow_label, gid == GidIndex::ipv6 ? 0xabcdeU : 0);
            // IPv4 has no flow label, but the UDP source port comes from it as in Linux.
            EXPECT_EQ(route.udp_source_port, 0xc000 | (0x3cde ^ 0x2a));
            EXPECT_EQ(route.vlan, gid == GidIndex::vlan ? test_vlan : hw::no_vlan);
            EXPECT_EQ(route.priority, gid == GidIndex::vlan ? 6 : 0);
        }

        const nohca_path got = client.query().path;
        EXPECT_TRUE(got.has_grh && got.source_index == raw(gid) && got.traffic_class == 0xa8 &&
                    got.hop_limit == 33 && got.service_level == 6 && got.flow_label == 0xabcde);
        EXPECT_EQ(std::to_array(got.destination), b.host().gid(gid));
    }
}

TEST_P(Addresses, DatagramsFollowTheGidTable) {
    Qp& sender = datagram_qp(a);
    Qp& receiver = datagram_qp(b);
    receiver.post_receive(1, {remote.sge()});
    const Send request{.to = receiver.address(GidIndex::vlan)};
    const auto put_on = [&](u16 vlan) {
        check(nohca_core_set_gid(b.core(), 9, b.host().gid(GidIndex::vlan).data(),
                                 b.host().mac().data(), vlan));
    };
    nohca_core_clear_gid(b.core(), raw(GidIndex::vlan));
    sender.post(request);
    expect_completions(receiver.receive_cq(), {});
    put_on(test_vlan + 1);
    sender.post(request);
    expect_completions(receiver.receive_cq(), {});
    put_on(test_vlan);
    sender.post(request);
    expect_one(receiver.receive_cq(), {1});
}

TEST_P(Addresses, AConnectedQpHearsOnlyItsPeer) {
    const Pair pair = connect(a, b, {.psn = 0});
    Process& c = caller_on(world.add_host());
    Qp& stranger = c.create_qp();
    stranger.bring_up(stranger.attributes_towards(pair.server, {.timeout = 10, .retry_count = 0}));
    const Send request{
        .opcode = Op::write, .sges = {c.create_region(8).randomize().sge()}, .remote = remote.at()};
    EXPECT_EQ(stranger.run(request).status, Status::retries_exceeded);
    EXPECT_TRUE(is_zero(remote.bytes()));
    EXPECT_TRUE(pair.client.run(write(1)).ok());
}

} // namespace
} // namespace nohca::sim
