// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receiving half of a QP: from the peer's requests to host memory and completions.
#pragma once

#include "aeth.hpp"
#include "frame.hpp"
#include "receive_queue.hpp"
#include "replies.hpp"

namespace nohca::firmware {

class Responder {
public:
    Responder(Adapter& adapter, Qp& qp, const WorkRing& ring, Array<hw::Sge> sges)
        : replies(adapter, qp), adapter_(adapter), qp_(qp), queue_(ring),
          receive_{.storage = std::move(sges)} {}

    const WorkRing& ring() const { return queue_.ring(); }
    hw::Psn expected_psn() const { return expected_; }
    bool grew() { return queue_.grew(); }

    void start(hw::Psn psn) {
        expected_ = psn;
        last_delivered_ = psn - 1;
    }
    void reset();
    Turn flush();

    // The order of requests, in responder.cpp
    void receive_reliable(const Burst& request);
    void receive_unreliable(const Burst& request);
    /// Acknowledges what has not asked for it, before the QP sleeps. False if there is nothing.
    bool settle();

    // Messages that stand alone, in responder_delivery.cpp
    void receive_datagram(const Burst& datagram);
    bool receive_frame(ConstBytes frame, const FrameLayout& layout, hw::FrameInfo info);

    Replies replies;

private:
    /// Why a request was not carried out. Each has its own answer to the peer.
    enum class Objection : u8 { not_ready, invalid, access, operation };

    struct Complaint {
        Objection objection;
        Cause cause;
    };

    using Verdict = std::expected<void, Complaint>;

    /// The send or write that has begun and not ended.
    struct Message {
        Operation operation;
        hw::Key key;
        u64 address;
        u32 total_length;
        u32 received;
    };

    void acknowledge() { replies.acknowledge(aeth::ack, last_delivered_, msn_); }
    void receive_in_order(const Burst& request);
    [[gnu::noinline]] void receive_train(const Burst& train);
    void receive_out_of_order(u32 ahead);
    void receive_duplicate(const Burst& request);
    Verdict execute(const Burst& request);
    [[gnu::noinline]] Verdict find_recipient(const Burst& request);
    Verdict check_form(const Burst& request) const;
    Verdict check_right(Access access) const;
    Verdict execute_read(const Burst& request);
    Verdict execute_atomic(const Burst& request);
    Verdict execute_flush(const Burst& request);
    Verdict execute_atomic_write(const Burst& request);
    std::expected<u64*, Complaint> map_word(const Burst& request, Access access);
    void confirm(const Burst& request);
    Replies::Reply empty_reply(const Burst& request) const;
    Replies::Reply read_reply(const Burst& request) const;

    // What is not carried out, in responder_refusals.cpp
    [[gnu::cold, gnu::noinline]] void refuse(const Burst& request, Complaint complaint);
    /// For a request that gets no answer. With `fatal`, the QP fails.
    [[gnu::cold, gnu::noinline]] void discard(const Burst& request, Complaint complaint,
                                              bool fatal);
    [[gnu::cold, gnu::noinline]] void drop_for_psn(const Burst& request, Counter counter);
    hw::Finding explain(const Burst& request, Complaint complaint) const;
    bool abandon(const Burst& request, Complaint complaint);

    Verdict execute_send(const Burst& request, Message& message);
    Verdict execute_write(const Burst& request, Message& message);
    u32 execute_train(const Burst& train);
    Verdict claim();
    Verdict map_receive(u32 offset, u32 length);
    Verdict deliver_alone(Bytes header, Gather payload, u32 length);
    bool is_fatal_alone(Complaint complaint) const;
    Use receive_use() const;
    hw::Completion completion_for(const Burst& request, u32 length) const;
    bool complete(hw::Completion completion, ConstBytes extra, bool solicited);
    void flush_receive();

    Adapter& adapter_;
    Qp& qp_;
    ReceiveQueue queue_;
    Receive receive_;
    hw::SrqNum named_srq_{}; ///< by the latest XRC request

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
