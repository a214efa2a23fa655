// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The tag list of an SRQ, which a QP of its own changes: see hw/tags.hpp. Programs never see that
// QP.
#include "qp.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

Result<> bring_up(Qp& qp) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        ibv_qp_attr attr{.qp_state = state, .port_num = 1};
        const int mask = IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0);
        NOHCA_TRY(checked(nohca_cmd_modify_qp(&qp.ex.qp_base, &attr, mask, 0)));
    }
    qp.pair.enter(hw::QpState::rts);
    return {};
}

Result<u16> take_handle(Srq& srq, const ibv_ops_wr& wr, queues::Sges buffer) {
    const Guard guard(srq.queue);
    const u16 handle = NOHCA_TRY(srq.queue.take_handle(wr.tm.add.recv_wr_id));
    check::tag_added(srq.queue, handle, wr.tm.add.recv_wr_id, buffer);
    return handle;
}

Result<> add(Srq& srq, ibv_ops_wr& wr) {
    static_assert(IBV_WR_TAG_ADD == 0 && IBV_WR_TAG_DEL == 1 && IBV_WR_TAG_SYNC == 2);
    if (static_cast<u32>(wr.opcode) > IBV_WR_TAG_SYNC ||
        (wr.flags & ~(IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC)) != 0)
        return fail(Errno::invalid);
    const auto opcode = static_cast<hw::SendOpcode>(raw(hw::SendOpcode::tag_add) + wr.opcode);
    auto& queue = srq.tag_list->pair.send();
    Flags<hw::SendFlag> flags{};
    flags.set(hw::SendFlag::signalled, (wr.flags & IBV_OPS_SIGNALED) != 0);
    queues::Draft draft = NOHCA_TRY(queue.draft(wr.wr_id, opcode, flags));

    hw::TagSegment segment{.unexpected = wr.tm.unexpected_cnt,
                           .syncs = (wr.flags & IBV_OPS_TM_SYNC) != 0};
    queues::Sges buffer;
    if (wr.opcode == IBV_WR_TAG_ADD) {
        buffer = sges_of(wr.tm.add);
        if (buffer.size() > 1)
            return fail(Errno::invalid);
        segment.tag = wr.tm.add.tag;
        segment.mask = wr.tm.add.mask;
        segment.handle = NOHCA_TRY(take_handle(srq, wr, buffer));
        wr.tm.handle = segment.handle;
    } else if (wr.opcode == IBV_WR_TAG_DEL) {
        if (wr.tm.handle >= srq.shadows.size())
            return fail(Errno::invalid);
        segment.handle = static_cast<u16>(wr.tm.handle);
        check::tag_deleted(srq.queue, segment.handle);
    }
    draft.set_tag(segment, buffer);
    queue.stage();
    return {};
}

} // namespace

Result<> provider::create_tag_list(Srq& srq, const ibv_srq_init_attr_ex& attr) {
    ibv_context* context = attr.pd->context;
    Context& device = Context::from(context);
    const queues::QpLayout layout = NOHCA_TRY(
        queues::size_qp_with_tags(device.limits, hw::QpType::tag_list, attr.tm_cap.max_ops));
    auto qp = NOHCA_TRY(Qp::prepare(device, {.pd = attr.pd, .send_cq = attr.cq}, layout));
    const nohca_ib_create_qp request{qp->rings.address(),
                                     to_abi(layout.send.shape),
                                     {},
                                     qp->pair.send().owner(),
                                     qp->pair.receive().owner()};
    ibv_qp_init_attr_ex wanted{.send_cq = attr.cq,
                               .recv_cq = attr.cq,
                               .srq = &srq.base,
                               .cap = {.max_send_wr = layout.send.granted.requests},
                               .qp_type = IBV_QPT_DRIVER,
                               .comp_mask = IBV_QP_INIT_ATTR_PD,
                               .pd = attr.pd};
    NOHCA_TRY(
        device.diagnostics.checked_pin(hw::Action::create_srq, layout.bytes(),
                                       nohca_cmd_create_qp(context, &wanted, qp.get(), &request)));
    qp->pair.set_number(hw::QpNum{qp->ex.qp_base.qp_num});
    const Result<> ready = bring_up(*qp);
    if (ready)
        srq.tag_list = qp.release();
    else
        nohca_cmd_destroy_qp(&qp->ex.qp_base);
    return ready;
}

Result<> provider::destroy_tag_list(Srq& srq) {
    if (!srq.tag_list)
        return {};
    NOHCA_TRY(checked(nohca_cmd_destroy_qp(&srq.tag_list->ex.qp_base)));
    delete std::exchange(srq.tag_list, nullptr);
    return {};
}

int nohca_post_srq_ops(ibv_srq* srq, ibv_ops_wr* wr, ibv_ops_wr** bad_wr) {
    Srq& self = Srq::from(srq);
    if (nohca_check_is_gone(srq) || !self.tag_list) {
        *bad_wr = wr;
        return EINVAL;
    }
    Qp& qp = *self.tag_list;
    qp.begin_post(qp.pair.send());
    int error = 0;
    while (wr && (error = errno_of(add(self, *wr))) == 0)
        wr = wr->next;
    qp.end_post(qp.pair.send(), qp.ex.qp_base.send_cq);
    if (error != 0)
        *bad_wr = wr;
    return error;
}
