// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Channels, the life of an id, and its events.
#include "manager.hpp"

namespace nohca::process {
namespace {

bool is_request(const Channel::Event& event) {
    return CmEvent{event.response.event} == CmEvent::connect_request;
}

/// Takes an id's events out of its channel, in their order.
std::list<Channel::Event> take_events(Id& id) {
    std::list<Channel::Event>& events = id.channel->events;
    std::list<Channel::Event> taken;
    for (auto next = events.begin(); next != events.end() && taken.size() < id.events_waiting;) {
        if (const auto event = next++; event->counted_by == &id)
            taken.splice(taken.end(), events, event);
    }
    return taken;
}

} // namespace

ConnectionManager::ConnectionManager(const Directory& directory, Connections::Wire& wire,
                                     std::function<void(ChannelId)> wake, u32 seed)
    : directory_(directory), wake_(std::move(wake)),
      connections_(wire, *this, node_guid(directory.cards[0].mac), seed), ports_(seed) {}

bool ConnectionManager::open(ChannelId name) {
    return channels_.try_emplace(name, Channel{name}).second;
}

void ConnectionManager::close(ChannelId name) {
    Channel& channel = channels_.at(name);
    channel.events.clear();
    while (!channel.ids.empty())
        destroy(ids_.at(*channel.ids.begin()));
    channels_.erase(name);
}

ConnectionManager::Result ConnectionManager::run(const CmCall& call, ConstBytes command) {
    const auto channel = channels_.find(call.channel);
    if (channel == channels_.end() || command.size() < sizeof(rdma_ucm_cmd_hdr))
        return {channel == channels_.end() ? ENODEV : EINVAL};
    channel->second.process = call.process;
    Command running{call, channel->second, command.subspan(sizeof(rdma_ucm_cmd_hdr))};
    Result result{};
    try {
        dispatch(load_from<rdma_ucm_cmd_hdr>(command.data()).cmd, running);
        result.response = std::move(running.response);
    } catch (const Failure& failure) {
        result.error = failure.error;
    }
    result.tokens = {has_spare_token(call.channel), has_spare_token(call.former),
                     running.port_error};
    return result;
}

/// librdmacm has older forms of some, which it uses only where AF_IB is unknown.
void ConnectionManager::dispatch(u32 code, Command& command) {
    switch (code) {
    case RDMA_USER_CM_CMD_CREATE_ID:
        return create_id(command);
    case RDMA_USER_CM_CMD_DESTROY_ID:
        return destroy_id(command);
    case RDMA_USER_CM_CMD_GET_EVENT:
        return get_event(command);
    case RDMA_USER_CM_CMD_MIGRATE_ID:
        return migrate(command);
    case RDMA_USER_CM_CMD_SET_OPTION:
        return set_option(command);
    case RDMA_USER_CM_CMD_BIND:
        return bind_address(command);
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
        return resolve_address(command);
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
        return resolve_route(command);
    case RDMA_USER_CM_CMD_JOIN_MCAST:
        return join_group(command);
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
        return leave_group(command);
    case RDMA_USER_CM_CMD_LISTEN:
        return listen(command);
    case RDMA_USER_CM_CMD_CONNECT:
        return connect(command);
    case RDMA_USER_CM_CMD_ACCEPT:
        return accept(command);
    case RDMA_USER_CM_CMD_REJECT:
        return reject(command);
    case RDMA_USER_CM_CMD_NOTIFY:
        return notify(command);
    case RDMA_USER_CM_CMD_DISCONNECT:
        return connections_.disconnect(
            connection_of(command, command.as<rdma_ucm_disconnect>().id));
    case RDMA_USER_CM_CMD_QUERY:
        return query(command);
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
        return describe_qp(command);
    default:
        throw Failure{ENOSYS};
    }
}

Id& ConnectionManager::find(const Channel& channel, u32 handle) {
    const auto found = ids_.find(handle);
    require(found != ids_.end(), ENOENT);
    require(found->second.channel == &channel);
    return found->second;
}

Id& ConnectionManager::add_id(Channel& channel, u16 port_space, ibv_qp_type type) {
    while (ids_.contains(++last_handle_)) {
    }
    channel.ids.insert(last_handle_);
    return ids_[last_handle_] = {
               .handle = last_handle_, .channel = &channel, .port_space = port_space, .type = type};
}

void ConnectionManager::destroy(Id& id) {
    for (const Channel::Event& event : take_events(id)) {
        if (const auto request = ids_.find(event.response.id);
            is_request(event) && request != ids_.end())
            destroy(request->second);
    }
    std::erase_if(memberships_, [&](const auto& each) { return each.second.id == &id; });
    if (id.connection)
        connections_.abandon(*id.connection);
    ports_.release(id);
    id.channel->ids.erase(id.handle);
    ids_.erase(id.handle);
}

rdma_ucm_event_resp& ConnectionManager::post(Id& id, CmEvent event, int status) {
    id.channel->events.push_back({&id,
                                  {.uid = id.uid,
                                   .id = id.handle,
                                   .event = raw(event),
                                   .status = static_cast<u32>(status)}});
    ++id.events_waiting;
    signal(*id.channel);
    return id.channel->events.back().response;
}

void ConnectionManager::signal(Channel& channel) {
    if (!channel.events.empty() && !std::exchange(channel.has_token, true))
        wake_(channel.name);
}

bool ConnectionManager::has_spare_token(ChannelId name) {
    const auto found = channels_.find(name);
    if (found == channels_.end() || !found->second.has_token)
        return false;
    // A token wakes only one thread, so another is sent for the events that are left.
    found->second.has_token = false;
    signal(found->second);
    return true;
}

void ConnectionManager::create_id(Command& command) {
    const auto request = command.as<rdma_ucm_create_id>();
    const bool datagram = request.ps == RDMA_PS_UDP || request.ps == RDMA_PS_IPOIB;
    require(datagram || request.ps == RDMA_PS_TCP ||
            (request.ps == RDMA_PS_IB && request.qp_type <= IBV_QPT_XRC_RECV));
    require(ids_.size() < limit, ENOMEM);
    Id& id = add_id(command.channel, request.ps,
                    datagram                    ? IBV_QPT_UD
                    : request.ps == RDMA_PS_TCP ? IBV_QPT_RC
                                                : static_cast<ibv_qp_type>(request.qp_type));
    id.uid = request.uid;
    command.respond(bytes_of(rdma_ucm_create_id_resp{id.handle}));
}

void ConnectionManager::destroy_id(Command& command) {
    Id& id = find(command.channel, command.as<rdma_ucm_destroy_id>().id);
    require(command.call.option == 0 || id.events_waiting == 0, EBUSY);
    command.respond(bytes_of(rdma_ucm_destroy_id_resp{id.events_reported}));
    destroy(id);
}

void ConnectionManager::get_event(Command& command) {
    require(!command.channel.events.empty(), EAGAIN);
    const Channel::Event event = command.channel.events.front();
    command.channel.events.pop_front();
    --event.counted_by->events_waiting;
    ++event.counted_by->events_reported;
    if (is_request(event))
        ++event.counted_by->backlog;
    if (CmEvent{event.response.event} == CmEvent::multicast_join)
        ++memberships_.at(event.response.id).events_reported;
    command.respond(bytes_of(event.response));
}

void ConnectionManager::migrate(Command& command) {
    const auto former = channels_.find(command.call.former);
    require(former != channels_.end());
    Id& id = find(former->second, command.as<rdma_ucm_migrate_id>().id);
    const auto move = [&](Id& moved) {
        std::exchange(moved.channel, &command.channel)->ids.erase(moved.handle);
        command.channel.ids.insert(moved.handle);
    };
    for (const Channel::Event& event : take_events(id)) {
        command.channel.events.push_back(event);
        // Only one that the program has not seen, and so has no events.
        if (const auto request = ids_.find(event.response.id);
            is_request(event) && request != ids_.end() && request->second.uid == 0)
            move(request->second);
    }
    move(id);
    signal(command.channel);
    command.respond(bytes_of(rdma_ucm_migrate_resp{id.events_reported}));
}

void ConnectionManager::set_option(Command& command) {
    const auto request = command.as<rdma_ucm_set_option>();
    Id& id = find(command.channel, request.id);
    const u32 value = command.call.option;
    require(request.level == RDMA_OPTION_ID && request.optname <= RDMA_OPTION_ID_ACK_TIMEOUT,
            ENOSYS);
    const bool is_flag =
        request.optname == RDMA_OPTION_ID_REUSEADDR || request.optname == RDMA_OPTION_ID_AFONLY;
    require(request.optlen == (is_flag ? sizeof(int) : sizeof(u8)));
    switch (request.optname) {
    case RDMA_OPTION_ID_TOS:
        id.type_of_service = static_cast<u8>(value);
        break;
    case RDMA_OPTION_ID_REUSEADDR:
        require(id.state == Id::State::idle || (value != 0 && id.state != Id::State::listening));
        id.reuses_address = value != 0;
        break;
    case RDMA_OPTION_ID_AFONLY:
        require(id.state <= Id::State::bound);
        id.one_family = value != 0;
        break;
    default:
        require(id.type == IBV_QPT_RC || id.type == IBV_QPT_XRC_SEND);
        id.ack_timeout = static_cast<u8>(value);
    }
}

} // namespace nohca::process
