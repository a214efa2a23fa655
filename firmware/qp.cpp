// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A QP at work: its turns, what arrives for it, and its failures.
#include "adapter.hpp"

namespace nohca::firmware {

using hw::QpState;

namespace {

Service service_of(hw::QpType type) {
    if (type == hw::QpType::rc)
        return Service::rc;
    if (hw::is_xrc(type))
        return Service::xrc;
    return type == hw::QpType::uc ? Service::uc : Service::ud;
}

} // namespace

Qp::Qp(u32 assigned, Adapter& adapter, const hw::CreateQp& command, Parts&& parts)
    : Object(assigned), type(command.type), reliable(hw::is_reliable(type)), adapter_(adapter),
      pd_(parts.pd), send_cq_(parts.send_cq), receive_cq_(parts.receive_cq), srq_(parts.srq),
      send_owner_(command.send_owner),
      recipient_{parts.pd, parts.srq, parts.receive_cq, command.receive_owner},
      memory_(std::move(parts.memory)), events_(assigned), service_(service_of(type)),
      requester_(adapter, *this, {adapter.board, memory_, 0, command.send},
                 std::move(parts.pending)),
      responder_(adapter, *this, {adapter.board, memory_, command.send.bytes(), command.receive},
                 std::move(parts.receive_sges)) {
    announce_receives_awake();
}

bool Qp::borrow(hw::SrqNum named) {
    Srq* lender = adapter_.srqs.find(raw(named));
    const bool found = lender && lender->xrc.domain.get() == pd_.get();
    recipient_ = found ? Recipient{lender->pd(), lender, lender->xrc.cq.get(), lender->xrc.owner}
                       : Recipient{pd_.get()};
    return found;
}

Turn Qp::run() {
    Turn turn;
    if (responder_.replies.owes())
        turn = responder_.replies.run();
    if (sending())
        turn = turn | requester_.run();
    if (state() == QpState::sqe || state() == QpState::error) [[unlikely]]
        turn = turn | requester_.flush();
    if (state() == QpState::error) [[unlikely]]
        turn = turn | responder_.flush();
    return turn;
}

/// Receives are looked for when a message needs one. Only a flush has to hear of them.
void Qp::announce_receives_awake() const {
    if (adapter_.identity.polls)
        responder_.ring().announce(hw::Attention::awake);
}

bool Qp::fall_asleep() {
    if (responder_.settle()) [[unlikely]] {
        adapter_.scheduler.wake(*this);
        return false;
    }
    const bool flushing = state() == QpState::error;
    if (adapter_.identity.polls) {
        // Even, never zero, and not the value for which the host last woke the queue.
        naps_ = naps_ % (1U << 30) + 1;
        const hw::Attention asleep{2 * naps_};
        requester_.ring().announce(asleep);
        if (flushing)
            responder_.ring().announce(asleep);
        announced_ = {};
        store_load_fence();
    }
    const bool sends = state() >= QpState::rts && requester_.grew();
    return !sends && !(flushing && responder_.grew());
}

bool Qp::turn_away(const Burst& burst) const {
    if (burst.service != service_ || type == hw::QpType::ethernet)
        drop(burst, {.cause = Cause::wrong_service, .expected = raw(type)});
    else if (!receiving())
        drop(burst, {Cause::qp_not_ready, state()});
    else
        drop(burst, {.cause = Cause::wrong_address, .gids = {route_.source, route_.destination}});
    return false;
}

bool Qp::receive(const Burst& burst) {
    if (burst.service != service_ || type == hw::QpType::ethernet || !receiving())
        return turn_away(burst);
    tally.received_bytes += burst.length;
    if (service_ == Service::ud) {
        responder_.receive_datagram(burst);
        return true;
    }

    const Route& route = *burst.route;
    if (route.source != route_.destination || route.destination != route_.source ||
        (route.vlan != route_.vlan && !route_.loopback))
        return turn_away(burst);
    if (state() == QpState::rtr && !std::exchange(established_, true))
        raise(hw::EventType::qp_established);

    if (service_ == Service::uc) {
        responder_.receive_unreliable(burst);
        return true;
    }
    if (!is_response(burst.operation))
        responder_.receive_reliable(burst);
    else if (sending())
        requester_.receive(burst);
    adapter_.scheduler.wake(*this);
    return true;
}

bool Qp::receive_frame(ConstBytes frame, const FrameLayout& layout, const hw::FrameInfo& info) {
    return type == hw::QpType::ethernet && receiving() &&
           responder_.receive_frame(frame, layout, info);
}

void Qp::offer_overrun(Cq& cq) {
    if (const auto* fault = adapter_.faults.offer(hw::FaultKind::cq_overrun, this)) {
        cq.overrun();
        fail_queue(fault->finding());
    }
}

inline bool Qp::complete(Cq& cq, const hw::Completion& completion, ConstBytes extra,
                         bool solicited) {
    if (adapter_.faults.any()) [[unlikely]]
        offer_overrun(cq);
    if (cq.push(completion, extra, solicited)) [[likely]]
        return true;
    fail_queue({.cause = Cause::cq_overrun, .seen = cq.number, .size = cq.capacity()});
    return false;
}

bool Qp::complete_send(hw::Completion completion, ConstBytes payload) {
    completion.owner = send_owner_;
    return complete(*send_cq_, completion, payload, false);
}

bool Qp::complete_receive(hw::Completion completion, ConstBytes extra, bool solicited) {
    completion.owner = recipient_.owner;
    if (type == hw::QpType::xrc_receive) [[unlikely]] {
        completion.flags.set(hw::CompletionFlag::xrc);
        completion.source_qp = name();
    }
    return complete(*recipient_.cq, completion, extra, solicited);
}

void Qp::fail(std::optional<hw::EventType> event) {
    if (state() == QpState::error)
        return;
    attributes_.state = QpState::error;
    attributes_.draining = 0;
    if (event)
        raise(*event);
    adapter_.scheduler.wake(*this);
}

void Qp::fail_request(std::optional<hw::EventType> event) {
    owes_nak_ = true;
    fail(event);
}

void Qp::send_failed() {
    // Only RC's two directions depend on each other, and a bad frame must not stop the netdev.
    if (reliable) {
        fail(std::nullopt);
    } else if (type != hw::QpType::ethernet && sending()) {
        attributes_.state = QpState::sqe;
        attributes_.draining = 0;
    }
}

void Qp::check_drained() {
    if (requester_.idle() && std::exchange(attributes_.draining, 0) != 0 &&
        attributes_.notify_drained != 0)
        raise(hw::EventType::qp_drained);
}

void Qp::raise(hw::EventType event) {
    adapter_.events.raise(events_, event);
}

} // namespace nohca::firmware
