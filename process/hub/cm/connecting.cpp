// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Listening, connecting and accepting, and the events that come of it.
#include "manager.hpp"

namespace nohca::process {
namespace {

using News = Connections::News;

constexpr u32 max_backlog = 1024;
constexpr u8 max_retries = 7;
/// Programs such as perftest count on a server's rdma_listen being quicker than its client's way
/// through rdma_connect, as it is with a card. Here either may have to wait for a CPU.
constexpr Time listener_grace = 100 * firmware::millisecond;

/// What a request's private data starts with: annex A11 of the InfiniBand specification.
struct IpHeader {
    static hw::Gid on_wire(const Endpoint& address) {
        hw::Gid gid = address.gid();
        if (address.family() == AF_INET)
            gid[10] = gid[11] = 0;
        return gid;
    }
    Endpoint endpoint(hw::Gid gid, u16 port) const {
        if (ip_version == ipv4)
            std::copy_n(ipv4_loopback.begin(), 12, gid.begin());
        return Endpoint::of(gid, port);
    }

    static constexpr u8 ipv4 = 4 << 4;
    static constexpr u8 ipv6 = 6 << 4;

    u8 version;
    u8 ip_version;
    be16 source_port;
    hw::Gid source;
    hw::Gid destination;
};
static_assert(sizeof(IpHeader) == 36);

/// For a connect or an accept.
Offer offer_in(const auto& request) {
    const rdma_ucm_conn_param& given = request.conn_param;
    return {.qp = given.qp_num & raw(hw::QpNum::multicast),
            .qkey = given.qkey != 0 ? given.qkey : rdma_udp_qkey,
            .responder_resources = given.responder_resources,
            .initiator_depth = given.initiator_depth,
            .retry_count = std::min(given.retry_count, max_retries),
            .rnr_retry = std::min(given.rnr_retry_count, max_retries),
            .flow_control = given.flow_control != 0,
            .srq = given.srq != 0,
            .private_data = bytes_of(given.private_data).first(given.private_data_len),
            .ece_vendor = request.ece.vendor_id,
            .ece_options = request.ece.attr_mod};
}

void describe_offer(rdma_ucm_event_resp& event, const Offer& offer, bool datagram) {
    const auto add_private_data = [&](auto& param) {
        param.private_data_len = static_cast<u8>(offer.private_data.size());
        std::ranges::copy(offer.private_data, bytes_of(param.private_data).begin());
    };
    event.ece = {offer.ece_vendor, offer.ece_options};
    if (datagram)
        add_private_data(event.param.ud = {.qp_num = offer.qp, .qkey = offer.qkey});
    else
        add_private_data(event.param.conn = {.qp_num = offer.qp,
                                             .srq = offer.srq,
                                             .responder_resources = offer.responder_resources,
                                             .initiator_depth = offer.initiator_depth,
                                             .flow_control = offer.flow_control,
                                             .retry_count = offer.retry_count,
                                             .rnr_retry_count = offer.rnr_retry});
}

} // namespace

Connection& ConnectionManager::connection_of(const Command& command, u32 handle) {
    Connection* connection = find(command.channel, handle).connection;
    require(connection != nullptr);
    return *connection;
}

void ConnectionManager::listen(Command& command) {
    const auto request = command.as<rdma_ucm_listen>();
    Id& id = find(command.channel, request.id);
    if (id.state == Id::State::idle)
        bind(id, Endpoint{.v4 = {.sin_family = AF_INET}});
    require(id.state == Id::State::bound);
    require(id.has_port, EAFNOSUPPORT);
    if (const int error = ports_.take_for_listening(id))
        throw Failure{error};
    id.backlog = request.backlog == 0 ? max_backlog : std::min(request.backlog, max_backlog);
    id.state = Id::State::listening;
}

void ConnectionManager::connect(Command& command) {
    const auto request = command.as<rdma_ucm_connect>();
    Id& id = find(command.channel, request.id);
    require(request.conn_param.valid != 0 && id.state == Id::State::route_resolved);
    require(id.type == IBV_QPT_RC || id.type == IBV_QPT_UC || id.type == IBV_QPT_UD ||
            id.type == IBV_QPT_XRC_SEND);
    Offer offer = offer_in(request);
    const IpHeader header{.ip_version =
                              id.source.family() == AF_INET ? IpHeader::ipv4 : IpHeader::ipv6,
                          .source_port = id.source.port(),
                          .source = IpHeader::on_wire(id.source),
                          .destination = IpHeader::on_wire(id.destination)};
    const std::vector<std::byte> private_data = joined(bytes_of(header), offer.private_data);
    require(private_data.size() <=
            (id.type == IBV_QPT_UD ? cm::sidr_req::private_data : cm::req::private_data).length);
    offer.private_data = private_data;
    const bool is_early =
        directory_.has(id.path.peer) && !ports_.listener_for(id.port_space, id.destination);
    id.connection =
        connections_.connect(id, id.type, u64{id.port_space} << 16 | id.destination.port(), id.path,
                             offer, command.call.process, is_early ? listener_grace : 0);
    require(id.connection != nullptr, ENOMEM);
    id.state = Id::State::connecting;
}

void ConnectionManager::accept(Command& command) {
    const auto request = command.as<rdma_ucm_accept>();
    Connection& connection = connection_of(command, request.id);
    if (request.conn_param.valid == 0)
        return require(connections_.confirm(connection));
    const Offer offer = offer_in(request);
    if (offer.private_data.size() >
        (connection.is_datagram() ? cm::sidr_rep::private_data : cm::rep::private_data).length) {
        connections_.reject(connection, cm::rej::consumer_defined, {});
        throw Failure{EINVAL};
    }
    require(connections_.accept(connection, offer));
    connection.owner->uid = request.uid;
}

void ConnectionManager::reject(Command& command) {
    const auto request = command.as<rdma_ucm_reject>();
    Connection& connection = connection_of(command, request.id);
    const u32 reason = request.reason == 0 ? cm::rej::consumer_defined : request.reason;
    require(reason == cm::rej::consumer_defined || reason == cm::rej::vendor_option);
    require(request.private_data_len <=
            (connection.is_datagram() ? cm::sidr_rep::private_data : cm::rej::private_data).length);
    require(connections_.reject(connection, reason,
                                bytes_of(request.private_data).first(request.private_data_len)));
}

void ConnectionManager::notify(Command& command) {
    const auto request = command.as<rdma_ucm_notify>();
    Connection& connection = connection_of(command, request.id);
    require(request.event == IBV_EVENT_COMM_EST);
    require(connection.state != Connection::State::established, EISCONN);
    require(connections_.take_as_established(connection));
}

ConnectionManager::Reception ConnectionManager::hear_request(Connection& connection,
                                                             const Offer& offer) {
    const auto header = load_from<IpHeader>(offer.private_data.data());
    const Endpoint own = header.endpoint(header.destination, static_cast<u16>(connection.service));
    const Endpoint peer = header.endpoint(header.source, header.source_port);
    // Another machine must not reach a listener on 127.0.0.1 by saying that it is calling there.
    if (header.version != 0 ||
        (header.ip_version != IpHeader::ipv4 && header.ip_version != IpHeader::ipv6) ||
        connection.service >> 32 != 0 || gid_for(directory_, own.gid()) != connection.path.own ||
        gid_for(directory_, peer.gid()) != connection.path.peer)
        return Reception::nobody_listens;
    Id* listener = ports_.listener_for(static_cast<u16>(connection.service >> 16), own);
    if (!listener || (listener->type != connection.type && listener->type != ibv_qp_type{}))
        return Reception::nobody_listens;
    if (listener->backlog == 0 || ids_.size() >= limit)
        return Reception::busy;
    --listener->backlog;

    Id& id = add_id(*listener->channel, listener->port_space, connection.type);
    id.state = Id::State::connecting;
    id.source = own;
    id.destination = peer;
    id.path = connection.path;
    id.connection = &connection;
    connection.owner = &id;

    rdma_ucm_event_resp& event = post(*listener, CmEvent::connect_request);
    event.id = id.handle;
    Offer programs = offer;
    programs.private_data = offer.private_data.subspan(sizeof(header));
    describe_offer(event, programs, connection.is_datagram());
    return Reception::taken;
}

void ConnectionManager::hear(Id& owner, News news, int status, const Offer& offer) {
    // The program has no name yet for a request that it has not accepted. Accepting will fail.
    if (owner.uid == 0)
        return;
    constexpr std::array events{CmEvent::connect_response, CmEvent::established,
                                CmEvent::rejected,         CmEvent::unreachable,
                                CmEvent::disconnected,     CmEvent::timewait_exit};
    rdma_ucm_event_resp& event = post(owner, events[raw(news)], status);
    describe_offer(event, offer, owner.type == IBV_QPT_UD);
    if (owner.type == IBV_QPT_UD && news == News::established)
        event.param.ud.ah_attr = address_vector(owner.path);
}

} // namespace nohca::process
