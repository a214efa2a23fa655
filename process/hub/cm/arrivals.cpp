// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a connection makes of its peer's messages. Any may be late, repeated or made up.
#include "connections.hpp"

namespace nohca::process {
namespace {

using cm::Attribute;

/// So that a peer cannot keep a connection waiting for hours.
constexpr u32 longest_service_timeout = 24;

/// 0 for one that rdma_cm does not have.
ibv_qp_type responder_type(const cm::Mad& request) {
    if (request.kind() == Attribute::sidr_req)
        return IBV_QPT_UD;
    const bool xrc = request.get(cm::req::extended_transport) == 1;
    return std::array{IBV_QPT_RC, IBV_QPT_UC, ibv_qp_type{},
                      xrc ? IBV_QPT_XRC_RECV : ibv_qp_type{}}[request.get(cm::req::transport)];
}

Offer offer_in_request(const cm::Mad& mad) {
    namespace req = cm::req;
    if (mad.kind() == Attribute::sidr_req)
        return {.private_data = mad.get(cm::sidr_req::private_data)};
    return {.qp = mad.get(req::qp),
            .responder_resources = mad.get<u8>(req::initiator_depth),
            .initiator_depth = mad.get<u8>(req::responder_resources),
            .retry_count = mad.get<u8>(req::retry_count),
            .rnr_retry = mad.get<u8>(req::rnr_retry),
            .flow_control = mad.get<bool>(req::flow_control),
            .srq = mad.get<bool>(req::srq),
            .private_data = mad.get(req::private_data),
            .ece_vendor = mad.get(req::ece_vendor),
            .ece_options = mad.get(cm::ece_options)};
}

} // namespace

void Connections::receive(const Path& path, const cm::Mad& mad) {
    if (mad.get(cm::versions_and_method) != cm::cm_send)
        return;
    if (mad.kind() == Attribute::req || mad.kind() == Attribute::sidr_req)
        take_request(path, mad);
    else if (Connection* connection = addressee(path, mad))
        take_for(*connection, mad);
    else
        take_stray(path, mad);
}

Connection* Connections::addressee(const Path& path, const cm::Mad& mad) {
    const bool datagram = mad.kind() == Attribute::sidr_rep;
    const u32 sender = datagram ? 0 : mad.get(cm::senders_id);
    u32 id = mad.get(datagram ? cm::sidr_rep::receivers_id : cm::receivers_id);
    if (const auto known = requested_.find({path.peer, sender});
        id == 0 && mad.kind() == Attribute::rej && known != requested_.end())
        id = known->second;
    const auto found = all_.find(id);
    if (found == all_.end())
        return nullptr;
    Connection& connection = found->second;
    const bool fits = connection.path.peer == path.peer && connection.is_datagram() == datagram &&
                      (connection.state == State::req_sent || connection.peer_id == sender);
    return fits ? &connection : nullptr;
}

void Connections::take_request(const Path& path, const cm::Mad& mad) {
    const u32 peer_id = mad.get(cm::senders_id);
    if (const auto known = requested_.find({path.peer, peer_id}); known != requested_.end()) {
        const Connection& connection = all_.at(known->second);
        if (connection.state == State::req_received && !connection.is_datagram())
            send_receipt(connection);
        else if (connection.last_sent.kind() == Attribute::rej ||
                 connection.last_sent.kind() == Attribute::sidr_rep)
            wire_.transmit(path, connection.last_sent, 0);
        return;
    }
    if (size() >= limit)
        return;

    const Offer offer = offer_in_request(mad);
    Connection& connection = add(path);
    requested_[{path.peer, peer_id}] = connection.id;
    connection.state = State::req_received;
    connection.type = responder_type(mad);
    connection.service = mad.get<u64>(cm::req::service);
    connection.peer_id = peer_id;
    connection.transaction = mad.get<u64>(cm::transaction);
    if (!connection.is_datagram()) {
        connection.path.flow_label = mad.get(cm::req::flow_label);
        connection.path.traffic_class = mad.get<u8>(cm::req::traffic_class);
        connection.path.mtu = mad.get<u8>(cm::req::mtu);
        connection.path.ack_timeout = mad.get<u8>(cm::req::ack_timeout);
        connection.peer_qp = offer.qp;
        connection.peer_psn = mad.get(cm::req::psn);
        connection.responder_resources = offer.responder_resources;
        connection.initiator_depth = offer.initiator_depth;
        connection.retry_count = offer.retry_count;
        connection.rnr_retry = offer.rnr_retry;
    }

    if (connection.type == ibv_qp_type{})
        reject(connection, cm::rej::invalid_transport, {});
    else if (connection.path.mtu < IBV_MTU_256 || connection.path.mtu > path.mtu)
        reject(connection, cm::rej::invalid_mtu, {});
    else if (users_.hear_request(connection, offer) == Users::Reception::nobody_listens)
        reject(connection, cm::rej::invalid_service_id, {});
    // The peer of a listener that is busy will ask again.
    if (!connection.owner)
        remove(connection);
}

void Connections::take_reply(Connection& connection, const cm::Mad& mad) {
    namespace rep = cm::rep;
    u32 ece_vendor = 0;
    for (const cm::Field field : rep::ece_vendor)
        ece_vendor = ece_vendor << 8 | mad.get(field);
    const Offer offer{.qp = mad.get(connection.type == IBV_QPT_XRC_SEND ? rep::xrc_qp : rep::qp),
                      .responder_resources = mad.get<u8>(rep::initiator_depth),
                      .initiator_depth = mad.get<u8>(rep::responder_resources),
                      .rnr_retry = mad.get<u8>(rep::rnr_retry),
                      .flow_control = mad.get<bool>(rep::flow_control),
                      .srq = mad.get<bool>(rep::srq),
                      .private_data = mad.get(rep::private_data),
                      .ece_vendor = ece_vendor,
                      .ece_options = mad.get(cm::ece_options)};
    connection.peer_id = mad.get(cm::senders_id);
    connection.peer_qp = offer.qp;
    connection.peer_psn = mad.get(rep::psn);
    connection.responder_resources = offer.responder_resources;
    connection.initiator_depth = offer.initiator_depth;
    connection.rnr_retry = offer.rnr_retry;
    connection.path.ack_timeout =
        std::max(connection.path.ack_timeout, mad.get<u8>(rep::ack_delay));
    enter(connection, State::rep_received);
    tell(connection, News::answered, 0, offer);
}

void Connections::take_datagram_reply(Connection& connection, const cm::Mad& mad) {
    namespace rep = cm::sidr_rep;
    const int status = mad.get<u8>(rep::status);
    enter(connection, State::ended);
    tell(connection, status == 0 ? News::established : News::unreachable, status,
         {.qp = mad.get(rep::qp),
          .qkey = mad.get(rep::qkey),
          .private_data = mad.get(rep::private_data)});
}

void Connections::take_for(Connection& connection, const cm::Mad& mad) {
    const State state = connection.state;
    switch (mad.kind()) {
    case Attribute::mra:
        if (state == State::req_sent || state == State::rep_sent)
            connection.patience = duration_of(std::clamp(
                mad.get(cm::mra::service_timeout), response_timeout, longest_service_timeout));
        break;
    case Attribute::rep:
        if (state == State::req_sent)
            take_reply(connection, mad);
        else if (state == State::rep_received)
            send_receipt(connection);
        else if (state == State::established && connection.requested_here)
            send(connection, connection.last_sent);
        break;
    case Attribute::sidr_rep:
        if (state == State::req_sent)
            take_datagram_reply(connection, mad);
        break;
    case Attribute::rtu:
        take_as_established(connection);
        break;
    case Attribute::rej:
        if (state >= State::dreq_received)
            break;
        enter(connection, state >= State::rep_received ? State::time_wait : State::ended);
        tell(connection, News::rejected, mad.get<u16>(cm::rej::reason),
             {.private_data = mad.get(cm::rej::private_data)});
        break;
    case Attribute::dreq:
        if (state >= State::time_wait)
            return take_stray(connection.path, mad);
        if (mad.get(cm::dreq::receivers_qp) != connection.qp ||
            (state != State::rep_sent && state != State::established && state != State::dreq_sent))
            break;
        connection.transaction = mad.get<u64>(cm::transaction);
        enter(connection, State::dreq_received);
        // The program has had its say already.
        if (state == State::dreq_sent)
            disconnect(connection);
        tell(connection, News::disconnected);
        break;
    case Attribute::drep:
        if (state != State::dreq_sent)
            break;
        enter(connection, State::time_wait);
        tell(connection, News::disconnected);
        break;
    default:
        break;
    }
}

/// The sender would otherwise repeat it for a minute.
void Connections::take_stray(const Path& path, const cm::Mad& mad) {
    const Connection none{.id = mad.get(cm::receivers_id),
                          .peer_id = mad.get(cm::senders_id),
                          .transaction = mad.get<u64>(cm::transaction)};
    if (mad.kind() == Attribute::dreq)
        wire_.transmit(path, message(none, Attribute::drep), 0);
    else if (mad.kind() == Attribute::rep)
        wire_.transmit(path,
                       message(none, Attribute::rej)
                           .set(cm::rej::message, 1)
                           .set(cm::rej::reason, cm::rej::invalid_comm_id),
                       0);
}

} // namespace nohca::process
