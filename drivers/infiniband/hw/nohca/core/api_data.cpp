// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: posting, polling and arming for the kernel's queues. Nothing here sleeps.
#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;
using hw::CompletionFlag;
using hw::SendOpcode;

namespace {

Result<> set_registration(queues::Draft& draft, const nohca_send& request) {
    const auto& asked = request.registration;
    // Not has_single_bit: g++ 12 makes that a call to libgcc, which the kernel lacks.
    if (!asked.region || asked.page_size == 0 || asked.page_size != std::bit_floor(asked.page_size))
        return fail(Errno::invalid);
    draft.set_registration(
        hw::Key{request.key}, request.address,
        {.length = asked.length,
         .pages = asked.region->list_address(),
         .page_count = asked.region->page_count(),
         .access = Flags<hw::Access>::from_bits(static_cast<u16>(asked.access)) & hw::known_access,
         .page_shift = static_cast<u8>(std::countr_zero(asked.page_size))});
    return {};
}

Result<> add_send(queues::SendQueue<KernelHost>& queue, const nohca_send& request) {
    const SendOpcode opcode{request.opcode};
    const auto flags = Flags<hw::SendFlag>::from_bits(request.flags);
    queues::Draft draft = NOHCA_TRY(queue.draft(request.id, opcode, flags));

    draft.set_remote(request.address, hw::Key{request.key});
    draft.set_immediate(std::bit_cast<hw::Immediate>(request.immediate));
    if (queue.sends_datagrams()) {
        if (!request.path)
            return fail(Errno::invalid);
        draft.set_destination(std::bit_cast<hw::AddressVector>(*request.path),
                              hw::QpNum{request.remote_qp}, request.qkey);
    } else if (hw::is_atomic(opcode)) {
        draft.set_compare_swap(request.atomic.compare, request.atomic.swap_or_add);
    } else if (opcode == SendOpcode::fast_register) {
        NOHCA_TRY(set_registration(draft, request));
    } else if (opcode == SendOpcode::segment) {
        NOHCA_TRY(draft.set_segmentation(request.max_payload, {}));
    }

    if (!hw::is_local(opcode)) {
        const queues::Sges sges = sges_from(request.sges, request.sge_count);
        NOHCA_TRY(flags.has(hw::SendFlag::inline_data) ? draft.set_inline(sges)
                                                       : draft.set_sges(sges));
    }
    queue.stage();
    return {};
}

} // namespace

bool nohca_core_cq_arm(nohca_core_cq* cq, bool solicited_only) {
    return cq->arm(solicited_only ? hw::ArmKind::solicited : hw::ArmKind::next);
}

void nohca_core_poll_begin(nohca_core_cq* cq) {
    cq->queue()->lock();
}

bool nohca_core_poll_next(nohca_core_cq* cq, nohca_completion* completion) {
    queues::Polled<KernelHost> polled;
    if (!cq->queue()->next<hw::small_entry>(polled))
        return false;

    const hw::Completion& entry = *polled.entry;
    const bool invalidated = entry.flags.has(CompletionFlag::invalidated);
    *completion = {.id = polled.id,
                   .qp = polled.queue->user(),
                   .byte_count = entry.byte_count,
                   .source_qp = raw(entry.source_qp.get()),
                   .immediate = invalidated ? std::bit_cast<le32>(entry.immediate).get()
                                            : std::bit_cast<u32>(entry.immediate),
                   .opcode = raw(entry.opcode),
                   .status = raw(entry.status),
                   .cause = raw(entry.cause),
                   .service_level = entry.service_level,
                   .has_immediate = entry.flags.has(CompletionFlag::immediate),
                   .has_invalidated = invalidated,
                   .is_datagram = entry.flags.has(CompletionFlag::datagram),
                   .checksum_ok = entry.flags.has(CompletionFlag::checksum_ok),
                   .hash = cq->queue()->frame_of(entry).hash};
    if (completion->is_datagram) {
        const hw::DatagramSource& source = cq->queue()->source_of(entry);
        completion->is_ipv4 = source.ip_version == 4;
        completion->vlan = source.vlan;
        array_to(completion->source_mac, source.mac);
    }
    return true;
}

void nohca_core_poll_end(nohca_core_cq* cq) {
    cq->queue()->release();
    cq->queue()->unlock();
}

void nohca_core_srq_begin(nohca_core_srq* srq) {
    srq->queue()->lock();
}

int nohca_core_srq_add(nohca_core_srq* srq, u64 id, const nohca_sge* sges, u32 count) {
    return to_c(srq->queue()->add(id, sges_from(sges, count)));
}

void nohca_core_srq_end(nohca_core_srq* srq) {
    srq->queue()->commit();
    srq->queue()->unlock();
}

void nohca_core_send_begin(nohca_core_qp* qp) {
    qp->queues()->send().lock();
}

int nohca_core_send_add(nohca_core_qp* qp, const nohca_send* request) {
    return to_c(add_send(qp->queues()->send(), *request));
}

// Once a request is committed, its completion may lead another CPU to destroy the QP. The QP's lock
// holds that up, so the CQ is told before the lock goes.

void nohca_core_send_end(nohca_core_qp* qp) {
    qp->queues()->send().commit();
    if (Cq* cq = qp->send_cq())
        cq->announce_flush();
    qp->queues()->send().unlock();
}

void nohca_core_receive_begin(nohca_core_qp* qp) {
    qp->queues()->receive().lock();
}

int nohca_core_receive_add(nohca_core_qp* qp, u64 id, const nohca_sge* sges, u32 count) {
    return to_c(qp->queues()->receive().add(id, sges_from(sges, count)));
}

void nohca_core_receive_end(nohca_core_qp* qp) {
    qp->queues()->receive().commit();
    if (Cq* cq = qp->receive_cq())
        cq->announce_flush();
    qp->queues()->receive().unlock();
}
