// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sizes and creates queue pairs, and checks their moves between states.
#include "qp.hpp"

namespace nohca::driver {
namespace {

using hw::QpField;
using hw::QpState;
using hw::QpType;

/// Every hw::QpField.
constexpr auto known_fields = Flags<QpField>::from_bits(0x213bfff);

bool offers(const Device& device, QpType type, bool to_process) {
    switch (type) {
    case QpType::rc:
    case QpType::uc:
    case QpType::ud:
        return true;
    case QpType::gsi:
        return !to_process;
    case QpType::ethernet:
        return device.has(hw::Feature::ethernet);
    case QpType::xrc_send:
    case QpType::tag_list:
        return to_process;
    case QpType::xrc_receive:
        // It belongs to its domain, which outlives any one process.
        return !to_process;
    }
    return false;
}

Result<queues::QpLayout> layout_for(const Device& device, const QpConfig& config, bool of_process) {
    if (!offers(device, config.type, of_process))
        return fail(Errno::unsupported);
    const auto fits = [&](auto* object, bool needed) {
        return object ? (object->queue() == nullptr) == of_process : !needed;
    };
    const bool optional_cqs = hw::is_xrc(config.type) || config.type == QpType::ethernet;
    const bool receives = config.srq || config.receive.requests != 0;
    if (!fits(config.send_cq, !optional_cqs || config.send.requests != 0) ||
        !fits(config.receive_cq, !optional_cqs || receives) || !fits(config.srq, false))
        return fail(Errno::invalid);
    if (config.srq && config.srq->has_tags())
        return queues::size_qp_with_tags(device.limits(), config.type, config.send.requests);
    if (config.type == QpType::tag_list)
        return fail(Errno::unsupported);
    return queues::size_qp(device.limits(), config.type, config.send,
                           config.srq ? queues::WorkCapacity{} : config.receive);
}

} // namespace

Qp::~Qp() {
    if (number_ == hw::QpNum::none)
        return;
    device_.events().remove(*this);
    device_.reclaim(hw::DestroyQp{.qp = number_});
    device_.attachments().give_back(attachments_);
    // Takes the queues' locks, and so waits for a poster that is just leaving.
    enter(QpState::reset);
}

Result<queues::QpLayout> Qp::create(const QpConfig& config, const nohca_ib_create_qp* request) {
    if (request && (request->comp_mask != 0 || request->reserved != 0))
        return fail(Errno::unsupported);
    const auto layout = NOHCA_TRY(layout_for(device_, config, request != nullptr));
    type_ = config.type;
    send_cq_ = config.send_cq;
    receive_cq_ = config.receive_cq;
    has_srq_ = config.srq || type_ == QpType::xrc_receive;

    PageList pages(device_);
    hw::Buffer memory;
    u32 send_owner = 0;
    u32 receive_owner = 0;
    if (request) {
        NOHCA_TRY(check_user_ring(request->address, request->send, layout.send.shape));
        NOHCA_TRY(check_user_ring(request->address, request->receive, layout.receive.shape));
        memory = NOHCA_TRY(rings_.pin(device_, request->address, layout.bytes(), pages));
        send_owner = request->send_owner;
        receive_owner = request->receive_owner;
    } else {
        memory = NOHCA_TRY(rings_.allocate(device_, layout.bytes(), pages));
        if (send_cq_ || receive_cq_) {
            NOHCA_TRY(make_queues(config, layout));
            send_owner = queues_->send().owner();
            receive_owner = queues_->receive().owner();
        }
    }

    number_ = NOHCA_TRY(device_.run(
        hw::CreateQp{.memory = memory,
                     .send = layout.send.shape,
                     .receive = layout.receive.shape,
                     .pd = config.pd,
                     .send_cq = send_cq_ ? send_cq_->number() : hw::CqNum::none,
                     .receive_cq = receive_cq_ ? receive_cq_->number() : hw::CqNum::none,
                     .srq = config.srq ? config.srq->number() : hw::SrqNum::none,
                     .send_owner = send_owner,
                     .receive_owner = receive_owner,
                     .type = type_,
                     .blocks_own_multicast = config.blocks_own_multicast}));
    if (queues_)
        queues_->set_number(number_);
    device_.events().add(*this, raw(number_));
    return layout;
}

Result<> Qp::make_queues(const QpConfig& config, const queues::QpLayout& layout) {
    shadows_ = NOHCA_TRY(Array<queues::Shadow>::create(layout.shadows()));
    queues_.emplace(device_.kernel_context(),
                    Queues::Setup{.layout = layout,
                                  .rings = rings_.memory(),
                                  .shadows = shadows_.items(),
                                  .send_cq = (send_cq_ ? send_cq_ : receive_cq_)->queue(),
                                  .receive_cq = (receive_cq_ ? receive_cq_ : send_cq_)->queue(),
                                  .srq = config.srq ? config.srq->queue() : nullptr,
                                  .signal_all = config.signal_all,
                                  .user = owner_});
    return queues_->attach();
}

Result<> Qp::modify(Flags<QpField> fields, hw::QpAttributes attributes) {
    if (!known_fields.has(fields))
        return fail(Errno::unsupported);

    const Guard guard(lock_);
    const QpState to = fields.has(QpField::state) ? attributes.state : state_;
    if (!hw::transition_allowed(type_, state_, to, fields) ||
        !hw::in_range(fields, attributes, device_.limits().max_reads, device_.limits().max_gids))
        return fail(Errno::invalid);

    const Flags<hw::Access> access = attributes.access;
    attributes.access = access & (hw::remote_access | hw::Access::flush);
    const auto answer =
        device_.run(hw::ModifyQp{.qp = number_, .fields = fields, .attributes = attributes});
    if (!answer) {
        // ib_mad moves QP 1 back to RTS after each failed send, and logs a refusal.
        const bool harmless = to == QpState::error || to == QpState::reset || type_ == QpType::gsi;
        if (device_.alive() || !harmless)
            return fail(answer.error());
        // Whoever drains a QP with an SRQ waits for this.
        if (to == QpState::error && has_srq_)
            device_.events().defer(*this, hw::EventType::qp_last_wqe);
    }

    if (fields.has(QpField::access) || to == QpState::reset)
        access_ = fields.has(QpField::access) ? access : Flags<hw::Access>{};
    enter(to);
    return {};
}

void Qp::enter(QpState state) {
    state_ = state;
    if (queues_)
        queues_->enter(state);
}

Result<hw::QpAttributes> Qp::query() {
    const Guard guard(lock_);
    const auto answer = device_.run(hw::QueryQp{.qp = number_});
    if (!answer && device_.alive())
        return fail(answer.error());

    hw::QpAttributes attributes = answer.value_or(hw::QpAttributes{.state = QpState::error});
    if (attributes.state == QpState::error || attributes.state == QpState::sqe)
        enter(attributes.state);
    attributes.current_state = attributes.state;
    attributes.access = access_;
    return attributes;
}

Result<> Qp::attach(const hw::Gid& group) {
    if (type_ != QpType::ud || !hw::is_multicast(group))
        return fail(Errno::invalid);
    const Guard guard(lock_);
    NOHCA_TRY(device_.attachments().take(1, device_.max_attachments()));
    if (const auto answer = device_.run(hw::AttachMulticast{.group = group, .qp = number_});
        !answer) {
        device_.attachments().give_back(1);
        return fail(answer.error());
    }
    ++attachments_;
    return {};
}

Result<> Qp::detach(const hw::Gid& group) {
    const Guard guard(lock_);
    // ib_core counts each attach, also of one group under two LIDs, and needs as many detaches.
    const auto answer = device_.run(hw::DetachMulticast{.group = group, .qp = number_});
    if (!answer && device_.alive() && answer.error() != Errno::not_found)
        return fail(answer.error());
    if (attachments_ != 0) {
        --attachments_;
        device_.attachments().give_back(1);
    }
    return {};
}

} // namespace nohca::driver
