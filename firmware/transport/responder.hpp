// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receiving half of a QP: from the peer's requests to host memory and completions.
#pragma once

#include "firmware/ethernet/frame.hpp"
#include "firmware/wire/aeth.hpp"
#include "replies.hpp"

namespace nohca::firmware {

class Responder {
public:
    Responder(Resources& adapter, Qp& qp, const WorkRing& ring, Array<hw::Sge> sges)
        : replies(adapter, qp), adapter_(adapter), qp_(qp), queue_(ring),
          receive_{.storage = std::move(sges)} {}

    const WorkRing& ring() const { return queue_.ring(); }
    const ReceiveQueue& queue() const { return queue_; }
    hw::Psn expected_psn() const { return expected_; }
    bool grew() { return queue_.grew(); }

    void start(hw::Psn psn) {
        expected_ = psn;
        last_delivered_ = psn - 1;
    }
    void reset();
    Progress flush(Turn turn);

    // The order of requests, in responder.cpp
    /// Both return how many of its packets have been dealt with, which is at least one.
    u32 receive_reliable(Turn turn, const Burst& request);
    u32 receive_unreliable(Turn turn, const Burst& request);
    /// Acknowledges what has not asked for it, before the QP sleeps. False if there is nothing.
    bool settle();

    // Messages that stand alone, in responder_delivery.cpp
    void receive_datagram(Turn turn, const Burst& datagram);
    bool receive_frame(Turn turn, ConstBytes frame, const FrameLayout& layout, hw::FrameInfo info);
    /// The datagrams that have waited for a page.
    Progress deliver_held(Turn turn);

    Replies replies;

private:
    /// The NAK that a reliable peer gets for a request that is not carried out.
    enum class Nak : u8 { not_ready, invalid, access, operation };

    struct RequestError : WorkError {
        RequestError(Nak answer, const WorkError& error) : WorkError(error), nak(answer) {}

        Nak nak;
    };

    template <class T = void>
    using RequestResult = std::expected<T, RequestError>;

    /// The send or write that has begun and not ended.
    struct Message {
        Operation operation;
        hw::Key key;
        u64 address;
        u32 total_length;
        u32 received;
    };

    /// What the tags have made of the send that holds the receive.
    struct Match {
        hw::TagInfo info;
        hw::CompletionOpcode opcode;
        hw::CompletionStatus status;
        u8 skipped; ///< bytes of headers that do not go to the buffer
    };

    void acknowledge() { replies.acknowledge(aeth::ack, last_delivered_, msn_); }
    u32 receive_in_order(Turn turn, const Burst& request);
    [[gnu::noinline]] u32 receive_batch(Turn turn, const Burst& batch);
    void receive_out_of_order(u32 ahead);
    void receive_duplicate(const Burst& request);
    /// This, `execute_send` and `execute_write` return how many packets they have carried out.
    RequestResult<u32> execute(Turn turn, const Burst& request);
    [[gnu::noinline]] RequestResult<> find_recipient(const Burst& request);
    RequestResult<> check_form(const Burst& request) const;
    RequestResult<> check_right(Access access) const;
    RequestResult<> execute_fetch(Turn turn, const Burst& request);
    RequestResult<> execute_read(Turn turn, const Burst& request);
    RequestResult<> execute_atomic(Turn turn, const Burst& request);
    RequestResult<> execute_flush(Turn turn, const Burst& request);
    RequestResult<> execute_atomic_write(Turn turn, const Burst& request);
    RequestResult<u64*> map_word(Turn turn, const Burst& request, Access access);
    void confirm(const Burst& request);
    Replies::Reply empty_reply(const Burst& request) const;
    Replies::Reply read_reply(const Burst& request) const;

    // What is not carried out, in responder_refusals.cpp
    [[gnu::cold, gnu::noinline]] void refuse(const Burst& request, const RequestError& error);
    /// For a request that gets no answer. With `fatal`, the QP fails.
    [[gnu::cold, gnu::noinline]] void discard(const Burst& request, const RequestError& error,
                                              bool fatal);
    [[gnu::cold, gnu::noinline]] void drop_for_psn(const Burst& request, Counter counter);
    /// For the error of a mapping. An absent page makes it `not_ready`, and any other `otherwise`.
    [[gnu::cold, gnu::noinline]] std::unexpected<RequestError>
    not_mapped(Turn turn, Nak otherwise, WorkError error, u32 ahead = 0);
    hw::Finding explain(const Burst& request, const RequestError& error) const;
    bool abandon(const Burst& request, const RequestError& error);

    // In responder_tags.cpp
    [[gnu::noinline]] RequestResult<u32> start_tagged_send(Turn turn, const Burst& request,
                                                           Message& message);
    /// False if that has ended the message, as with a rendezvous.
    RequestResult<bool> match(Turn turn, const Burst& packet, ConstBytes bytes);
    RequestResult<> report_match(const Burst& packet, u16 handle, const hw::TagInfo& info,
                                 u32 length);
    [[gnu::noinline]] bool complete_match(hw::Completion completion, bool solicited);

    RequestResult<u32> execute_send(Turn turn, const Burst& request, Message& message);
    RequestResult<u32> execute_write(Turn turn, const Burst& request, Message& message);
    [[gnu::cold, gnu::noinline]] bool place_out_of_order(Turn turn, const Burst& request,
                                                         const Message& message);
    u32 execute_batch(Turn turn, const Burst& batch);
    RequestResult<> claim();
    RequestResult<> map_receive(Turn turn, u32 offset, u32 length);
    RequestResult<> deliver_alone(Turn turn, Bytes header, Gather payload, u32 length);
    static bool is_fatal_alone(const RequestError& error);
    /// False if it has to wait for a page.
    bool deliver_datagram(Turn turn, const Burst& datagram);
    [[gnu::cold, gnu::noinline]] void hold_datagram(const Burst& datagram);
    void release_held();
    hw::Completion completion_for(const Burst& request, u32 length) const;
    bool complete(hw::Completion completion, ConstBytes extra, bool solicited);
    void flush_receive();

    Resources& adapter_;
    Qp& qp_;
    ReceiveQueue queue_;
    ReceiveWqe receive_;
    hw::SrqNum named_srq_{}; ///< by the latest XRC request
    std::optional<Match> match_;
    List<HeldDatagrams::Slot> held_;
    u32 held_count_ = 0;

    std::optional<Message> message_;
    hw::Psn expected_{};
    /// Of the latest packet of a send or a write, and so what an ACK names. It never names a read
    /// or an atomic: if their own response were lost, rxe would take the ACK for it.
    hw::Psn last_delivered_{};
    u32 msn_ = 0;
    /// Set while the peer has been told to go back: how far ahead its last packet was.
    std::optional<u32> strayed_;
    bool not_ready_ = false; ///< the latest request in order got an RNR NAK
    bool unsettled_ = false; ///< the latest request in order has got no acknowledgement
    bool last_wqe_reported_ = false;
};

} // namespace nohca::firmware
