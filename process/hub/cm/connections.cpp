// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a connection sends when its program acts, and when its timer runs out.
#include "connections.hpp"

#include "firmware/base/limits.hpp"

namespace nohca::process {
namespace {

using cm::Attribute;

constexpr u32 psn_mask = 0xffffff;
constexpr u32 permissive_lids = 0xffffffff;
constexpr u32 service_timeout = 24;
/// A listener on this fabric whose backlog was full is asked again this soon.
constexpr Time local_patience = 250 * firmware::millisecond;

void describe_request(cm::Mad& mad, const Connection& connection, const Offer& offer) {
    namespace req = cm::req;
    const Path& path = connection.path;
    const bool xrc = connection.type == IBV_QPT_XRC_SEND;
    mad.set(req::qp, offer.qp)
        .set(req::ece_vendor, offer.ece_vendor & 0xffffff)
        .set(cm::ece_options, offer.ece_options)
        .set(req::initiator_depth, offer.initiator_depth)
        .set(req::remote_response_timeout, response_timeout)
        .set(req::transport, xrc                             ? 3
                             : connection.type == IBV_QPT_UC ? 1
                                                             : 0)
        .set(req::extended_transport, xrc ? 1 : 0)
        .set(req::flow_control, offer.flow_control ? 1 : 0)
        .set(req::psn, connection.psn)
        .set(req::local_response_timeout, response_timeout)
        .set(req::pkey, hw::default_pkey)
        .set(req::mtu, path.mtu)
        .set(req::cm_retries, cm_retries)
        .set(req::lids, permissive_lids)
        .set(req::senders_gid, bytes_of(path.own))
        .set(req::receivers_gid, bytes_of(path.peer))
        .set(req::flow_label, path.flow_label)
        .set(req::traffic_class, path.traffic_class)
        .set(req::hop_limit, path.hop_limit)
        .set(req::ack_timeout, path.ack_timeout)
        .set(req::private_data, offer.private_data);
    if (!xrc)
        mad.set(req::responder_resources, offer.responder_resources)
            .set(req::retry_count, offer.retry_count)
            .set(req::rnr_retry, offer.rnr_retry)
            .set(req::srq, offer.srq ? 1 : 0);
}

} // namespace

Connection& Connections::add(const Path& path) {
    u32 id = 0;
    while (id == 0 || all_.contains(id))
        id = random_();
    return all_[id] = {.path = path,
                       .id = id,
                       .transaction = u64{random_()} << 32 | id,
                       .psn = static_cast<u32>(random_()) & psn_mask,
                       .deadline = firmware::never,
                       .patience = duration_of(response_timeout)};
}

void Connections::remove(Connection& connection) {
    set_deadline(connection, firmware::never);
    if (!connection.requested_here)
        requested_.erase({connection.path.peer, connection.peer_id});
    all_.erase(connection.id);
}

void Connections::set_deadline(Connection& connection, Time deadline) {
    deadlines_.erase({std::exchange(connection.deadline, deadline), connection.id});
    if (deadline != firmware::never)
        deadlines_.emplace(deadline, connection.id);
}

void Connections::enter(Connection& connection, State state) {
    connection.state = state;
    // Long enough for packets on their way to end, and no peer's to choose.
    const Time wait = duration_of(std::min<u32>(connection.path.ack_timeout, response_timeout));
    set_deadline(connection, state == State::time_wait ? wire_.now() + wait : firmware::never);
}

void Connections::tell(Connection& connection, News news, int status, const Offer& offer) {
    if (connection.owner)
        users_.hear(*connection.owner, news, status, offer);
}

cm::Mad Connections::message(const Connection& connection, Attribute kind) const {
    cm::Mad mad{};
    mad.set(cm::versions_and_method, cm::cm_send)
        .set(cm::attribute, raw(kind))
        .set(cm::transaction, connection.transaction);
    if (kind == Attribute::sidr_rep)
        return mad.set(cm::sidr_rep::receivers_id, connection.peer_id)
            .set(cm::sidr_rep::service, connection.service);
    mad.set(cm::senders_id, connection.id).set(cm::receivers_id, connection.peer_id);
    return mad;
}

void Connections::send(Connection& connection, const cm::Mad& mad) {
    connection.last_sent = mad;
    wire_.transmit(connection.path, mad, connection.process);
}

void Connections::send_until_answered(Connection& connection, State state, const cm::Mad& mad,
                                      Time delay) {
    connection.state = state;
    connection.last_sent = mad;
    connection.retries_left = cm_retries + 1;
    connection.is_held_back = delay != 0;
    if (connection.is_held_back)
        set_deadline(connection, wire_.now() + delay);
    else
        send_again(connection);
}

void Connections::send_again(Connection& connection) {
    connection.is_held_back = false;
    // A peer on this fabric may take its time over connecting: it may be at a breakpoint.
    const bool spared = wire_.transmit(connection.path, connection.last_sent, connection.process) &&
                        connection.state != State::dreq_sent;
    connection.retries_left -= spared ? 0 : 1;
    set_deadline(connection, wire_.now() + (spared ? std::min(local_patience, connection.patience)
                                                   : connection.patience));
}

void Connections::send_receipt(const Connection& connection) {
    wire_.transmit(connection.path,
                   message(connection, Attribute::mra)
                       .set(cm::mra::message, connection.requested_here ? 1 : 0)
                       .set(cm::mra::service_timeout, service_timeout),
                   connection.process);
}

Connection* Connections::connect(Id& owner, ibv_qp_type type, u64 service, const Path& path,
                                 const Offer& offer, u32 process, Time delay) {
    if (size() >= limit)
        return nullptr;
    Connection& connection = add(path);
    connection.owner = &owner;
    connection.type = type;
    connection.requested_here = true;
    connection.process = process;
    connection.qp = offer.qp;
    connection.responder_resources = offer.responder_resources;
    connection.initiator_depth = offer.initiator_depth;
    connection.retry_count = offer.retry_count;

    cm::Mad mad =
        message(connection, connection.is_datagram() ? Attribute::sidr_req : Attribute::req);
    mad.set(cm::req::service, service);
    if (connection.is_datagram())
        mad.set(cm::sidr_req::pkey, hw::default_pkey)
            .set(cm::sidr_req::private_data, offer.private_data);
    else
        describe_request(mad.set(cm::req::guid, bytes_of(guid_)), connection, offer);
    send_until_answered(connection, State::req_sent, mad, delay);
    return &connection;
}

bool Connections::accept(Connection& connection, const Offer& offer) {
    namespace rep = cm::rep;
    if (connection.state != State::req_received)
        return false;
    if (connection.is_datagram()) {
        send(connection, message(connection, Attribute::sidr_rep)
                             .set(cm::sidr_rep::qp, offer.qp)
                             .set(cm::sidr_rep::qkey, offer.qkey)
                             .set(cm::sidr_rep::private_data, offer.private_data));
        enter(connection, State::time_wait);
        return true;
    }
    connection.qp = offer.qp;
    connection.responder_resources = offer.responder_resources;
    connection.initiator_depth = offer.initiator_depth;
    cm::Mad mad = message(connection, Attribute::rep);
    mad.set(rep::psn, connection.psn)
        .set(rep::responder_resources, offer.responder_resources)
        .set(rep::ack_delay, firmware::limits::ack_delay)
        .set(rep::rnr_retry, offer.rnr_retry)
        .set(rep::guid, bytes_of(guid_))
        .set(rep::private_data, offer.private_data);
    mad.set(cm::ece_options, offer.ece_options);
    for (u32 shift = 24; const cm::Field field : rep::ece_vendor)
        mad.set(field, offer.ece_vendor >> (shift -= 8) & 0xff);
    if (connection.type == IBV_QPT_XRC_RECV)
        mad.set(rep::xrc_qp, offer.qp).set(rep::srq, 1);
    else
        mad.set(rep::qp, offer.qp)
            .set(rep::initiator_depth, offer.initiator_depth)
            .set(rep::flow_control, offer.flow_control ? 1 : 0)
            .set(rep::srq, offer.srq ? 1 : 0);
    send_until_answered(connection, State::rep_sent, mad);
    return true;
}

bool Connections::confirm(Connection& connection) {
    if (connection.state != State::rep_received)
        return false;
    enter(connection, State::established);
    send(connection, message(connection, Attribute::rtu));
    return true;
}

bool Connections::reject(Connection& connection, u32 reason, ConstBytes private_data) {
    if (connection.state >= State::established ||
        (connection.is_datagram() && connection.requested_here))
        return false;
    cm::Mad mad =
        message(connection, connection.is_datagram() ? Attribute::sidr_rep : Attribute::rej);
    if (connection.is_datagram()) {
        mad.set(cm::sidr_rep::status, reason == cm::rej::invalid_service_id
                                          ? cm::sidr_rep::unsupported
                                          : cm::sidr_rep::rejected)
            .set(cm::sidr_rep::private_data, private_data);
    } else {
        mad.set(cm::rej::message, connection.state == State::req_received   ? 0
                                  : connection.state == State::rep_received ? 1
                                                                            : 2)
            .set(cm::rej::reason, reason)
            .set(cm::rej::private_data, private_data);
        // The receiver has given no ID yet, so it finds its connection by this.
        if (reason == cm::rej::timeout)
            mad.set(cm::rej::information_length, sizeof(guid_))
                .set(cm::rej::information, bytes_of(guid_));
    }
    send(connection, mad);
    enter(connection, connection.state == State::rep_sent ? State::time_wait : State::ended);
    return true;
}

void Connections::disconnect(Connection& connection) {
    if (connection.state == State::established) {
        ++connection.transaction;
        connection.patience = duration_of(response_timeout);
        send_until_answered(
            connection, State::dreq_sent,
            message(connection, Attribute::dreq).set(cm::dreq::receivers_qp, connection.peer_qp));
    } else if (connection.state == State::dreq_received) {
        send(connection, message(connection, Attribute::drep));
        enter(connection, State::time_wait);
    }
}

bool Connections::take_as_established(Connection& connection) {
    if (connection.state != State::rep_sent)
        return false;
    enter(connection, State::established);
    tell(connection, News::established);
    return true;
}

void Connections::abandon(Connection& connection) {
    connection.owner = nullptr;
    if (connection.is_held_back)
        return remove(connection);
    reject(connection,
           connection.state == State::req_sent ? cm::rej::timeout : cm::rej::consumer_defined, {});
    disconnect(connection);
    // A DREQ is repeated until it is answered, or the peer would keep its end.
    if (connection.state != State::dreq_sent && connection.state != State::time_wait)
        remove(connection);
}

void Connections::run_timers() {
    while (next_deadline() <= wire_.now())
        expire(all_.at(deadlines_.begin()->second));
}

void Connections::expire(Connection& connection) {
    if (connection.state == State::time_wait) {
        enter(connection, State::ended);
        if (!connection.owner)
            remove(connection);
        else if (!connection.is_datagram())
            tell(connection, News::time_wait_over);
    } else if (connection.retries_left != 0) {
        send_again(connection);
    } else {
        const bool disconnecting = connection.state == State::dreq_sent;
        enter(connection, disconnecting ? State::time_wait : State::ended);
        tell(connection, disconnecting ? News::disconnected : News::unreachable, -ETIMEDOUT);
    }
}

} // namespace nohca::process
