// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Makes, resizes, arms and destroys CQs, also through nohcadv.h.
#include "cq.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

constexpr u64 timestamp_fields =
    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
constexpr u64 frame_fields = IBV_WC_EX_WITH_CVLAN | IBV_WC_EX_WITH_FLOW_TAG;
constexpr u64 known_fields =
    IBV_WC_STANDARD_FLAGS | timestamp_fields | frame_fields | IBV_WC_EX_WITH_TM_INFO;
constexpr u32 known_flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
constexpr u32 known_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
constexpr u32 known_dv_flags = NOHCADV_CQ_PAYLOAD_IN_ENTRY | NOHCADV_CQ_HUGE_PAGES;
constexpr u32 longest_backoff_ns = 999'999'999;

static_assert(sizeof(nohcadv_cqe) == sizeof(hw::Completion) &&
              offsetof(nohcadv_cqe, owner) == offsetof(hw::Completion, owner) &&
              offsetof(nohcadv_cqe, opcode) == offsetof(hw::Completion, opcode) &&
              offsetof(nohcadv_cqe, flags) == offsetof(hw::Completion, flags) &&
              NOHCADV_CQE_PAYLOAD == raw(hw::CompletionFlag::payload));

Result<BackoffKind> backoff_of(const Context& device, const nohcadv_cq_attr& dv) {
    if (dv.backoff_ns > longest_backoff_ns)
        return fail(Errno::invalid);
    switch (dv.backoff) {
    case NOHCADV_BACKOFF_DEFAULT:
        return device.default_backoff;
    case NOHCADV_BACKOFF_OFF:
        return BackoffKind::off;
    case NOHCADV_BACKOFF_FIXED:
        return BackoffKind::fixed;
    case NOHCADV_BACKOFF_ADAPTIVE:
        return BackoffKind::adaptive;
    default:
        return fail(Errno::invalid);
    }
}

Result<u32> adapter_flags(Context& device, u64 fields, u32 dv_flags) {
    const bool timestamps = (fields & timestamp_fields) != 0;
    const bool payload = (dv_flags & NOHCADV_CQ_PAYLOAD_IN_ENTRY) != 0;
    if ((fields & ~known_fields) != 0 || (dv_flags & ~known_dv_flags) != 0 ||
        ((fields & frame_fields) != 0 && !device.has_ethernet) ||
        (payload && device.has_imported_regions))
        return fail(Errno::unsupported);
    if (payload)
        device.has_payload_cqs = true;
    return (timestamps ? NOHCA_IB_CQ_TIMESTAMPS : 0) | (payload ? NOHCA_IB_CQ_PAYLOAD_IN_ENTRY : 0);
}

Result<Pd*> parent_domain_of(ibv_context* context, const ibv_cq_init_attr_ex& attr) {
    if ((attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) == 0)
        return nullptr;
    Pd* domain = Pd::from(attr.parent_domain);
    if (!is_usable(domain, context) || !domain->inner.get())
        return fail(Errno::invalid);
    return domain;
}

void grant_depth(Cq& cq, u32 asked) {
    cq.cqe = static_cast<int>(cq.device.depth_to_report(asked, cq.cqe));
    if (cq.device.shuffle)
        cq.queue.set_exact_capacity(asked);
}

Result<ibv_cq_ex*> create_cq(ibv_context* context, const ibv_cq_init_attr_ex& attr,
                             const nohcadv_cq_attr& dv) {
    Context& device = Context::from(context);
    const u32 flags = (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr.flags : 0;
    if ((attr.comp_mask & ~known_mask) != 0 || dv.comp_mask != 0 || (flags & ~known_flags) != 0)
        return fail(Errno::unsupported);
    const u32 request_flags = NOHCA_TRY(adapter_flags(device, attr.wc_flags, dv.flags));
    Pd* domain = NOHCA_TRY(parent_domain_of(context, attr));
    const BackoffKind backoff = NOHCA_TRY(backoff_of(device, dv));
    const PollVariant variant{.locked = (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) == 0 &&
                                        !(domain && domain->single_threaded()),
                              .entry_size = dv.entry_size != 0 ? dv.entry_size : hw::small_entry,
                              .backoff = backoff,
                              .checked = device.is_checked};
    const hw::RingShape shape =
        NOHCA_TRY(queues::size_cq(device.limits, attr.cqe, variant.entry_size));

    const bool huge = (dv.flags & NOHCADV_CQ_HUGE_PAGES) != 0;
    Pages ring = NOHCA_TRY(Pages::for_ring(shape.bytes(), domain, NOHCADV_RESOURCE_CQ, huge));
    static_assert(NOHCA_IB_CQ_PAYLOAD_IN_ENTRY == raw(hw::CqFlag::payload_in_entry));
    auto cq = NOHCA_TRY(make<Cq>(device, domain, std::move(ring), shape,
                                 Flags<hw::CqFlag>::from_bits(request_flags), dv.backoff_ns));
    cq->huge_pages = huge;
    cq->poll_as(variant);

    const nohca_ib_create_cq request{cq->ring.address(), to_abi(shape),
                                     request_flags |
                                         (device.shuffle ? NOHCA_IB_CQ_EXACT_DEPTH : 0)};
    NOHCA_TRY(device.diagnostics.checked_pin(
        hw::Action::create_cq, shape.bytes(),
        nohca_cmd_create_cq(context, &attr, cq.get(), &request, &cq->number)));
    grant_depth(*cq, attr.cqe);
    // One that is meant to overrun is never too small.
    check::made(*cq, (flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0 ? ~0U : attr.cqe,
                !variant.locked);
    return cq.release();
}

Result<> resize_cq(Cq& cq, int entries) {
    const hw::RingShape shape =
        NOHCA_TRY(queues::size_cq(cq.device.limits, static_cast<u32>(entries), cq.shape.stride));
    Pages ring = NOHCA_TRY(
        Pages::for_ring(shape.bytes(), cq.domain.get(), NOHCADV_RESOURCE_CQ, cq.huge_pages));
    return cq.queue.resize(ring.data(), shape, [&]() -> Result<> {
        if (cq.queue.queued() > static_cast<u32>(entries))
            return fail(Errno::invalid);
        const nohca_ib_resize request{ring.address(), to_abi(shape)};
        NOHCA_TRY(cq.device.diagnostics.checked_pin(
            hw::Action::resize_cq, shape.bytes(),
            nohca_cmd_resize_cq(ibv_cq_ex_to_cq(&cq), entries, &request)));
        // The old ring lasts to the end of this function, by when its entries have moved.
        std::swap(cq.ring, ring);
        cq.shape.depth = shape.depth;
        grant_depth(cq, entries);
        check::resized(&cq, entries);
        return {};
    });
}

/// The adapter is to go on with no poll to drive it.
void announce_sleep(Context& device) {
    device.shared.note_sleeper();
    if (device.shared.reports_empty_polls())
        device.shared.wake(hw::wake_for(hw::WakeKind::armed));
    else
        device.shared.catch_up();
}

/// The caller itself may hold the lock, in mid-poll. A needless event then beats a deadlock.
bool may_be_pending(Cq& cq) {
    if (!cq.queue.try_lock())
        return true;
    const bool pending = cq.queue.pending_locked();
    cq.queue.unlock();
    return pending;
}

} // namespace

void Cq::announce_flush() {
    if (queue.disarm())
        nohca_cmd_raise_cq_event(ibv_cq_ex_to_cq(this));
}

ibv_cq* nohca_create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
    const ibv_cq_init_attr_ex attr{.cqe = static_cast<u32>(entries),
                                   .channel = channel,
                                   .comp_vector = static_cast<u32>(vector)};
    return ibv_cq_ex_to_cq(pointer_or_errno(create_cq(context, attr, {})));
}

ibv_cq_ex* nohca_create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
    return pointer_or_errno(create_cq(context, *attr, {}));
}

int nohca_resize_cq(ibv_cq* cq, int entries) {
    return nohca_check_is_gone(cq) ? EINVAL : status_and_errno(resize_cq(Cq::from(cq), entries));
}

int nohca_req_notify_cq(ibv_cq* cq, int solicited_only) {
    if (nohca_check_is_gone(cq))
        return EINVAL;
    Cq& self = Cq::from(cq);
    std::optional<Shuffle>& shuffle = self.device.shuffle;
    check::arming(self);
    if (shuffle) [[unlikely]] {
        announce_sleep(self.device);
        shuffle->pause();
    }
    if (self.queue.arm(solicited_only != 0 ? hw::ArmKind::solicited : hw::ArmKind::next,
                       shuffle.has_value()))
        self.device.shared.wake(hw::wake_for(hw::CqNum{self.number}));
    announce_sleep(self.device);
    if (self.device.shared.alive().load() == 0 && may_be_pending(self)) [[unlikely]]
        self.announce_flush();
    return 0;
}

int nohca_destroy_cq(ibv_cq* cq) {
    if (!check::may_destroy(cq))
        return errno = EINVAL;
    // After an unplug the kernel no longer objects, but a QP still points here.
    if (Cq::from(cq).queue.in_use())
        return errno = EBUSY;
    const int error = nohca_cmd_destroy_cq(cq);
    if (error == 0)
        delete &Cq::from(cq);
    return error;
}

ibv_cq_ex* nohcadv_create_cq(ibv_context* context, ibv_cq_init_attr_ex* attr,
                             const nohcadv_cq_attr* dv_attr) {
    if (!nohcadv_is_supported(context->device))
        return pointer_or_errno<ibv_cq_ex>(fail(Errno::unsupported));
    ibv_cq_ex* cq =
        pointer_or_errno(create_cq(context, *attr, dv_attr ? *dv_attr : nohcadv_cq_attr{}));
    if (cq)
        nohca_finish_cq(cq, attr);
    return cq;
}

int nohcadv_take_cq(ibv_cq* cq, nohcadv_cq_ring* ring) {
    if (!nohcadv_is_supported(cq->context->device))
        return EOPNOTSUPP;
    Cq& self = Cq::from(cq);
    if (nohca_check_is_gone(cq))
        return EINVAL;
    check::taken_over(self);
    self.refuse_polls();
    self.device.shared.note_sleeper();
    const u32 consumer = self.queue.take_over();
    auto* record = static_cast<hw::CompletionRecord*>(self.ring.data());
    *ring = {.entries = record + 1,
             .consumer_record = reinterpret_cast<__le32*>(&record->consumer),
             .alive = &self.device.status().alive,
             .depth = self.shape.depth,
             .entry_size = self.shape.stride,
             .consumer = consumer};
    return 0;
}

int nohcadv_retire(ibv_cq* cq, uint32_t index, uint64_t* wr_id) {
    if (!nohcadv_is_supported(cq->context->device))
        return EOPNOTSUPP;
    auto& queue = Cq::from(cq).queue;
    const Guard guard(queue);
    Polled polled;
    if (!queue.retire_at(index, polled))
        return ENOENT;
    *wr_id = polled.id;
    return 0;
}
