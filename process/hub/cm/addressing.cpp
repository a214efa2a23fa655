// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Binding an id, resolving its destination, and multicast groups.
#include "manager.hpp"

namespace nohca::process {
namespace {

constexpr u8 default_ack_timeout = 17;
constexpr u32 flow_label_mask = 0xfffff;

Endpoint endpoint_in(const __kernel_sockaddr_storage& storage) {
    const auto whole = load_from<Endpoint>(bytes_of(storage).data());
    Endpoint clean{};
    clean.any.sa_family = whole.family();
    std::copy_n(bytes_of(whole).begin(), whole.size(), bytes_of(clean).begin());
    return clean;
}

Endpoint wildcard_of(sa_family_t family) {
    Endpoint made{};
    made.any.sa_family = family;
    return made;
}

} // namespace

Path ConnectionManager::path_between(const hw::Gid& own, const hw::Gid& peer) const {
    return {.own = gid_for(directory_, own),
            .peer = gid_for(directory_, peer),
            .hop_limit = route_hop_limit,
            .mtu = raw(hw::path_mtu_for(directory_.mtu)),
            .ack_timeout = default_ack_timeout};
}

void ConnectionManager::bind(Id& id, const Endpoint& address) {
    require(id.state == Id::State::idle);
    require(address.is_ip(), EAFNOSUPPORT);
    require(address.is_wildcard() || directory_.has(gid_for(directory_, address.gid())),
            EADDRNOTAVAIL);
    id.source = address;
    if (const int error = ports_.take(id)) {
        id.source = {};
        throw Failure{error};
    }
    id.path = path_between(id.has_device() ? address.gid() : hw::Gid{}, {});
    id.state = Id::State::bound;
}

void ConnectionManager::bind_address(Command& command) {
    const auto request = command.as<rdma_ucm_bind>();
    Id& id = find(command.channel, request.id);
    // librdmacm tries that at its start, to learn which commands there are. Such an id can do no
    // more.
    constexpr size_t ib_address_offset = 8;
    if (request.addr.ss_family == AF_IB && id.port_space == RDMA_PS_IB &&
        load_from<hw::Gid>(&bytes_of(request.addr)[ib_address_offset]) == hw::Gid{} &&
        id.state == Id::State::idle) {
        id.state = Id::State::bound;
        return;
    }
    bind(id, endpoint_in(request.addr));
}

int ConnectionManager::choose_source(Id& id, Command& command) const {
    const hw::Gid& routed = command.call.source;
    const hw::Gid peer = gid_for(directory_, id.destination.gid());
    const bool local = directory_.has(peer);
    hw::Gid own = id.has_device() ? id.source.gid() : local ? peer : routed;
    if (own == hw::Gid{} && is_group(peer))
        own = hw::is_ipv4(peer) ? ipv4_loopback : ipv6_loopback;
    const u32 index = directory_.card_for(own).index_of(gid_for(directory_, own));
    if (index == max_addresses || hw::is_ipv4(own) != hw::is_ipv4(peer))
        return own == hw::Gid{} ? ENETUNREACH : ENODEV;
    if (!local && !is_group(peer)) {
        if (is_loopback(own) || routed == hw::Gid{})
            return ENETUNREACH;
        if (const int error = directory_.port_errors[index])
            return command.port_error = error;
    }
    id.source.set_address(own);
    id.path = path_between(own, peer);
    return 0;
}

void ConnectionManager::resolve_address(Command& command) {
    const auto request = command.as<rdma_ucm_resolve_addr>();
    Id& id = find(command.channel, request.id);
    Endpoint destination = endpoint_in(request.dst_addr);
    const Endpoint source = endpoint_in(request.src_addr);
    require(destination.is_ip(), EAFNOSUPPORT);
    if (id.state == Id::State::idle)
        bind(id, source.family() == AF_UNSPEC ? wildcard_of(destination.family()) : source);
    require(id.state == Id::State::bound && id.source.family() == destination.family());
    if (destination.is_wildcard())
        destination.set_address(destination.family() == AF_INET ? ipv4_loopback : ipv6_loopback);
    id.destination = destination;
    if (const int error = choose_source(id, command)) {
        id.destination = {};
        post(id, CmEvent::addr_error, -error);
        return;
    }
    id.state = Id::State::address_resolved;
    post(id, CmEvent::addr_resolved);
}

void ConnectionManager::resolve_route(Command& command) {
    const auto request = command.as<rdma_ucm_resolve_route>();
    Id& id = find(command.channel, request.id);
    require(id.state == Id::State::address_resolved && request.timeout_ms != 0);
    id.path.traffic_class = id.type_of_service;
    id.path.flow_label = (u32{id.source.port()} * 31 + id.destination.port()) & flow_label_mask;
    if (id.ack_timeout.value_or(0) != 0)
        id.path.ack_timeout = *id.ack_timeout;
    id.state = Id::State::route_resolved;
    post(id, CmEvent::route_resolved);
}

void ConnectionManager::join_group(Command& command) {
    const auto request = command.as<rdma_ucm_join_mcast>();
    Id& id = find(command.channel, request.id);
    const Endpoint group = endpoint_in(request.addr);
    require(request.join_flags < RDMA_MC_JOIN_FLAG_RESERVED && id.has_device() &&
            id.type == IBV_QPT_UD && id.state <= Id::State::address_resolved && group.is_ip() &&
            is_group(group.gid()));
    require(memberships_.size() < limit, ENOMEM);
    while (memberships_.contains(++last_handle_)) {
    }
    memberships_[last_handle_] = {&id};

    Path path = path_between(id.path.own, group.gid());
    path.traffic_class = id.type_of_service;
    rdma_ucm_event_resp& event = post(id, CmEvent::multicast_join);
    event.uid = request.uid;
    event.id = last_handle_;
    event.param.ud = {.qp_num = raw(hw::QpNum::multicast),
                      .qkey = rdma_udp_qkey,
                      .ah_attr = address_vector(path)};
    command.respond(bytes_of(rdma_ucm_create_id_resp{last_handle_}));
}

void ConnectionManager::leave_group(Command& command) {
    const auto found = memberships_.find(command.as<rdma_ucm_destroy_id>().id);
    require(found != memberships_.end(), ENOENT);
    require(found->second.id->channel == &command.channel);
    found->second.id->events_waiting -=
        std::erase_if(command.channel.events, [&](const Channel::Event& event) {
            return CmEvent{event.response.event} == CmEvent::multicast_join &&
                   event.response.id == found->first;
        });
    command.respond(bytes_of(rdma_ucm_destroy_id_resp{found->second.events_reported}));
    memberships_.erase(found);
}

} // namespace nohca::process
