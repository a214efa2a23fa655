// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A simulated process's QP.
#include "queues.hpp"
#include "world.hpp"

namespace nohca::sim {
namespace {

Cq& given_or_new(Process& process, Cq* given, u32 entries) {
    return given ? *given
                 : process.create_cq({.entries = std::bit_ceil(std::min(entries, 1U << 16))});
}

} // namespace

void QueueHost::Doorbell::ring(hw::Wake wake) const {
    adapter->write_doorbell(offset, wake);
}

Qp::Qp(Process& process, const QpOptions& options)
    : process_(process), send_cq_(given_or_new(process, options.send_cq, options.send.requests)),
      receive_cq_(given_or_new(process, options.receive_cq,
                               options.srq ? options.srq->capacity() : options.receive.requests)),
      config_{.type = raw(options.type),
              .pd = process.pd(),
              .send_cq = options.type == hw::QpType::xrc_receive ? nullptr : send_cq_.core(),
              .receive_cq = hw::is_xrc(options.type) ? nullptr : receive_cq_.core(),
              .srq = options.srq ? options.srq->core() : nullptr,
              .caps = {options.send.requests, options.receive.requests, options.send.sges,
                       options.receive.sges, options.send.inline_bytes},
              .signal_all = options.signal_all,
              .flags = options.blocks_own_multicast ? 2U : 0U} {
    on_page_fault = [this] { process_.host().paging.faulted_qps.push_back(raw(number())); };
    if (process.is_kernel())
        check(nohca_core_qp_create(process.core(), &config_, nullptr, static_cast<EventSink*>(this),
                                   &core_));
    else
        create_in_process(options);
}

void Qp::create_in_process(const QpOptions& options) {
    const queues::QpLayout layout =
        check(options.srq && options.srq->has_tags()
                  ? queues::size_qp_with_tags(process_.host().limits(), options.type,
                                              options.send.requests)
                  : queues::size_qp(process_.host().limits(), options.type, options.send,
                                    options.srq ? queues::WorkCapacity{} : options.receive));
    rings_ = process_.make_ring(layout.bytes());
    shadows_.resize(layout.shadows());
    queues_.emplace(
        process_.queue_context(),
        queues::QueuePair<QueueHost>::Setup{.layout = layout,
                                            .rings = rings_->data(),
                                            .shadows = shadows_,
                                            .send_cq = send_cq_.queue(),
                                            .receive_cq = receive_cq_.queue(),
                                            .srq = options.srq ? options.srq->queue() : nullptr,
                                            .signal_all = options.signal_all,
                                            .user = static_cast<EventSink*>(this)});
    check(queues_->attach());

    const auto& [send_shape, send] = layout.send;
    const auto& [receive_shape, receive] = layout.receive;
    config_.caps = {send.requests, receive.requests, send.sges, receive.sges, send.inline_bytes};
    const nohca_ib_create_qp request{rings_->address(), to_abi(send_shape), to_abi(receive_shape),
                                     queues_->send().owner(), queues_->receive().owner()};
    check(nohca_core_qp_create(process_.core(), &config_, &request, static_cast<EventSink*>(this),
                               &core_));
    queues_->set_number(number());
}

Destination Qp::address(GidIndex gid) const {
    return {.path = process_.host().path(gid), .qp = number()};
}

void Qp::modify(const nohca_qp_attr& attributes, Flags<hw::QpField> fields) {
    check(nohca_core_qp_modify(core_, &attributes, fields.bits(), nullptr));
    if (queues_ && fields.has(hw::QpField::state))
        queues_->enter(static_cast<hw::QpState>(attributes.state));
}

void Qp::move_to(hw::QpState state, const nohca_qp_attr& attributes) {
    nohca_qp_attr wanted = attributes;
    wanted.state = raw(state);
    const auto move = hw::transition(static_cast<hw::QpType>(config_.type), this->state(), state);
    modify(wanted, move.value_or(hw::Transition{}).required | hw::QpField::state);
}

void Qp::bring_up(const nohca_qp_attr& attributes) {
    for (const hw::QpState state : {hw::QpState::init, hw::QpState::rtr, hw::QpState::rts})
        move_to(state, attributes);
}

nohca_qp_attr Qp::attributes_towards(const Qp& peer, const Link& link) const {
    return {.path = peer.process_.host().path(link.gid),
            .path_mtu = raw(link.mtu),
            .access = link.access.bits(),
            .port = 1,
            .remote_qp = raw(peer.number()),
            .qkey = test_qkey,
            .send_psn = link.psn.value_or(0),
            .receive_psn = link.psn.value_or(0),
            .timeout = link.timeout,
            .retry_count = link.retry_count,
            .rnr_retry = link.rnr_retry,
            .min_rnr_timer = link.min_rnr_timer,
            .max_reads_out = link.max_reads,
            .max_reads_in = link.max_reads};
}

nohca_qp_attr Qp::query() const {
    nohca_qp_attr attributes{};
    check(nohca_core_qp_query(core_, &attributes));
    return attributes;
}

void Qp::move_wq_to(u32 state) {
    const nohca_wq_attr attr{.mask = 1, .state = state, .current_state = wq_state_};
    check(nohca_core_wq_modify(core_, &attr, &wq_state_));
}

void Qp::strip_vlan() {
    const nohca_wq_attr attr{.current_state = wq_state_, .flags = 1, .flags_mask = 1};
    check(nohca_core_wq_modify(core_, &attr, &wq_state_));
}

void Qp::post(const Send& request) {
    nohca_address_vector path{};
    if (request.to)
        check(nohca_core_ah_create(process_.core(), nullptr, &request.to->path, &path));
    if (!queues_)
        return post_in_kernel(request, path);

    auto& queue = queues_->send();
    const queues::Guard guard(queue);
    queues::Draft draft = check(queue.draft(request.id, request.opcode, request.flags));
    draft.set_remote(request.remote.address, request.remote.key);
    draft.set_immediate(std::bit_cast<hw::Immediate>(request.immediate));
    if (request.opcode == hw::SendOpcode::compare_swap)
        draft.set_compare_swap(request.compare, request.operand);
    if (request.opcode == hw::SendOpcode::fetch_add)
        draft.set_fetch_add(request.operand);
    if (request.opcode == hw::SendOpcode::atomic_write)
        draft.set_atomic_write(&request.operand);
    if (request.opcode == hw::SendOpcode::flush)
        draft.set_flush(request.flush);
    if (request.opcode == hw::SendOpcode::bind_window)
        draft.set_bind(request.remote.key, request.remote.address, request.bind);
    if (request.opcode == hw::SendOpcode::segment)
        check(draft.set_segmentation(request.mss, request.headers));
    draft.set_remote_srq(request.srq);
    if (request.to)
        draft.set_destination(std::bit_cast<hw::AddressVector>(path), request.to->qp,
                              request.to->qkey);
    if (hw::changes_tags(request.opcode))
        draft.set_tag(request.tag, request.sges);
    else if (request.opcode == hw::SendOpcode::make_key)
        check(draft.set_ranges(request.remote.key, request.pattern, request.sges,
                               request.skips.data()));
    else
        check(request.flags.has(hw::SendFlag::inline_data) ? draft.set_inline(request.sges)
                                                           : draft.set_sges(request.sges));
    queue.stage();
    queue.commit();
}

void Qp::post_in_kernel(const Send& request, const nohca_address_vector& path) {
    nohca_send send{.id = request.id,
                    .sges = reinterpret_cast<const nohca_sge*>(request.sges.data()),
                    .sge_count = static_cast<u32>(request.sges.size()),
                    .opcode = raw(request.opcode),
                    .flags = request.flags.bits(),
                    .immediate = request.immediate,
                    .key = raw(request.remote.key),
                    .address = request.remote.address,
                    .atomic = {request.operand, request.compare}};
    if (const auto& [region, length, access, size] = request.registration; region)
        send.registration = {region->core(), length, access.bits(), size};
    if (request.opcode == hw::SendOpcode::segment)
        send.max_payload = request.mss;
    if (request.to) {
        send.path = &path;
        send.remote_qp = raw(request.to->qp);
        send.qkey = request.to->qkey;
    }
    nohca_core_send_begin(core_);
    const int result = nohca_core_send_add(core_, &send);
    nohca_core_send_end(core_);
    check(result);
}

void Qp::post_receive(u64 id, const std::vector<Sge>& sges) {
    if (queues_)
        return check(queues_->receive().post(id, sges));
    nohca_core_receive_begin(core_);
    const int result = nohca_core_receive_add(
        core_, id, reinterpret_cast<const nohca_sge*>(sges.data()), sges.size());
    nohca_core_receive_end(core_);
    check(result);
}

Completion Qp::run(const Send& request) {
    post(request);
    return send_cq_.wait();
}

void connect(Qp& first, Qp& other, Link link) {
    if (!link.psn)
        link.psn = first.process().host().world().random().below(hw::psn_mask + 1);
    first.bring_up(first.attributes_towards(other, link));
    other.bring_up(other.attributes_towards(first, link));
}

} // namespace nohca::sim
