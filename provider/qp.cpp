// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes, modifies and destroys QPs.
#include "qp.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

queues::CompletionQueue<Host>* queue_of(Context& device, ibv_cq* cq) {
    return cq ? &Cq::from(cq).queue : &device.no_cq;
}

} // namespace

Result<std::unique_ptr<Qp>> Qp::prepare(Context& device, const Parts& parts,
                                        const queues::QpLayout& layout,
                                        nohcadv_resource_type type) {
    Pages rings = NOHCA_TRY(Pages::for_ring(layout.bytes(), Pd::from(parts.pd), type));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shadows()));
    auto qp = NOHCA_TRY(make<Qp>(device, parts, layout, std::move(rings), std::move(shadows)));
    NOHCA_TRY(qp->pair.attach());
    return qp;
}

Qp::Qp(Context& device, const Parts& parts, const queues::QpLayout& layout, Pages memory,
       Array<queues::Shadow> notes)
    : nohca_qp_base{}, domain(Pd::from(parts.pd)), srq(parts.srq ? &Srq::from(parts.srq) : nullptr),
      rings(std::move(memory)), shadows(std::move(notes)), alive(device.shared.alive()),
      locked(!parts.pd || !domain.get()->single_threaded()),
      pair(device.shared, {.layout = layout,
                           .rings = rings.data(),
                           .shadows = shadows.items(),
                           .send_cq = queue_of(device, parts.send_cq),
                           .receive_cq = queue_of(device, parts.receive_cq),
                           .srq = srq.get() ? &srq.get()->queue : nullptr,
                           .signal_all = parts.signal_all}) {}

namespace {

static_assert(IBV_QPS_RESET == raw(hw::QpState::reset) && IBV_QPS_RTS == raw(hw::QpState::rts) &&
              IBV_QPS_ERR == raw(hw::QpState::error));

Result<hw::QpType> type_of(const Context& device, ibv_qp_type type) {
    switch (type) {
    case IBV_QPT_RC:
        return hw::QpType::rc;
    case IBV_QPT_UC:
        return hw::QpType::uc;
    case IBV_QPT_UD:
        return hw::QpType::ud;
    case IBV_QPT_RAW_PACKET:
        if (!device.has_ethernet)
            return fail(Errno::unsupported);
        return hw::QpType::ethernet;
    case IBV_QPT_XRC_SEND:
        return hw::QpType::xrc_send;
    case IBV_QPT_XRC_RECV:
        return hw::QpType::xrc_receive;
    case IBV_QPT_DRIVER:
        return fail(Errno::unsupported);
    }
    return fail(Errno::invalid);
}

/// The bits of ibv_qp_create_send_ops_flags that a QP can serve. The first ten are 1 << opcode.
u64 send_ops_of(hw::QpType type) {
    static_assert(IBV_QP_EX_WITH_SEND_WITH_INV == 1 << raw(hw::SendOpcode::send_invalidate));
    const auto serves = [&](hw::SendOpcode opcode) { return hw::allowed_on(type, opcode); };
    u64 ops = 0;
    for (u8 opcode = 0; opcode <= raw(hw::SendOpcode::send_invalidate); ++opcode)
        ops |= u64{serves(hw::SendOpcode{opcode})} << opcode;
    if (serves(hw::SendOpcode::atomic_write) &&
        nohca_qp_ex_size() > offsetof(ibv_qp_ex, wr_atomic_write))
        ops |= IBV_QP_EX_WITH_ATOMIC_WRITE;
#ifdef HAVE_FLUSH
    if (serves(hw::SendOpcode::flush) && nohca_qp_ex_size() > offsetof(ibv_qp_ex, wr_flush))
        ops |= IBV_QP_EX_WITH_FLUSH;
#endif
    if (serves(hw::SendOpcode::segment))
        ops |= IBV_QP_EX_WITH_TSO;
    return ops;
}

bool has(const ibv_qp_init_attr_ex& attr, u32 fields) {
    return (attr.comp_mask & fields) != 0;
}

Result<> check_options(const ibv_qp_init_attr_ex& attr, hw::QpType type) {
    constexpr u32 for_all = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                            IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    constexpr u32 for_frames =
        IBV_QP_INIT_ATTR_MAX_TSO_HEADER | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH;
    const bool frames = type == hw::QpType::ethernet;
    const u32 create_flags =
        IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | (frames ? IBV_QP_CREATE_CVLAN_STRIPPING : 0);
    if (has(attr, ~(for_all | (frames ? for_frames : 0))) ||
        (has(attr, IBV_QP_INIT_ATTR_CREATE_FLAGS) && (attr.create_flags & ~create_flags) != 0) ||
        (has(attr, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
         (attr.send_ops_flags & ~send_ops_of(type)) != 0))
        return fail(Errno::unsupported);
    if (has(attr, IBV_QP_INIT_ATTR_IND_TABLE) != has(attr, IBV_QP_INIT_ATTR_RX_HASH))
        return fail(Errno::invalid);
    return {};
}

/// The objects that a QP of this type uses. Whatever else `attr` names is ignored.
Result<Qp::Parts> parts_of(ibv_context* context, const ibv_qp_init_attr_ex& attr, hw::QpType type) {
    const auto ours = [&](const auto* object) { return is_usable(object, context); };
    if (type == hw::QpType::xrc_receive) {
        if (!has(attr, IBV_QP_INIT_ATTR_XRCD) || !ours(attr.xrcd))
            return fail(Errno::invalid);
        return Qp::Parts{};
    }
    const bool spreads = has(attr, IBV_QP_INIT_ATTR_IND_TABLE);
    const bool sends = !spreads || attr.cap.max_send_wr != 0;
    const bool receives = !spreads && type != hw::QpType::xrc_send;
    if (!has(attr, IBV_QP_INIT_ATTR_PD) || !ours(attr.pd) || (sends && !ours(attr.send_cq)) ||
        (receives && !ours(attr.recv_cq)) || (attr.srq && !(receives && ours(attr.srq))) ||
        (spreads && !ours(attr.rwq_ind_tbl)))
        return fail(Errno::invalid);
    return Qp::Parts{attr.pd, sends ? attr.send_cq : nullptr, receives ? attr.recv_cq : nullptr,
                     attr.srq, attr.sq_sig_all != 0};
}

Result<queues::QpLayout> layout_of(const Context& device, const ibv_qp_init_attr_ex& attr,
                                   hw::QpType type, const Qp::Parts& parts) {
    const ibv_qp_cap& cap = attr.cap;
    if (parts.srq && Srq::from(parts.srq).tag_list)
        return queues::size_qp_with_tags(device.limits, type, cap.max_send_wr);
    queues::WorkCapacity send{cap.max_send_wr, cap.max_send_sge, cap.max_inline_data};
    if (has(attr, IBV_QP_INIT_ATTR_MAX_TSO_HEADER)) {
        if (attr.max_tso_header > hw::max_segment_header)
            return fail(Errno::invalid);
        send.inline_bytes =
            std::max(send.inline_bytes, queues::room_to_segment(send.sges, attr.max_tso_header));
    }
    return queues::size_qp(device.limits, type, parts.send_cq ? send : queues::WorkCapacity{},
                           parts.receive_cq && !parts.srq
                               ? queues::WorkCapacity{cap.max_recv_wr, cap.max_recv_sge}
                               : queues::WorkCapacity{});
}

Result<> read_hash(const ibv_rx_hash_conf& hash, nohca_ib_create_qp& request) {
    if (hash.rx_hash_function != IBV_RX_HASH_FUNC_TOEPLITZ)
        return fail(Errno::unsupported);
    if (!hash.rx_hash_key || hash.rx_hash_key_len != sizeof(request.hash_key))
        return fail(Errno::invalid);
    request.hash_fields = hash.rx_hash_fields_mask;
    std::copy_n(hash.rx_hash_key, hash.rx_hash_key_len, request.hash_key);
    return {};
}

ibv_qp* finish(ibv_context* context, std::unique_ptr<Qp> qp, const ibv_qp_init_attr_ex& attr) {
    const Context& device = Context::from(context);
    qp->pair.set_number(hw::QpNum{qp->ex.qp_base.qp_num});
    qp->reported = attr.cap;
    if (device.shuffle) {
        qp->pair.send().limit_depth(attr.cap.max_send_wr);
        qp->pair.receive().limit_depth(attr.cap.max_recv_wr);
    }
    qp->enable_batches(device.is_checked);
    check::made(*qp, context, attr);
    return &qp.release()->ex.qp_base;
}

void report_depths(const Context& device, const ibv_qp_cap& asked, ibv_qp_cap& granted) {
    granted.max_send_wr = device.depth_to_report(asked.max_send_wr, granted.max_send_wr);
    granted.max_recv_wr = device.depth_to_report(asked.max_recv_wr, granted.max_recv_wr);
}

Result<ibv_qp*> create_qp(ibv_context* context, ibv_qp_init_attr_ex& attr) {
    Context& device = Context::from(context);
    const hw::QpType type = NOHCA_TRY(type_of(device, attr.qp_type));
    NOHCA_TRY(check_options(attr, type));
    const Qp::Parts parts = NOHCA_TRY(parts_of(context, attr, type));
    const queues::QpLayout layout = NOHCA_TRY(layout_of(device, attr, type, parts));
    auto qp = NOHCA_TRY(Qp::prepare(device, parts, layout));

    nohca_ib_create_qp request{qp->rings.address(), to_abi(layout.send.shape),
                               to_abi(layout.receive.shape), qp->pair.send().owner(),
                               qp->pair.receive().owner()};
    if (has(attr, IBV_QP_INIT_ATTR_RX_HASH))
        NOHCA_TRY(read_hash(attr.rx_hash_conf, request));
    const ibv_qp_cap wanted =
        std::exchange(attr.cap, {.max_send_wr = layout.send.granted.requests,
                                 .max_recv_wr = layout.receive.granted.requests,
                                 .max_send_sge = layout.send.granted.sges,
                                 .max_recv_sge = layout.receive.granted.sges,
                                 .max_inline_data = layout.send.granted.inline_bytes});
    const int error = nohca_cmd_create_qp(context, &attr, qp.get(), parts.pd ? &request : nullptr);
    if (error != 0)
        attr.cap = wanted;
    NOHCA_TRY(device.diagnostics.checked_pin(hw::Action::create_qp, layout.bytes(), error));
    report_depths(device, wanted, attr.cap);
    return finish(context, std::move(qp), attr);
}

Result<ibv_qp*> open_qp(ibv_context* context, ibv_qp_open_attr& attr) {
    auto qp = NOHCA_TRY(Qp::prepare(Context::from(context), {}, {hw::QpType::xrc_receive}));
    NOHCA_TRY(checked(nohca_cmd_open_qp(context, &attr, qp.get())));
    return finish(context, std::move(qp), {});
}

void report_modify(ibv_qp& qp, const ibv_qp_attr& attr, int mask, int error) {
    Diagnostics& diagnostics = Context::from(qp.context).diagnostics;
    const hw::QpType type{static_cast<u8>(qp.qp_type)};
    const hw::QpState from{static_cast<u8>(qp.state)};
    const auto fields = Flags<hw::QpField>::from_bits(static_cast<u32>(mask));
    const hw::QpState to =
        fields.has(hw::QpField::state) ? hw::QpState{static_cast<u8>(attr.qp_state)} : from;

    hw::Incident refusal{.qp = hw::QpNum{qp.qp_num}, .action = hw::Action::modify_qp};
    if (!hw::transition_allowed(type, from, to, fields))
        refusal.finding = {.cause = hw::Cause::bad_transition,
                           .state = from,
                           .seen = fields.bits(),
                           .expected = raw(to),
                           .size = raw(type)};
    else if (fields.has(hw::QpField::path))
        return diagnostics.report(refusal, error, attr.ah_attr);
    diagnostics.report(refusal, error);
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, u32 max_burst) {
    if (nohca_check_is_gone(qp))
        return EINVAL;
    if (const int error = nohca_cmd_modify_qp(qp, attr, mask, max_burst); error != 0) {
        report_modify(*qp, *attr, mask, error);
        return error;
    }
    if ((mask & IBV_QP_RATE_LIMIT) != 0)
        Qp::from(qp).rate_limit = attr->rate_limit;
    if ((mask & IBV_QP_STATE) == 0)
        return 0;
    const auto state = static_cast<hw::QpState>(attr->qp_state);
    if (state == hw::QpState::reset)
        Qp::from(qp).rate_limit = 0;
    Qp::from(qp).pair.enter(state);
    check::entered(qp, state, (mask & IBV_QP_AV) != 0 ? &attr->ah_attr : nullptr);
    return 0;
}

} // namespace

ibv_qp* nohca_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
    ibv_qp_init_attr_ex extended{.qp_context = attr->qp_context,
                                 .send_cq = attr->send_cq,
                                 .recv_cq = attr->recv_cq,
                                 .srq = attr->srq,
                                 .cap = attr->cap,
                                 .qp_type = attr->qp_type,
                                 .sq_sig_all = attr->sq_sig_all,
                                 .comp_mask = IBV_QP_INIT_ATTR_PD,
                                 .pd = pd};
    ibv_qp* qp = pointer_or_errno(create_qp(pd->context, extended));
    attr->cap = extended.cap;
    return qp;
}

ibv_qp* nohca_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) {
    return pointer_or_errno(create_qp(context, *attr));
}

ibv_qp* nohca_open_qp(ibv_context* context, ibv_qp_open_attr* attr) {
    return pointer_or_errno(open_qp(context, *attr));
}

int nohca_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
    return modify_qp(qp, attr, mask, 0);
}

/// The size of a typical packet is a hint, for which the adapter has no use.
int nohca_modify_qp_rate_limit(ibv_qp* qp, ibv_qp_rate_limit_attr* attr) {
    if (attr->comp_mask != 0 || (attr->rate_limit == 0 && attr->max_burst_sz != 0))
        return EINVAL;
    ibv_qp_attr wanted{.rate_limit = attr->rate_limit};
    return modify_qp(qp, &wanted, IBV_QP_RATE_LIMIT, attr->max_burst_sz);
}

/// The adapter has no options for two ends to agree on.
int nohca_query_ece(ibv_qp* qp, ibv_ece* ece) {
    if (nohca_check_is_gone(qp))
        return EINVAL;
    *ece = {.vendor_id = hw::pci_vendor};
    return 0;
}

/// It leaves the options that the QP has taken up.
int nohca_set_ece(ibv_qp* qp, ibv_ece* ece) {
    if (ece->comp_mask != 0 || ece->vendor_id != hw::pci_vendor)
        return errno = EINVAL;
    return nohca_query_ece(qp, ece);
}

/// A QP can fail by itself before RTS. A program that has seen that may post sends to drain it.
int nohca_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
    if (const int error = nohca_check_is_gone(qp)
                              ? EINVAL
                              : nohca_cmd_query_qp(qp, attr, mask & ~IBV_QP_RATE_LIMIT, init_attr);
        error != 0)
        return error;
    report_depths(Context::from(qp->context), Qp::from(qp).reported, attr->cap);
    init_attr->cap = attr->cap;
    // An older program's `attr` ends before that.
    if ((mask & IBV_QP_RATE_LIMIT) != 0)
        attr->rate_limit = Qp::from(qp).rate_limit;
    if ((mask & IBV_QP_STATE) != 0 && attr->qp_state == IBV_QPS_ERR) {
        Qp::from(qp).pair.enter(hw::QpState::error);
        check::entered(qp, hw::QpState::error);
    }
    return 0;
}

int nohca_destroy_qp(ibv_qp* qp) {
    const int error = check::may_destroy(qp) ? nohca_cmd_destroy_qp(qp) : EINVAL;
    if (error == 0)
        delete &Qp::from(qp);
    return error;
}
