// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// QPs, and their multicast groups.
#include <infiniband/verbs.h>

#include "objects.hpp"
#include "state.hpp"

namespace nohca::process {
namespace {

/// The core's QP. Several handles can lead to an XRC receive QP, and each hears of its events.
struct SharedQp final : Listener, Pinned {
    explicit SharedQp(nohca_host& adapter) : host(adapter) {}
    ~SharedQp() { nohca_core_qp_destroy(core); }

    void hear(nohca_event event) override {
        if (event == NOHCA_EVENT_PAGE_FAULT)
            return host.queue_page_fault(nohca_core_qp_number(core));
        constexpr std::array types{IBV_EVENT_COMM_EST,      IBV_EVENT_SQ_DRAINED,
                                   IBV_EVENT_QP_FATAL,      IBV_EVENT_QP_REQ_ERR,
                                   IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_QP_LAST_WQE_REACHED};
        const std::scoped_lock guard(lock);
        for (EventCount* each : listeners)
            each->add(types.at(event - NOHCA_EVENT_QP_ESTABLISHED));
    }

    nohca_host& host;
    nohca_core_qp* core = nullptr;
    nohca_qp_config config{};
    std::shared_ptr<Domain> xrc_domain;
    std::mutex lock;
    std::vector<EventCount*> listeners;
};

/// This process's, by their domain and number.
std::map<std::pair<const Domain*, u32>, std::weak_ptr<SharedQp>>& xrc_targets() {
    static auto& targets = *new std::remove_reference_t<decltype(xrc_targets())>;
    std::erase_if(targets, [](const auto& each) { return each.second.expired(); });
    return targets;
}

struct Qp final : Object {
    Qp(const Context& context, u64 user_handle, std::shared_ptr<SharedQp> to)
        : events(context.async_events(), user_handle), shared(std::move(to)) {
        const std::scoped_lock guard(shared->lock);
        shared->listeners.push_back(&events);
    }
    ~Qp() override { Qp::let_go(); }

    void let_go() override {
        if (const std::shared_ptr<SharedQp> last = std::move(shared)) {
            const std::scoped_lock guard(last->lock);
            std::erase(last->listeners, &events);
        }
    }

    EventCount events;
    Used<Pd> pd;
    Used<Xrcd> xrcd;
    Used<Cq> send_cq;
    Used<Cq> receive_cq;
    Used<Srq> srq;
    std::set<hw::Gid> groups;
    std::shared_ptr<SharedQp> shared;
};

void respond_with(Context& context, const Call& call, std::unique_ptr<Qp> qp) {
    const nohca_qp_caps caps = qp->shared->config.caps;
    const u32 number = nohca_core_qp_number(qp->shared->core);
    ib_uverbs_ex_create_qp_resp response{{context.add(std::move(qp)).handle, number,
                                          caps.send_requests, caps.receive_requests, caps.send_sges,
                                          caps.receive_sges, caps.inline_bytes}};
    response.response_length = call.room_for(response);
    call.respond(response);
}

void take_objects(const Context& context, const ib_uverbs_ex_create_qp& request, Qp& qp) {
    if (request.qp_type == IBV_QPT_XRC_RECV) {
        qp.xrcd.reset(&context.find<Xrcd>(request.pd_handle));
        return;
    }
    qp.pd.reset(&context.find<Pd>(request.pd_handle));
    qp.send_cq.reset(&context.find<Cq>(request.send_cq_handle));
    if (request.qp_type == IBV_QPT_XRC_SEND)
        return;
    qp.receive_cq.reset(&context.find<Cq>(request.recv_cq_handle));
    qp.srq.reset(request.is_srq != 0 ? &context.find<Srq>(request.srq_handle) : nullptr);
    if (qp.srq.get() && qp.srq->xrcd.get())
        throw Refusal{EINVAL};
}

void make_qp(Context& context, const Call& call, const ib_uverbs_ex_create_qp& request) {
    if (request.comp_mask != 0 || request.qp_type == IBV_QPT_RAW_PACKET)
        throw Refusal{EOPNOTSUPP};
    const auto shared = std::make_shared<SharedQp>(context.host);
    auto qp = std::make_unique<Qp>(context, request.user_handle, shared);
    take_objects(context, request, *qp);
    if (qp->xrcd.get())
        shared->xrc_domain = qp->xrcd->domain;

    const auto core_of = [](const auto& used) { return used.get() ? used->core : nullptr; };
    const bool receives = qp->receive_cq.get() != nullptr;
    shared->config = {.type = request.qp_type,
                      .pd = shared->xrc_domain ? shared->xrc_domain->number : qp->pd->domain.number,
                      .send_cq = core_of(qp->send_cq),
                      .receive_cq = core_of(qp->receive_cq),
                      .srq = core_of(qp->srq),
                      .caps = {request.max_send_wr, receives ? request.max_recv_wr : 0,
                               request.max_send_sge, receives ? request.max_recv_sge : 0,
                               request.max_inline_data},
                      .signal_all = request.sq_sig_all != 0,
                      .flags = request.create_flags};
    const auto own = call.driver_request<nohca_ib_create_qp>();
    require(nohca_core_qp_create(context.core(), &shared->config, &own,
                                 static_cast<Listener*>(shared.get()), &shared->core));
    if (shared->xrc_domain)
        xrc_targets()[{shared->xrc_domain.get(), nohca_core_qp_number(shared->core)}] = shared;
    respond_with(context, call, std::move(qp));
}

/// Programs set attributes of the side that an XRC QP lacks, and ib_core passes over them.
u32 mask_for(u32 type, u32 mask) {
    if (type == IBV_QPT_XRC_SEND)
        return mask & ~u32{IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER};
    if (type == IBV_QPT_XRC_RECV)
        return mask & ~u32{IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY};
    return mask;
}

void change_qp(Context& context, const Call& call, const ib_uverbs_modify_qp& request,
               u32 rate_limit) {
    const SharedQp& qp = *context.find<Qp>(request.qp_handle).shared;
    nohca_qp_attr to{.state = request.qp_state,
                     .current_state = request.cur_qp_state,
                     .path_mtu = request.path_mtu,
                     .access = request.qp_access_flags,
                     .port = request.port_num,
                     .pkey_index = request.pkey_index,
                     .remote_qp = request.dest_qp_num,
                     .qkey = request.qkey,
                     .send_psn = request.sq_psn,
                     .receive_psn = request.rq_psn,
                     .timeout = request.timeout,
                     .retry_count = request.retry_cnt,
                     .rnr_retry = request.rnr_retry,
                     .min_rnr_timer = request.min_rnr_timer,
                     .max_reads_out = request.max_rd_atomic,
                     .max_reads_in = request.max_dest_rd_atomic,
                     .notify_drained = request.en_sqd_async_notify != 0,
                     .rate_limit = rate_limit};
    if ((request.attr_mask & IBV_QP_AV) != 0)
        to.path = context.resolve(path_from(request.dest, request.dest));
    const auto own = call.driver_request<nohca_ib_modify_qp>();
    require(nohca_core_qp_modify(qp.core, &to, mask_for(qp.config.type, request.attr_mask), &own));
}

void change_group(Context& context, const Call& call, bool joins) {
    const auto request = call.request<ib_uverbs_attach_mcast>();
    Qp& qp = context.find<Qp>(request.qp_handle);
    const auto group = std::bit_cast<hw::Gid>(request.gid);
    if (!is_group(group) || (!joins && !qp.groups.contains(group)))
        throw Refusal{EINVAL};
    if (joins == qp.groups.contains(group))
        return;
    require((joins ? nohca_core_qp_attach : nohca_core_qp_detach)(qp.shared->core, group.data()));
    if (joins)
        qp.groups.insert(group);
    else
        qp.groups.erase(group);
    ProcessBoard& board = context.host.board;
    State::get().call_hub({Word::groups, raw(board.slot())}, bytes_of(board.is_in_groups()));
}

} // namespace

void create_qp(Context& context, const Call& call) {
    const auto old = call.request<ib_uverbs_create_qp>();
    make_qp(context, call,
            {old.user_handle, old.pd_handle, old.send_cq_handle, old.recv_cq_handle, old.srq_handle,
             old.max_send_wr, old.max_recv_wr, old.max_send_sge, old.max_recv_sge,
             old.max_inline_data, old.sq_sig_all, old.qp_type, old.is_srq});
}

void create_qp_ex(Context& context, const Call& call) {
    make_qp(context, call, call.request<ib_uverbs_ex_create_qp>());
}

void open_qp(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_open_qp>();
    Xrcd& xrcd = context.find<Xrcd>(request.pd_handle);
    const Slot slot = slot_of(hw::QpNum{request.qpn});
    if (slot != context.host.board.slot() &&
        context.host.board.directory().slots[raw(slot)] != Directory::Use::never)
        refuse_sharing("another process's XRC QP cannot be opened");
    const std::shared_ptr<SharedQp> shared = xrc_targets()[{xrcd.domain.get(), request.qpn}].lock();
    if (!shared || request.qp_type != IBV_QPT_XRC_RECV)
        throw Refusal{EINVAL};
    auto qp = std::make_unique<Qp>(context, request.user_handle, shared);
    qp->xrcd.reset(&xrcd);
    respond_with(context, call, std::move(qp));
}

void modify_qp(Context& context, const Call& call) {
    change_qp(context, call, call.request<ib_uverbs_modify_qp>(), 0);
}

void modify_qp_ex(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_ex_modify_qp>();
    change_qp(context, call, request.base, request.rate_limit);
    call.respond(
        ib_uverbs_ex_modify_qp_resp{.response_length = sizeof(ib_uverbs_ex_modify_qp_resp)});
}

void query_qp(Context& context, const Call& call) {
    const SharedQp& qp = *context.find<Qp>(call.request<ib_uverbs_query_qp>().qp_handle).shared;
    nohca_qp_attr now{};
    require(nohca_core_qp_query(qp.core, &now));
    const nohca_qp_caps& caps = qp.config.caps;
    ib_uverbs_query_qp_resp response{.max_send_wr = caps.send_requests,
                                     .max_recv_wr = caps.receive_requests,
                                     .max_send_sge = caps.send_sges,
                                     .max_recv_sge = caps.receive_sges,
                                     .max_inline_data = caps.inline_bytes,
                                     .qkey = now.qkey,
                                     .rq_psn = now.receive_psn,
                                     .sq_psn = now.send_psn,
                                     .dest_qp_num = now.remote_qp,
                                     .qp_access_flags = now.access,
                                     .qp_state = static_cast<u8>(now.state),
                                     .cur_qp_state = static_cast<u8>(now.current_state),
                                     .path_mtu = static_cast<u8>(now.path_mtu),
                                     .sq_draining = now.draining,
                                     .max_rd_atomic = now.max_reads_out,
                                     .max_dest_rd_atomic = now.max_reads_in,
                                     .min_rnr_timer = now.min_rnr_timer,
                                     .port_num = static_cast<u8>(now.port),
                                     .timeout = now.timeout,
                                     .retry_cnt = now.retry_count,
                                     .rnr_retry = now.rnr_retry,
                                     .sq_sig_all = qp.config.signal_all};
    if (const nohca_path& path = now.path; path.has_grh) {
        response.dest = {.flow_label = path.flow_label,
                         .sgid_index = path.source_index,
                         .hop_limit = path.hop_limit,
                         .traffic_class = path.traffic_class,
                         .sl = path.service_level,
                         .is_global = 1,
                         .port_num = 1};
        std::ranges::copy(path.destination, response.dest.dgid);
    }
    call.respond(response);
}

void destroy_qp(Context& context, const Call& call) {
    const u32 handle = call.request<ib_uverbs_destroy_qp>().qp_handle;
    if (!context.find<Qp>(handle).groups.empty())
        throw Refusal{EBUSY};
    call.respond(ib_uverbs_destroy_qp_resp{context.take_out<Qp>(handle)->events.finish()});
}

void attach_mcast(Context& context, const Call& call) {
    change_group(context, call, true);
}

void detach_mcast(Context& context, const Call& call) {
    change_group(context, call, false);
}

} // namespace nohca::process
