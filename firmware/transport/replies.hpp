// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What an RC responder owes its peer, in PSN order: read data, atomic results, one acknowledgement.
#pragma once

#include "resources.hpp"
#include "turn.hpp"

namespace nohca::firmware {

class Qp;

/// Replies wait here for the QP's turn, so that receiving never calls back into sending.
class Replies {
public:
    /// The response to a read or an atomic. A read holds no data, only where to find it.
    struct Reply {
        u64 value;   ///< the next address of a read; the result of an atomic
        hw::Psn psn; ///< of the next packet
        u32 length;  ///< what is left of a read
        hw::Key key;
        u32 msn;
        hw::SrqNum srq; ///< XRC
        bool atomic;
        bool started;
        bool replay; ///< for a duplicate request
    };

    /// An atomic cannot be run again, so its result is kept for a duplicate request.
    struct PastAtomic {
        u64 value;
        hw::Psn psn;
        u32 msn;
    };

    struct Storage {
        CircularArray<Reply> queued;
        CircularArray<PastAtomic> past_atomics;
    };

    static CommandResult<Storage> storage_for(Heap heap, u32 max_reads);

    Replies(Resources& adapter, Qp& qp) : adapter_(adapter), qp_(qp) {}

    /// Forgets everything, and takes other storage.
    void restart(Storage storage);
    void clear();

    bool owes() const { return head_ != tail_ || acknowledgement_; }
    bool owes_data() const { return head_ != tail_; }
    /// Whether it owes data of which nothing has been sent.
    bool owes_new_data() const { return owes_data() && !queued(head_).started; }
    bool owes_acknowledgement() const { return acknowledgement_.has_value(); }

    /// Replaces the acknowledgement that is owed: the newer one implies it.
    void acknowledge(u8 syndrome, hw::Psn psn, u32 msn) { acknowledgement_ = {syndrome, psn, msn}; }

    /// False if the peer has more reads and atomics in flight than agreed.
    bool make_room();
    void add(const Reply& reply);

    /// Answers a duplicate request. The peer has gone back, so replies from its PSN on are dropped.
    void replay(Reply reply);
    /// The same for an atomic, if its result is still known.
    void replay_atomic(hw::Psn psn);

    Progress run(Turn turn);

private:
    struct Acknowledgement {
        u8 syndrome;
        hw::Psn psn;
        u32 msn;
    };

    Reply& queued(u32 index) const { return storage_.queued[index]; }
    enum class Step : u8 { done, stalled, waiting };

    Step send(Turn turn, Reply& reply);
    [[gnu::cold, gnu::noinline]] Step put_off(Turn turn, const Reply& read);
    [[gnu::cold, gnu::noinline]] void refuse(const Reply& read, const WorkError& error);

    Resources& adapter_;
    Qp& qp_;
    Storage storage_;
    u32 head_ = 0;
    u32 tail_ = 0;
    u64 atomics_ = 0;
    bool put_off_ = false; ///< a read has got an RNR NAK, so the peer needs a duplicate answered
    std::optional<Acknowledgement> acknowledgement_;
};

} // namespace nohca::firmware
