// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The connection manager's protocol: what ib_cm is in the kernel. It knows nothing of programs.
#pragma once

#include <map>
#include <random>
#include <set>

#include <infiniband/verbs.h>

#include "firmware/base/board.hpp"
#include "firmware/wire/mad.hpp"
#include "process/common/addresses.hpp"

namespace nohca::process {

namespace cm = firmware::cm;
using firmware::Time;

/// One end's view.
struct Path {
    hw::Gid own;
    hw::Gid peer;
    u32 flow_label;
    u8 traffic_class;
    u8 hop_limit;
    u8 mtu;
    u8 ack_timeout;
};

/// What an end says of its QP, as in rdma_conn_param.
struct Offer {
    u32 qp;
    u32 qkey;
    u8 responder_resources;
    u8 initiator_depth;
    u8 retry_count;
    u8 rnr_retry;
    bool flow_control;
    bool srq;
    ConstBytes private_data;
    u32 ece_vendor;
    u32 ece_options;
};

struct Id;

struct Connection {
    enum class State : u8 {
        req_sent,
        req_received,
        rep_sent,
        rep_received,
        established,
        dreq_sent,
        dreq_received,
        time_wait,
        ended
    };

    bool is_datagram() const { return type == IBV_QPT_UD; }

    Id* owner; ///< null once the program has destroyed it
    State state;
    ibv_qp_type type;
    bool requested_here;
    Path path;
    u32 process; ///< that has requested it
    u64 service;
    u32 id;
    u32 peer_id;
    u64 transaction;

    // What the QP is to be given.
    u32 qp;
    u32 peer_qp;
    u32 psn; ///< that it expects first
    u32 peer_psn;
    u8 responder_resources;
    u8 initiator_depth;
    u8 retry_count;
    u8 rnr_retry;

    cm::Mad last_sent;
    Time deadline;
    Time patience; ///< between two sendings
    u32 retries_left;
    bool is_held_back; ///< its request has not gone out yet
};

class Connections : Pinned {
public:
    enum class News : u8 {
        answered,
        established,
        rejected,
        unreachable,
        disconnected,
        time_wait_over
    };

    class Wire {
    public:
        /// True if the peer is on this fabric, and gets it for sure, but not before this returns.
        virtual bool transmit(const Path& path, const cm::Mad& mad, u32 process) = 0;
        virtual Time now() const = 0;

    protected:
        ~Wire() = default;
    };

    class Users {
    public:
        enum class Reception : u8 { taken, busy, nobody_listens };

        /// `offer` is turned round, as in an event: it says what the peer wants of this end.
        virtual Reception hear_request(Connection& connection, const Offer& offer) = 0;
        virtual void hear(Id& owner, News news, int status, const Offer& offer) = 0;

    protected:
        ~Users() = default;
    };

    /// Past that, requests from peers go unanswered, and those of programs are refused.
    static constexpr size_t limit = 1 << 17;

    Connections(Wire& wire, Users& users, be64 guid, u32 seed)
        : wire_(wire), users_(users), guid_(guid), random_(seed) {}

    /// Null at the limit. The request goes out after `delay`.
    Connection* connect(Id& owner, ibv_qp_type type, u64 service, const Path& path,
                        const Offer& offer, u32 process, Time delay);
    // These give false in a state that does not allow it.
    bool accept(Connection& connection, const Offer& offer);
    bool confirm(Connection& connection);
    bool reject(Connection& connection, u32 reason, ConstBytes private_data);
    void disconnect(Connection& connection);
    /// For a QP that has had a packet before the RTU came.
    bool take_as_established(Connection& connection);
    /// Tells the peer whatever the state calls for.
    void abandon(Connection& connection);

    /// `path` has what the packet's headers say.
    void receive(const Path& path, const cm::Mad& mad);
    void run_timers();
    Time next_deadline() const {
        return deadlines_.empty() ? firmware::never : deadlines_.begin()->first;
    }
    size_t size() const { return all_.size(); }

private:
    using State = Connection::State;

    Connection& add(const Path& path);
    void remove(Connection& connection);
    void set_deadline(Connection& connection, Time deadline);
    /// Leaves the state, and its timer.
    void enter(Connection& connection, State state);
    void tell(Connection& connection, News news, int status = 0, const Offer& offer = {});

    cm::Mad message(const Connection& connection, cm::Attribute kind) const;
    /// Keeps it, for a peer that asks again.
    void send(Connection& connection, const cm::Mad& mad);
    /// Repeats it until the state changes.
    void send_until_answered(Connection& connection, State state, const cm::Mad& mad,
                             Time delay = 0);
    void send_again(Connection& connection);
    void send_receipt(const Connection& connection);
    void expire(Connection& connection);

    // In arrivals.cpp.
    void take_request(const Path& path, const cm::Mad& mad);
    void take_reply(Connection& connection, const cm::Mad& mad);
    void take_datagram_reply(Connection& connection, const cm::Mad& mad);
    void take_for(Connection& connection, const cm::Mad& mad);
    void take_stray(const Path& path, const cm::Mad& mad);
    Connection* addressee(const Path& path, const cm::Mad& mad);

    Wire& wire_;
    Users& users_;
    be64 guid_;
    std::mt19937 random_;
    std::map<u32, Connection> all_; ///< by id
    std::map<std::pair<hw::Gid, u32>, u32>
        requested_; ///< the ids of those that peers have requested, by theirs
    std::set<std::pair<Time, u32>> deadlines_;
};

/// 4.096 µs times two to that power.
constexpr Time duration_of(u32 exponent) {
    return Time{4096} << exponent;
}

// As Linux has them: 4.3 s, 15 times more.
inline constexpr u32 response_timeout = 20;
inline constexpr u32 cm_retries = 15;

} // namespace nohca::process
