// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Where receive WQEs come from: a QP's own ring, or a shared one.
#pragma once

#include "cq.hpp"
#include "tag_list.hpp"

namespace nohca::firmware {

/// The adapter's copy of the WQE that a QP is filling.
struct ReceiveWqe {
    Array<hw::Sge> storage;
    bool held = false;
    bool malformed = false;
    u8 sge_count = 0;
    u16 index = 0; ///< for the completion

    std::span<const hw::Sge> sges() const { return storage.items().first(sge_count); }
};

enum class Taken : u8 { one, none, broken };

class ReceiveQueue {
public:
    explicit ReceiveQueue(const WorkRing& ring) : ring_(ring) {}

    static bool is_shape(hw::RingShape shape) {
        return is_depth(shape.depth, hw::max_work_depth) && shape.stride % sizeof(hw::Sge) == 0 &&
               shape.stride >= hw::receive_stride(0) &&
               shape.stride <= hw::receive_stride(hw::max_sges);
    }

    static u32 sges_in(u32 stride) {
        return stride == 0 ? 0 : (stride - sizeof(hw::ReceiveHeader)) / sizeof(hw::Sge);
    }

    const WorkRing& ring() const { return ring_; }

    /// Copies the oldest WQE. Its index is its tag if `tagged`, else its place in the ring.
    Taken take(ReceiveWqe& into, bool tagged);

    bool grew() { return ring_.grew(taken_); }
    u32 waiting();
    /// The same for an onlooker: it leaves the reading of the ring where it is.
    u32 peek_waiting() const;
    void restart();
    void move_to(const WorkRing& ring);

private:
    WorkRing ring_;
    u32 taken_ = 0;
};

class Srq : public Object {
public:
    Srq(u32 assigned, Board& board, Events& events, Pd* pd, PageMap memory, hw::RingShape shape)
        : Object(assigned), board_(board), events_(events), pd_(pd), memory_(std::move(memory)),
          queue_({board, memory_, 0, shape}), event_(assigned) {}

    const Pd* pd() const { return pd_.get(); }
    u32 stride() const { return queue_.ring().stride(); }
    u32 limit() const { return limit_; }
    const ReceiveQueue& queue() const { return queue_; }

    Taken take(ReceiveWqe& into);
    CommandResult<> arm(u32 limit);
    CommandResult<> resize(PageMap memory, hw::RingShape shape);

    // See hw::CreateSrq.
    Held<Pd> xrc_domain;
    Held<Cq> cq;
    u32 owner = 0;
    TagList tags;

private:
    Board& board_;
    Events& events_;
    Held<Pd> pd_;
    PageMap memory_;
    ReceiveQueue queue_;
    EventSource event_;
    u32 limit_ = 0;
    bool failed_ = false;
};

} // namespace nohca::firmware
