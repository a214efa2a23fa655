// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A QP at work: its turns, what arrives for it, and its failures.
#include "qp.hpp"

#include "firmware/wire/ecn.hpp"

namespace nohca::firmware {

using hw::QpState;

namespace {

Service service_of(hw::QpType type) {
    if (type == hw::QpType::rc)
        return Service::rc;
    if (hw::is_xrc(type))
        return Service::xrc;
    if (hw::is_datagram(type))
        return Service::ud;
    return type == hw::QpType::uc ? Service::uc : Service::none;
}

} // namespace

Qp::Qp(u32 assigned, Resources& adapter, const hw::CreateQp& command, Parts&& parts)
    : Object(assigned), type(command.type), reliable(hw::is_reliable(type)),
      blocks_own_multicast(command.blocks_own_multicast != 0),
      has_tags(parts.srq && parts.srq->tags.exists()), shuffle(adapter, *this),
      paging(adapter, *this), congestion(adapter, *this), adapter_(adapter), pd_(parts.pd),
      send_cq_(parts.send_cq), receive_cq_(parts.receive_cq), srq_(parts.srq),
      send_owner_(command.send_owner),
      recipient_{parts.pd, parts.srq, parts.receive_cq, command.receive_owner},
      memory_(std::move(parts.memory)), events_(assigned), destination_(&adapter.windows.to({})),
      service_(service_of(type)), completes_on_srq_(has_tags || type == hw::QpType::xrc_receive),
      requester_(adapter, *this, {adapter.board, memory_, 0, command.send},
                 std::move(parts.requests)),
      responder_(adapter, *this, {adapter.board, memory_, command.send.bytes(), command.receive},
                 std::move(parts.receive_sges)) {
    if (has_tags)
        recipient_ = {parts.pd, parts.srq, parts.srq->cq.get(), parts.srq->owner};
    announce_receives_awake();
}

bool Qp::borrow(hw::SrqNum named) {
    Srq* lender = adapter_.srqs.find(raw(named));
    const bool found = lender && lender->xrc_domain.get() == pd_.get();
    recipient_ = found ? Recipient{lender->pd(), lender, lender->cq.get(), lender->owner}
                       : Recipient{pd_.get()};
    return found;
}

Progress Qp::run(Scratch& scratch, Budget& total) {
    Progress progress;
    Budget responding;
    Budget requesting;
    const bool holds_replies =
        adapter_.faults.any() && shuffle.holds_replies(responder_.replies.owes_new_data());
    if (responder_.replies.owes() && !holds_replies)
        progress = responder_.replies.run({scratch, responding});
    if (has_chores_) [[unlikely]]
        progress = progress | do_chores({scratch, responding});
    if (sending())
        progress = progress | requester_.run({scratch, requesting});
    if (state() == QpState::sqe || state() == QpState::error) [[unlikely]] {
        progress = progress | requester_.flush({scratch, requesting});
        if (state() == QpState::error)
            progress = progress | responder_.flush({scratch, responding});
    }
    total.spend(responding.spent() + requesting.spent());
    return progress;
}

Progress Qp::do_chores(Turn turn) {
    has_chores_ = false;
    congestion.send_cnp(turn);
    const Progress progress = responder_.deliver_held(turn);
    has_chores_ |= paging.holds_report() || progress.worked;
    return progress;
}

void Qp::resume(const hw::ResumeQp& command) {
    paging.resume(command);
    requester_.resume();
    note_chores();
    adapter_.run_list.wake(*this);
}

/// A posted receive needs no wake-up, since the ring is read when a message arrives. Only a QP in
/// error has to be woken, to flush it.
void Qp::announce_receives_awake() const {
    responder_.ring().announce(hw::Attention::awake);
}

bool Qp::fall_asleep() {
    if (responder_.settle()) [[unlikely]] {
        adapter_.run_list.wake(*this);
        return false;
    }
    const bool flushing = state() == QpState::error;
    // Even, never zero, and not the value for which the host last woke the queue.
    sleeps_ = sleeps_ % (1U << 30) + 1;
    const hw::Attention asleep{2 * sleeps_};
    requester_.queue().ring().announce(asleep);
    if (flushing)
        responder_.ring().announce(asleep);
    announced_ = {};
    store_load_fence();
    const bool sends = state() >= QpState::rts && requester_.grew();
    return !sends && !(flushing && responder_.grew());
}

u32 Qp::receive_unusual(const Burst& burst, bool from_peer) {
    if (burst.service == Service::cnp) {
        if (from_peer && receiving() && (reliable || type == hw::QpType::uc))
            congestion.hear_cnp();
        else
            adapter_.counters.add(Counter::rp_cnp_ignored);
        return 1;
    }
    if (burst.service != service_)
        drop(burst, {.cause = Cause::wrong_service, .expected = raw(type)});
    else if (!receiving())
        drop(burst, {Cause::qp_not_ready, state()});
    else
        drop(burst, {.cause = Cause::wrong_address, .gids = {route_.source, route_.destination}});
    return 0;
}

u32 Qp::receive(Turn turn, const Burst& burst) {
    const Route& route = *burst.route;
    const bool from_peer =
        service_ == Service::ud ||
        (route.source == route_.destination && route.destination == route_.source &&
         (route.vlan == route_.vlan || route_.loopback));
    if (burst.service != service_ || !receiving() || !from_peer) [[unlikely]]
        return receive_unusual(burst, from_peer);
    if (state() == QpState::rtr && service_ != Service::ud && !std::exchange(established_, true))
        raise(hw::EventType::qp_established);

    u32 taken = burst.packets;
    if (service_ == Service::ud)
        responder_.receive_datagram(turn, burst);
    else if (service_ == Service::uc)
        taken = responder_.receive_unreliable(turn, burst);
    else if (!is_response(burst.operation))
        taken = responder_.receive_reliable(turn, burst);
    else if (sending())
        taken = requester_.receive(turn, burst);
    if (ecn::is_marked(route.traffic_class)) [[unlikely]]
        congestion.see_marks(taken);
    if (reliable)
        adapter_.run_list.wake(*this);
    tally.received_bytes += burst.bytes_in(taken);
    return taken;
}

bool Qp::receive_frame(Turn turn, ConstBytes frame, const FrameLayout& layout,
                       const hw::FrameInfo& info) {
    return type == hw::QpType::ethernet && receiving() &&
           responder_.receive_frame(turn, frame, layout, info);
}

bool Qp::lose_completion(const Cq& cq, const hw::Finding& overrun) {
    if (cq.has_failed()) {
        fail_queue(overrun);
        return false;
    }
    hw::Incident lost =
        incident(hw::IncidentKind::dropped,
                 {.cause = Cause::completion_lost, .seen = cq.number, .size = cq.capacity()});
    lost.unreliable = 1;
    adapter_.journal.record(lost);
    return true;
}

bool Qp::offer_to_faults(Cq& cq) {
    adapter_.late_write.finish_for(name());
    if (!cq.is_holding())
        cq.hold_for(shuffle.draw());
    const auto* fault = adapter_.faults.offer(hw::FaultKind::cq_overrun, name(), type);
    if (!fault)
        return true;
    cq.overrun();
    lose_completion(cq, fault->finding());
    return false;
}

inline bool Qp::complete(Cq& cq, const hw::Completion& completion, ConstBytes extra,
                         bool solicited) {
    if (adapter_.faults.any() && !offer_to_faults(cq)) [[unlikely]]
        return !cq.has_failed();
    if (cq.push(completion, extra, solicited)) [[likely]]
        return true;
    return lose_completion(cq,
                           {.cause = Cause::cq_overrun, .seen = cq.number, .size = cq.capacity()});
}

bool Qp::complete_send(hw::Completion completion, ConstBytes payload) {
    completion.owner = send_owner_;
    return complete(*send_cq_, completion, payload, false);
}

bool Qp::complete_receive(hw::Completion completion, ConstBytes extra, bool solicited) {
    completion.owner = recipient_.owner;
    if (completes_on_srq_) [[unlikely]] {
        completion.flags.set(hw::CompletionFlag::of_srq);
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
    adapter_.run_list.wake(*this);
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
    if (requester_.queue().idle() && std::exchange(attributes_.draining, 0) != 0 &&
        attributes_.notify_drained != 0)
        raise(hw::EventType::qp_drained);
}

void Qp::raise(hw::EventType event) {
    // Some events say that the CQEs before them are there.
    adapter_.cq_services.end_holds();
    adapter_.events.raise(events_, event);
}

} // namespace nohca::firmware
