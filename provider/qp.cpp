// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes, modifies and destroys QPs.
#include "qp.hpp"

using namespace nohca;
using namespace nohca::provider;

Qp::Qp(Context& device, const ibv_qp_init_attr_ex& attr, const queues::QpLayout& layout,
       Pages memory, Array<queues::Shadow> notes)
    : nohca_qp_base{}, domain(Pd::from(attr.pd)), srq(static_cast<Srq*>(attr.srq)),
      rings(std::move(memory)), shadows(std::move(notes)), alive(device.shared.alive()),
      locked(!domain.get()->single_threaded()),
      pair(device.shared, {.layout = layout,
                           .rings = rings.data(),
                           .shadows = shadows.span(),
                           .send_cq = &Cq::from(attr.send_cq).queue,
                           .receive_cq = &Cq::from(attr.recv_cq).queue,
                           .srq = srq.get() ? &srq.get()->queue : nullptr,
                           .signal_all = attr.sq_sig_all != 0}) {}

namespace {

static_assert(IBV_QPS_RESET == raw(hw::QpState::reset) && IBV_QPS_RTS == raw(hw::QpState::rts) &&
              IBV_QPS_ERR == raw(hw::QpState::error));

Result<hw::QpType> type_of(ibv_qp_type type) {
    switch (type) {
    case IBV_QPT_RC:
        return hw::QpType::rc;
    case IBV_QPT_UC:
        return hw::QpType::uc;
    case IBV_QPT_UD:
        return hw::QpType::ud;
    case IBV_QPT_RAW_PACKET:
    case IBV_QPT_XRC_SEND:
    case IBV_QPT_XRC_RECV:
    case IBV_QPT_DRIVER:
        return fail(Errno::unsupported);
    }
    return fail(Errno::invalid);
}

/// The bits of ibv_qp_create_send_ops_flags that a QP can serve. Each is 1 << its opcode.
u64 send_ops_of(const Context& device, hw::QpType type) {
    static_assert(IBV_QP_EX_WITH_SEND_WITH_INV == 1 << raw(hw::SendOpcode::send_invalidate));
    u64 ops = 0;
    for (u8 opcode = 0; opcode <= raw(hw::SendOpcode::send_invalidate); ++opcode)
        ops |= u64{hw::allowed_on(type, hw::SendOpcode{opcode})} << opcode;
    if (!device.features.has(hw::Feature::atomics))
        ops &= ~u64{IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
    if (!device.features.has(hw::Feature::windows))
        ops &= ~u64{IBV_QP_EX_WITH_BIND_MW};
    if (device.features.has(hw::Feature::placement) && type == hw::QpType::rc)
        ops |= IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE;
    return ops;
}

Result<> check(ibv_context* context, const ibv_qp_init_attr_ex& attr, hw::QpType type) {
    const auto has = [&](u32 field) { return (attr.comp_mask & field) != 0; };
    if (has(~u32{IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS}) ||
        (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0) ||
        (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
         (attr.send_ops_flags & ~send_ops_of(Context::from(context), type)) != 0))
        return fail(Errno::unsupported);

    const auto ours = [&](const auto* object) { return object && object->context == context; };
    if (!has(IBV_QP_INIT_ATTR_PD) || !ours(attr.pd) || !ours(attr.send_cq) || !ours(attr.recv_cq) ||
        (attr.srq && !ours(attr.srq)))
        return fail(Errno::invalid);
    return {};
}

Result<ibv_qp*> create_qp(ibv_context* context, ibv_qp_init_attr_ex& attr) {
    Context& device = Context::from(context);
    const hw::QpType type = NOHCA_TRY(type_of(attr.qp_type));
    NOHCA_TRY(check(context, attr, type));
    const ibv_qp_cap wanted = attr.cap;
    const queues::QpLayout layout = NOHCA_TRY(queues::size_qp(
        device.limits, type, {wanted.max_send_wr, wanted.max_send_sge, wanted.max_inline_data},
        attr.srq ? queues::WorkCapacity{}
                 : queues::WorkCapacity{wanted.max_recv_wr, wanted.max_recv_sge}));

    Pages rings =
        NOHCA_TRY(Pages::for_ring(layout.bytes(), Pd::from(attr.pd), NOHCADV_RESOURCE_QP));
    auto shadows = NOHCA_TRY(Array<queues::Shadow>::create(layout.shadows()));
    auto qp = NOHCA_TRY(make<Qp>(device, attr, layout, std::move(rings), std::move(shadows)));
    NOHCA_TRY(qp->pair.attach());

    const nohca_ib_create_qp request{qp->rings.address(), to_abi(layout.send.shape),
                                     to_abi(layout.receive.shape), qp->pair.send().owner(),
                                     qp->pair.receive().owner()};
    attr.cap = {.max_send_wr = layout.send.granted.requests,
                .max_recv_wr = layout.receive.granted.requests,
                .max_send_sge = layout.send.granted.sges,
                .max_recv_sge = layout.receive.granted.sges,
                .max_inline_data = layout.send.granted.inline_bytes};
    if (const int error = nohca_cmd_create_qp(&attr, qp.get(), &request); error != 0) {
        attr.cap = wanted;
        return fail(Errno{error});
    }
    qp->pair.set_number(hw::QpNum{qp->ex.qp_base.qp_num});
    qp->enable_batches();
    return &qp.release()->ex.qp_base;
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

int nohca_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
    const int error = nohca_cmd_modify_qp(qp, attr, mask);
    if (error != 0)
        report_modify(*qp, *attr, mask, error);
    else if ((mask & IBV_QP_STATE) != 0)
        Qp::from(qp).pair.enter(static_cast<hw::QpState>(attr->qp_state));
    return error;
}

/// A QP can fail by itself before RTS. A program that has seen that may post sends to drain it.
int nohca_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
    const int error = nohca_cmd_query_qp(qp, attr, mask, init_attr);
    if (error == 0 && (mask & IBV_QP_STATE) != 0 && attr->qp_state == IBV_QPS_ERR)
        Qp::from(qp).pair.enter(hw::QpState::error);
    return error;
}

int nohca_destroy_qp(ibv_qp* qp) {
    const int error = nohca_cmd_destroy_qp(qp);
    if (error == 0)
        delete &Qp::from(qp);
    return error;
}

void nohca_restore_hop_limit(nohca_ah* ah, uint8_t hop_limit) {
    if (hop_limit != 0)
        ah->made.address_vector[offsetof(hw::AddressVector, hop_limit)] = hop_limit;
}
