// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Connections through rdma_cm between two guests. The client has server=ADDRESS; the server has
// none.
#include <cstring>
#include <netdb.h>

#include "support/traffic.hpp"

using namespace checks;

namespace {

constexpr int resolve_ms = patience / millisecond;

struct Event {
    rdma_cm_event_type type;
    rdma_cm_id* id;
    u32 number; ///< a connect request's private data
};

/// One end of many short connections. Each carries its number, as private data and as a message.
class Cycles {
public:
    Cycles(u32 count, const ibv_qp_cap& cap)
        : count_(count), cap_(cap), channel_(rdma_create_event_channel()), ids_(count) {}

    void serve() {
        const Owned listener = new_id(0);
        const rdma_addrinfo* own = address(nullptr);
        EXPECT_OK(rdma_bind_addr(listener, own->ai_src_addr));
        EXPECT_OK(rdma_listen(listener, 64));
        for (u32 finished = 0; finished < count_;) {
            const Event event = next_event();
            if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
                EXPECT(!ids_.at(event.number));
                event.id->context = &(ids_[event.number] = Owned(event.id));
                add_qp(event.id);
                receive(event.id->qp, numbers_->sge(8 * event.number, 8), event.number);
                EXPECT(cap_.max_send_wr != 0 || try_post(event.id->qp, {}) != 0);
                rdma_conn_param parameters{.rnr_retry_count = 7};
                EXPECT_OK(rdma_accept(event.id, &parameters));
            } else if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
                const u32 number = number_of(event.id);
                EXPECT_EQ(numbers_->word(number), number + 1);
                EXPECT_OK(rdma_disconnect(event.id));
                ids_[number].reset();
                ++finished;
            } else {
                EXPECT_EQ(event.type, RDMA_CM_EVENT_ESTABLISHED);
            }
        }
        expect_empty(unused_);
    }

    /// A new connection starts the moment that one ends.
    void call(const std::string& server, u32 at_once) {
        sockaddr* peer = address(server.c_str())->ai_dst_addr;
        for (u32 started = 0, finished = 0; finished < count_;) {
            for (; started < count_ && started - finished < at_once; ++started) {
                ids_[started] = new_id(started);
                EXPECT_OK(rdma_resolve_addr(ids_[started], nullptr, peer, resolve_ms));
            }
            finished += advance(next_event()) ? 1 : 0;
        }
        expect_empty(unused_);
    }

private:
    /// Takes a client's connection one step on, and tells whether it has ended.
    bool advance(const Event& event) {
        rdma_cm_id* id = event.id;
        const u32 number = number_of(id);
        trying("connection %u", number);
        if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
            EXPECT_OK(rdma_resolve_route(id, resolve_ms));
        } else if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
            add_qp(id);
            EXPECT(cap_.max_recv_wr != 0 || try_receive(id->qp, {}) != 0);
            rdma_conn_param parameters{.private_data = &number,
                                       .private_data_len = sizeof(number),
                                       .retry_count = 7,
                                       .rnr_retry_count = 7};
            EXPECT_OK(rdma_connect(id, &parameters));
        } else if (event.type == RDMA_CM_EVENT_ESTABLISHED) {
            numbers_->word(number) = number + 1;
            run(id->qp, {.local = numbers_->sge(8 * number, 8)});
            EXPECT_OK(rdma_disconnect(id));
        } else {
            EXPECT_EQ(event.type, RDMA_CM_EVENT_DISCONNECTED);
            ids_[number].reset();
            return true;
        }
        return false;
    }

    const rdma_addrinfo* address(const char* host) {
        const rdma_addrinfo hints{.ai_flags = host ? 0 : RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP};
        rdma_addrinfo* found = nullptr;
        EXPECT_OK(rdma_getaddrinfo(host ? host : "0.0.0.0", "7471", &hints, &found));
        address_.reset(found);
        return found;
    }

    Owned<rdma_cm_id> new_id(u32 number) {
        rdma_cm_id* id = nullptr;
        EXPECT_OK(rdma_create_id(channel_, &id, &ids_[number], RDMA_PS_TCP));
        return Owned(id);
    }

    u32 number_of(const rdma_cm_id* id) const {
        return static_cast<const Owned<rdma_cm_id>*>(id->context) - ids_.data();
    }

    /// A stale connection would show here, as a rejection with status 10.
    Event next_event() const {
        rdma_cm_event* raw = nullptr;
        EXPECT(is_readable(channel_->fd, patience));
        EXPECT_OK(rdma_get_cm_event(channel_, &raw));
        if (raw->status != 0)
            fail(rdma_event_str(raw->event), raw->status, 0, Where::current());
        Event event{raw->event, raw->id, 0};
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            std::memcpy(&event.number, raw->param.conn.private_data, sizeof(event.number));
        EXPECT_OK(rdma_ack_cm_event(raw));
        return event;
    }

    /// librdmacm has a context of its own, which the first connection reveals.
    void add_qp(rdma_cm_id* id) {
        if (!pd_) {
            pd_ = Owned(ibv_alloc_pd(id->verbs));
            cq_ = Cq(ibv_create_cq(id->verbs, 256, nullptr, nullptr, 0));
            unused_ = Cq(ibv_create_cq(id->verbs, 1, nullptr, nullptr, 0));
            numbers_ = std::make_unique<Region>(pd_, 8 * count_);
        }
        ibv_qp_init_attr attr{.send_cq = cap_.max_send_wr != 0 ? cq_ : unused_,
                              .recv_cq = cap_.max_recv_wr != 0 ? cq_ : unused_,
                              .cap = cap_,
                              .qp_type = IBV_QPT_RC};
        EXPECT_OK(rdma_create_qp(id, pd_, &attr));
    }

    u32 count_;
    ibv_qp_cap cap_;
    std::unique_ptr<rdma_addrinfo, void (*)(rdma_addrinfo*)> address_{nullptr, rdma_freeaddrinfo};
    Owned<rdma_event_channel> channel_;
    Owned<ibv_pd> pd_;
    Cq cq_;
    Cq unused_;
    std::unique_ptr<Region> numbers_;
    std::vector<Owned<rdma_cm_id>> ids_;
};

} // namespace

PROGRAM(connect_cycles) {
    const std::string server = argument("server", "");
    const u32 spare = number_argument("one_sided", 0) != 0 ? 0 : 1;
    const u32 count = number_argument("cycles", 1);
    if (server.empty())
        Cycles(count, {spare, 1, spare, 1, 0}).serve();
    else
        Cycles(count, {1, spare, 1, spare, 0}).call(server, number_argument("at_once", 1));
}
