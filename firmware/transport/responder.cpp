// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Taking the peer's requests exactly once and in order, and deciding what to answer.
#include "qp.hpp"

namespace nohca::firmware {

void Responder::reset() {
    // The host would otherwise never get this tag back.
    if (qp_.srq() && receive_.held)
        flush_receive();
    receive_.held = false;
    while (held_count_ != 0)
        release_held();
    queue_.restart();
    replies.clear();
    replies.restart({});
    message_.reset();
    strayed_.reset();
    start(hw::Psn{});
    msn_ = 0;
    unsettled_ = last_wqe_reported_ = false;
}

u32 Responder::receive_reliable(Turn turn, const Burst& request) {
    const u32 ahead = distance(expected_, request.psn);
    if (ahead == 0) [[likely]] {
        strayed_.reset();
        not_ready_ = unsettled_ = false;
        return request.batch ? receive_batch(turn, request) : receive_in_order(turn, request);
    }
    if (ahead > hw::psn_mask / 2) {
        receive_duplicate(request);
    } else {
        drop_for_psn(request, Counter::rx_out_of_sequence);
        receive_out_of_order(ahead);
    }
    return request.packets;
}

u32 Responder::receive_batch(Turn turn, const Burst& batch) {
    u32 done = execute_batch(turn, batch);
    if (done != 0) {
        expected_ = expected_ + done;
        last_delivered_ = expected_ - 1;
        msn_ += done;
        acknowledge();
    }
    for (; done != batch.packets && qp_.receiving() && expected_ == batch.psn + done; ++done) {
        if (done != 0 && turn.budget.used_up())
            return done;
        receive_in_order(turn, batch.write_at(done));
    }
    return batch.packets;
}

u32 Responder::receive_in_order(Turn turn, const Burst& request) {
    const RequestResult<u32> taken = execute(turn, request);
    if (!taken) [[unlikely]] {
        refuse(request, taken.error());
        return request.packets;
    }
    if (request.defers_ack && !replies.owes_acknowledgement())
        unsettled_ = true;
    else if (request.operation == Operation::send || request.operation == Operation::write)
        acknowledge();
    return *taken;
}

bool Responder::settle() {
    if (!std::exchange(unsettled_, false) || replies.owes_acknowledgement() || !qp_.receiving())
        return false;
    acknowledge();
    return true;
}

void Responder::receive_out_of_order(u32 ahead) {
    // One NAK serves all the packets behind a gap. When their PSNs step back, the peer has started
    // again and lost that packet once more, and another NAK spares it a timeout.
    if (!strayed_ || (ahead <= *strayed_ && !replies.owes_acknowledgement()))
        replies.acknowledge(aeth::nak(aeth::Nak::sequence), expected_, msn_);
    strayed_ = ahead;
}

void Responder::receive_duplicate(const Burst& request) {
    drop_for_psn(request, Counter::rx_duplicates);
    const u32 behind = distance(request.psn, expected_);
    switch (request.operation) {
    case Operation::read_request:
        // A read is run again, so nothing of it has to be remembered.
        if (request.total_length <= hw::max_message && check_right(Access::remote_read) &&
            qp_.packets_for(request.total_length) <= behind)
            replies.replay(read_reply(request));
        break;
    case Operation::compare_swap:
    case Operation::fetch_add:
        replies.replay_atomic(request.psn);
        break;
    case Operation::flush:
    case Operation::atomic_write:
        replies.replay(empty_reply(request));
        break;
    default:
        // A burst that is only partly old has to come again from where the new part starts.
        if (request.packets > behind)
            receive_out_of_order(0);
        else if (!replies.owes_acknowledgement())
            acknowledge();
    }
}

u32 Responder::receive_unreliable(Turn turn, const Burst& request) {
    // After a gap, the message is lost and the next one is taken, whatever its PSN.
    if (request.psn != expected_)
        adapter_.counters.add(Counter::rx_out_of_sequence, request.packets);
    if (request.psn != expected_ || request.first())
        message_.reset();
    expected_ = request.psn;

    const RequestResult<u32> taken = execute(turn, request);
    if (taken)
        return *taken;
    const RequestError& error = taken.error();
    if (error.nak == Nak::not_ready && error.cause != Cause::page_absent)
        adapter_.counters.add(Counter::rx_no_receive);
    discard(request, error, error.nak == Nak::operation || error.cause == Cause::receive_too_short);
    message_.reset();
    expected_ = request.psn + request.packets;
    return request.packets;
}

Responder::RequestResult<> Responder::check_form(const Burst& request) const {
    if (request.first() ? message_.has_value()
                        : !message_ || message_->operation != request.operation) [[unlikely]]
        return fail(RequestError{Nak::invalid, Cause::bad_sequence_of_opcodes});

    // Every packet but a message's last is full, and only a message's first may be empty.
    const u32 mtu = qp_.mtu();
    const bool fits = request.last() ? qp_.packets_for(request.length) == request.packets &&
                                           (request.length != 0 || request.first())
                                     : request.length == request.packets * mtu;
    if (!fits || (request.packets > 1 && request.mtu != mtu)) [[unlikely]]
        return fail(RequestError{Nak::invalid, Cause::bad_packet_length});
    return {};
}

Responder::RequestResult<> Responder::check_right(Access access) const {
    if (!qp_.attributes().access.get().has(access)) [[unlikely]]
        return fail(RequestError{Nak::invalid, Cause::qp_lacks_access});
    return {};
}

Responder::RequestResult<> Responder::find_recipient(const Burst& request) {
    if (!message_)
        named_srq_ = request.srq;
    const bool found = qp_.type == hw::QpType::xrc_receive && qp_.borrow_from(named_srq_);
    // A receive goes with its SRQ.
    receive_.held &= found;
    if (!found || request.srq != named_srq_)
        return fail(RequestError{Nak::invalid, Cause::wrong_srq});
    return {};
}

[[gnu::always_inline]] inline Responder::RequestResult<u32>
Responder::execute(Turn turn, const Burst& request) {
    if (request.service == Service::xrc) [[unlikely]]
        NOHCA_TRY(find_recipient(request));
    NOHCA_TRY(check_form(request));
    if (request.operation != Operation::send && request.operation != Operation::write) {
        NOHCA_TRY(execute_fetch(turn, request));
        return request.packets;
    }

    Message message = message_.value_or(
        Message{request.operation, request.key, request.address, request.total_length, 0});
    const u32 taken =
        NOHCA_TRY(request.operation == Operation::write ? execute_write(turn, request, message)
                  : qp_.has_tags && request.first()     ? start_tagged_send(turn, request, message)
                                                        : execute_send(turn, request, message));
    expected_ = expected_ + taken;
    last_delivered_ = expected_ - 1;
    if (request.last() && taken == request.packets) {
        message_.reset();
        ++msn_;
    } else {
        message_ = message;
    }
    return taken;
}

/// A request that gets a response of its own.
Responder::RequestResult<> Responder::execute_fetch(Turn turn, const Burst& request) {
    adapter_.late_write.finish_for(qp_.name());
    switch (request.operation) {
    case Operation::read_request:
        return execute_read(turn, request);
    case Operation::flush:
        return execute_flush(turn, request);
    case Operation::atomic_write:
        return execute_atomic_write(turn, request);
    default:
        return execute_atomic(turn, request);
    }
}

Replies::Reply Responder::read_reply(const Burst& request) const {
    return {.value = request.address,
            .psn = request.psn,
            .length = request.total_length,
            .key = request.key,
            .msn = msn_,
            .srq = request.srq};
}

Responder::RequestResult<> Responder::execute_read(Turn turn, const Burst& request) {
    NOHCA_TRY(check_right(Access::remote_read));
    if (request.total_length > hw::max_message)
        return fail(RequestError{Nak::invalid, Cause::message_too_long});
    if (!replies.make_room())
        return fail(RequestError{Nak::invalid, Cause::too_many_reads});
    const WorkResult<> allowed = adapter_.keys.check(
        request.key, request.address, request.total_length, qp_.use(turn, Access::remote_read));
    if (!allowed)
        return fail(RequestError{Nak::access, allowed.error()});

    ++msn_;
    replies.add(read_reply(request));
    expected_ = expected_ + qp_.packets_for(request.total_length);
    return {};
}

Replies::Reply Responder::empty_reply(const Burst& request) const {
    return {.psn = request.psn, .msn = msn_};
}

void Responder::confirm(const Burst& request) {
    ++msn_;
    replies.add(empty_reply(request));
    expected_ = expected_ + 1;
}

Responder::RequestResult<> Responder::execute_flush(Turn turn, const Burst& request) {
    NOHCA_TRY(check_right(Access::flush));
    if (!replies.make_room())
        return fail(RequestError{Nak::invalid, Cause::too_many_reads});
    if (request.placement != hw::FlushSegment::global)
        return fail(RequestError{Nak::access, Cause::bad_opcode});
    const Use use = qp_.use(turn, Access::flush);
    WorkResult<> allowed = adapter_.keys.check(request.key, use);
    if (allowed && request.selectivity == 0)
        allowed = adapter_.keys.check(request.key, request.address, request.total_length, use);
    if (!allowed)
        return fail(RequestError{Nak::access, allowed.error()});
    // Earlier writes were this CPU's own stores.
    store_load_fence();
    confirm(request);
    return {};
}

Responder::RequestResult<> Responder::execute_atomic_write(Turn turn, const Burst& request) {
    if (request.length != sizeof(u64) || request.total_length != sizeof(u64))
        return fail(RequestError{Nak::invalid, Cause::bad_packet_length});
    u64* word = NOHCA_TRY(map_word(turn, request, Access::remote_write));
    u64 value = 0;
    GatherReader(request.payload).copy_to(bytes_of(value));
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    confirm(request);
    return {};
}

/// The target of an atomic operation, once it is certain that the operation can be answered.
Responder::RequestResult<u64*> Responder::map_word(Turn turn, const Burst& request, Access access) {
    NOHCA_TRY(check_right(access));
    if (request.address % sizeof(u64) != 0)
        return fail(RequestError{Nak::invalid, Cause::misaligned_atomic});
    if (!replies.make_room())
        return fail(RequestError{Nak::invalid, Cause::too_many_reads});
    Pieces& target = turn.scratch.inbound;
    target.clear();
    const WorkResult<> mapped =
        adapter_.keys.map(request.key, request.address, sizeof(u64), qp_.use(turn, access), target);
    if (!mapped)
        return not_mapped(turn, Nak::access, mapped.error());
    // A zero-based or indirect key can put an aligned address on a word that is not.
    std::byte* place = target.gather()[0].data();
    if (target.count() != 1 || reinterpret_cast<std::uintptr_t>(place) % sizeof(u64) != 0)
        return fail(RequestError{Nak::invalid, Cause::misaligned_atomic});
    return reinterpret_cast<u64*>(place);
}

Responder::RequestResult<> Responder::execute_atomic(Turn turn, const Burst& request) {
    constexpr auto little = reorder<std::endian::little, u64>;
    u64* word = NOHCA_TRY(map_word(turn, request, Access::remote_atomic));
    u64 stored = little(request.compare);
    if (request.operation == Operation::compare_swap) {
        __atomic_compare_exchange_n(word, &stored, little(request.operand), false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    } else {
        static_assert(std::endian::native == std::endian::little);
        stored = __atomic_fetch_add(word, request.operand, __ATOMIC_SEQ_CST);
    }
    replies.add({.value = little(stored), .psn = request.psn, .msn = ++msn_, .atomic = true});
    expected_ = expected_ + 1;
    return {};
}

} // namespace nohca::firmware
