// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Random requests in one direction of an RC connection, checked against a sequential model.
#pragma once

#include "../board/world.hpp"

namespace nohca::sim {

/// Takes completions by polling, or only when an event says so: then a lost event is a hang.
class Reaper {
public:
    Reaper(Cq& cq, bool by_events);
    std::vector<Completion> reap();

private:
    Cq& cq_;
    bool by_events_;
    size_t events_seen_ = 0;
};

/// Writes, reads and atomics overlap in one small region of the responder's. The model applies
/// each when it is posted, so one that runs twice, never or out of turn leaves other bytes behind.
class Flow : Pinned {
public:
    struct End {
        Qp& qp;
        Srq* srq;
    };

    Flow(Random& random, End requester, End responder, u32 mtu);

    /// Takes completions and perhaps posts more. Returns when it wants to act again at the latest.
    Time act(Time now);
    bool done() const { return completed_ == requests_.size() && received_ == messages_.size(); }
    /// Once all is quiet.
    void check_outcome();
    std::string progress() const;

private:
    struct Request {
        Send send;
        u32 length;
        u32 offset; ///< in the shared region
        u32 room;   ///< of its receive
        std::vector<Sge> receive;
        Frame data; ///< what it carries, or must bring back
    };

    Request draw(u32 mtu);
    Request draw_small_write(u32 mtu);
    u32 draw_length(u32 mtu);
    std::vector<Sge> draw_sges(const Region& region, u32& used, u32 length);
    void post(Request& request);
    void apply_to_model(Request& request);
    bool overlaps(const Request& request, size_t from, bool (*kind)(hw::SendOpcode)) const;
    void check_send(const Completion& completion);
    void check_receive(const Completion& completion);
    void expect(bool holds, const Request& request, const char* what) const;

    Random& random_;
    End requester_;
    End responder_;
    Reaper sends_;
    Reaper receives_;
    std::vector<Request> requests_;
    std::vector<size_t> messages_; ///< the requests that take a receive
    Region* local_;
    Region* inbox_;
    Region* shared_;
    Frame model_;

    size_t posted_ = 0;
    size_t completed_ = 0;
    size_t receives_posted_ = 0;
    size_t received_ = 0;
    u32 unsignalled_ = 0;
    Time longest_pause_;
    Time next_post_ = 0;
    Time next_receive_ = 0;
};

} // namespace nohca::sim
