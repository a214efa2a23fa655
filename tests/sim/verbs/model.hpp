// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A plain model of the verbs: no rings, no packets and no time. A request runs at once and whole.
//
// Its QPs never retry, so each request has exactly one outcome.
#pragma once

#include <deque>

#include "verbs.hpp"

namespace nohca::sim::model {

using Memory = std::vector<std::byte>;

/// What one value of a key allows. A key that changes its tag gets a new Grant.
struct Grant {
    hw::Key key{};
    bool valid = false;
    Memory* memory = nullptr;
    u64 base = 0;    ///< the address of `memory`'s first byte
    u64 address = 0; ///< the range that is open
    u64 length = 0;
    Flags<Access> access{};
    const void* only_qp = nullptr;
    const Grant* region = nullptr; ///< of a window
};

enum class AliasKind : u8 { window_1, window_2, fast };

/// A window or a fast region.
struct Alias {
    AliasKind kind;
    Grant* current;
};

struct Request {
    u64 id = 0;
    Op opcode = Op::send;
    bool signalled = true;
    bool bad_local_key = false;
    Memory data;            ///< what it sends, or as many bytes as it fetches
    Memory* sink = nullptr; ///< where fetched bytes go
    u64 operand = 0;
    Grant* grant = nullptr; ///< what it accesses, or what `alias` is to become
    u64 address = 0;
    Alias* alias = nullptr;
};

struct Result {
    u64 id;
    Status status;
    u32 slots;   ///< that polling it frees
    Memory data; ///< that a receive's buffer then starts with
};

struct Receive {
    u64 id;
    u32 room;
};

struct ReceiveQueue {
    std::deque<Receive> waiting;
    u32 used = 0;
};

class Qp : Pinned {
public:
    static constexpr u32 depth = 4;

    /// The errno of each verb.
    int modify(QpState next);
    int post(const Request& request);
    int post_receive(const Receive& receive);

    /// The oldest completion of one side.
    std::optional<Result> poll(bool receive);
    bool has_completions(bool receive) const { return !completions_[receive].empty(); }
    QpState state() const { return state_; }

    bool reliable = true;
    Qp* peer = nullptr;
    ReceiveQueue* srq = nullptr;

private:
    ReceiveQueue& receives() { return srq ? *srq : own_; }
    void advance();
    void complete(const Request& request, Status status);
    void fail();
    Status run(const Request& request);
    Status change_key(const Request& request);
    Status respond(const Request& request);
    Status refuse(bool has_receive, Status here, Status there);
    void complete_receive(Status status, const Memory& data = {});
    bool allows(const Request& request, Access right) const;

    QpState state_ = QpState::reset;
    std::deque<Request> waiting_;
    u32 sends_used_ = 0;
    u32 unsignalled_ = 0;
    ReceiveQueue own_;
    std::array<std::deque<Result>, 2> completions_;
};

} // namespace nohca::sim::model
