// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One function for each mailbox command.
#include "commands.hpp"

#include "adapter.hpp"
#include "diagnostics.hpp"

namespace nohca::firmware {

using hw::Detail;

namespace {

constexpr u64 firmware_version = u64{0} << 32 | 1 << 16 | 0;
constexpr u32 speed_mbps = 200'000;

// The device and its port

Outcome<hw::DeviceInfo> run(Adapter& adapter, const hw::QueryDevice&) {
    using enum hw::Feature;
    Flags<hw::Feature> features{uc,         ud,         multicast,         srq,
                                atomics,    windows,    fast_registration, resize,
                                moderation, timestamps, payload_in_entry};
    features.set({placement, diagnostics, xrc, indirect_keys});
    features.set(polls, adapter.identity.polls);
    features.set(heartbeat, adapter.identity.heartbeat);
    features.set({ethernet, raw_ethernet}, adapter.identity.ethernet);
    return hw::DeviceInfo{
        .features = features,
        .firmware_version = firmware_version,
        .mac = adapter.identity.mac,
        .ack_delay = limits::ack_delay,
        .limits =
            {
                .max_region_size = limits::region_size,
                .page_sizes = (u64{2} << hw::max_page_shift) - (u64{1} << hw::min_page_shift),
                .max_contexts = hw::doorbell_bar_size >> adapter.page_shift,
                .max_pds = limits::pds,
                .max_keys = limits::keys,
                .max_cqs = limits::cqs,
                .max_cq_depth = hw::max_completion_depth,
                .max_qps = limits::qps,
                .max_srqs = limits::srqs,
                .max_work_depth = hw::max_work_depth,
                .max_sges = hw::max_sges,
                .max_inline = hw::max_inline,
                .max_message = hw::max_message,
                .max_reads = limits::reads,
                .max_fast_pages = limits::fast_pages,
                .max_gids = limits::gids,
                .max_groups = limits::groups,
                .max_group_members = limits::group_members,
                .max_vectors = hw::max_vectors,
                .max_interface_mtu = limits::interface_mtu,
                .max_rules = limits::rules,
            },
    };
}

Outcome<le64> run(Adapter& adapter, const hw::QueryClock&) {
    return adapter.board.precise_now();
}

Outcome<hw::CounterValues> run(Adapter& adapter, const hw::QueryCounters& command) {
    hw::CounterValues reply{};
    const u32 first = std::min<u32>(command.first, hw::counter_count);
    reply.count = std::min<u32>(hw::counter_count - first, reply.values.size());
    for (u32 i = 0; i < reply.count; ++i)
        reply.values[i] = adapter.counter(static_cast<Counter>(first + i));
    return reply;
}

Outcome<> run(Adapter& adapter, const hw::CreateEq& command) {
    return adapter.events.create_queue(command);
}

Outcome<hw::PortInfo> run(Adapter& adapter, const hw::QueryPort&) {
    return hw::PortInfo{.speed_mbps = speed_mbps, .link_up = adapter.port.link_up()};
}

Outcome<> run(Adapter& adapter, const hw::SetPort& command) {
    return adapter.port.configure(command);
}

Outcome<> run(Adapter& adapter, const hw::SetGid& command) {
    return adapter.port.set_gid(command);
}

// Contexts, PDs and keys

Outcome<Le<hw::ContextNum>> run(Adapter& adapter, const hw::CreateContext&) {
    return hw::ContextNum{NOHCA_TRY(adapter.contexts.add())->number};
}

Outcome<> run(Adapter& adapter, const hw::DestroyContext& command) {
    if (command.context == hw::ContextNum::kernel)
        return refuse(hw::Status::not_permitted, Detail::kernel_only);
    return adapter.contexts.erase(*NOHCA_TRY(adapter.contexts.named(command.context)));
}

Outcome<Le<hw::PdNum>> run(Adapter& adapter, const hw::CreatePd& command) {
    Context* context = NOHCA_TRY(adapter.contexts.named(command.context));
    return hw::PdNum{NOHCA_TRY(adapter.pds.add(context))->number};
}

Outcome<> run(Adapter& adapter, const hw::DestroyPd& command) {
    return adapter.pds.erase(*NOHCA_TRY(adapter.pds.named(command.pd)));
}

Outcome<Le<hw::Key>> run(Adapter& adapter, const hw::CreateKey& command) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.pd));
    return NOHCA_TRY(adapter.keys.create(pd, command));
}

Outcome<> run(Adapter& adapter, const hw::DestroyKey& command) {
    return adapter.keys.destroy(command.key);
}

Outcome<> run(Adapter& adapter, const hw::ReplaceRegion& command) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.region.pd));
    return adapter.keys.replace(command.key, pd, command.region);
}

// Completion queues

template <class Queue>
Outcome<PageMap> load_ring(Adapter& adapter, const auto& command) {
    if (!Queue::is_shape(command.shape))
        return bad_argument(Detail::size);
    return load_rings(adapter.board, command.memory, command.shape.bytes());
}

Outcome<Le<hw::CqNum>> run(Adapter& adapter, const hw::CreateCq& command) {
    Context* context = NOHCA_TRY(adapter.contexts.named(command.context));
    if (!Flags<hw::CqFlag>{hw::CqFlag::timestamps, hw::CqFlag::payload_in_entry}.has(command.flags))
        return refuse(hw::Status::unsupported, Detail::flags);
    if (!adapter.events.has_queue(command.vector))
        return bad_argument(Detail::attribute);
    PageMap memory = NOHCA_TRY(load_ring<Cq>(adapter, command));
    return hw::CqNum{
        NOHCA_TRY(adapter.cqs.add(adapter, context, std::move(memory), command))->number};
}

Outcome<> run(Adapter& adapter, const hw::DestroyCq& command) {
    return adapter.cqs.erase(*NOHCA_TRY(adapter.cqs.named(command.cq)));
}

Outcome<> run(Adapter& adapter, const hw::ResizeCq& command) {
    Cq* cq = NOHCA_TRY(adapter.cqs.named(command.cq));
    return cq->resize(NOHCA_TRY(load_ring<Cq>(adapter, command)), command.shape);
}

Outcome<> run(Adapter& adapter, const hw::ModerateCq& command) {
    NOHCA_TRY(adapter.cqs.named(command.cq))->moderate(command.count, command.period_us);
    return {};
}

// Shared receive queues

Outcome<Le<hw::SrqNum>> run(Adapter& adapter, const hw::CreateSrq& command) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.pd));
    Pd* domain = nullptr;
    Cq* cq = nullptr;
    if (command.xrc_domain != hw::PdNum::none) {
        domain = NOHCA_TRY(adapter.pds.named(command.xrc_domain));
        cq = NOHCA_TRY(adapter.cqs.named(command.cq));
        if (cq->context() != pd->context.get() || !domain->context->is_kernel())
            return refuse(hw::Status::not_permitted, Detail::other_context);
    }
    PageMap memory = NOHCA_TRY(load_ring<ReceiveQueue>(adapter, command));
    Srq* srq = NOHCA_TRY(
        adapter.srqs.add(adapter.board, adapter.events, pd, std::move(memory), command.shape));
    srq->xrc.domain.reset(domain);
    srq->xrc.cq.reset(cq);
    srq->xrc.owner = command.owner;
    return hw::SrqNum{srq->number};
}

Outcome<> run(Adapter& adapter, const hw::DestroySrq& command) {
    return adapter.srqs.erase(*NOHCA_TRY(adapter.srqs.named(command.srq)));
}

Outcome<> run(Adapter& adapter, const hw::ResizeSrq& command) {
    Srq* srq = NOHCA_TRY(adapter.srqs.named(command.srq));
    return srq->resize(NOHCA_TRY(load_ring<ReceiveQueue>(adapter, command)), command.shape);
}

Outcome<> run(Adapter& adapter, const hw::ArmSrq& command) {
    return NOHCA_TRY(adapter.srqs.named(command.srq))->arm(command.limit);
}

Outcome<le32> run(Adapter& adapter, const hw::QuerySrq& command) {
    return NOHCA_TRY(adapter.srqs.named(command.srq))->limit();
}

// Queue pairs

Outcome<> check_type(const Adapter& adapter, hw::QpType type, const Context& context) {
    const bool ethernet = type == hw::QpType::ethernet && adapter.identity.ethernet;
    if (!hw::is_connected(type) && !hw::is_datagram(type) && !ethernet)
        return refuse(hw::Status::unsupported, Detail::attribute);
    if ((type == hw::QpType::gsi || type == hw::QpType::xrc_receive) && !context.is_kernel())
        return refuse(hw::Status::not_permitted, Detail::kernel_only);
    return {};
}

Outcome<Le<hw::QpNum>> run(Adapter& adapter, const hw::CreateQp& command) {
    Qp::Parts parts{};
    parts.pd = NOHCA_TRY(adapter.pds.named(command.pd));
    if (command.srq != hw::SrqNum::none)
        parts.srq = NOHCA_TRY(adapter.srqs.named(command.srq));
    const bool sends = command.send.depth != 0;
    const bool receives = command.receive.depth != 0;
    if (sends || command.send_cq != hw::CqNum::none)
        parts.send_cq = NOHCA_TRY(adapter.cqs.named(command.send_cq));
    if (receives || parts.srq || command.receive_cq != hw::CqNum::none)
        parts.receive_cq = NOHCA_TRY(adapter.cqs.named(command.receive_cq));

    const Context* context = parts.pd->context.get();
    NOHCA_TRY(check_type(adapter, command.type, *context));
    const auto is_foreign = [&](const Cq* cq) { return cq && cq->context() != context; };
    if (is_foreign(parts.send_cq) || is_foreign(parts.receive_cq) ||
        (parts.srq && parts.srq->pd()->context.get() != context))
        return refuse(hw::Status::not_permitted, Detail::other_context);
    const bool xrc_target = command.type == hw::QpType::xrc_receive;
    if ((sends && (xrc_target || !Requester::is_shape(command.type, command.send))) ||
        ((receives || parts.srq) && hw::is_xrc(command.type)) ||
        (receives && (parts.srq || !ReceiveQueue::is_shape(command.receive))))
        return bad_argument(Detail::size);

    Board& board = adapter.board;
    u32 receive_stride = receives ? command.receive.stride.get() : 0;
    if (parts.srq)
        receive_stride = parts.srq->stride();
    if (xrc_target)
        receive_stride = hw::receive_stride(hw::max_sges);
    parts.memory = NOHCA_TRY(
        load_rings(board, command.memory, command.send.bytes() + command.receive.bytes()));
    parts.pending = NOHCA_TRY(Array<Requester::Pending>::create(
        board, Requester::pending_for(command.type, command.send.depth)));
    parts.receive_sges =
        NOHCA_TRY(Array<hw::Sge>::create(board, ReceiveQueue::sges_in(receive_stride)));

    return NOHCA_TRY(
               command.type == hw::QpType::gsi
                   ? adapter.qps.add_as(raw(hw::QpNum::gsi), adapter, command, std::move(parts))
                   : adapter.qps.add(adapter, command, std::move(parts)))
        ->name();
}

Outcome<> run(Adapter& adapter, const hw::DestroyQp& command) {
    Qp* qp = NOHCA_TRY(adapter.qps.named(command.qp));
    if (qp->users != 0)
        return refuse(hw::Status::busy, Detail::in_use);
    if (qp->type == hw::QpType::ud)
        adapter.port.leave_all(qp->name());
    qp->reset();
    return adapter.qps.erase(*qp);
}

Outcome<> run(Adapter& adapter, const hw::ModifyQp& command) {
    return NOHCA_TRY(adapter.qps.named(command.qp))->modify(command.fields, command.attributes);
}

Outcome<hw::QpAttributes> run(Adapter& adapter, const hw::QueryQp& command) {
    return NOHCA_TRY(adapter.qps.named(command.qp))->query();
}

Outcome<> run(Adapter& adapter, const hw::AttachMulticast& command) {
    if (NOHCA_TRY(adapter.qps.named(command.qp))->type != hw::QpType::ud)
        return bad_argument(Detail::attribute);
    return adapter.port.join(command.group, command.qp);
}

Outcome<> run(Adapter& adapter, const hw::DetachMulticast& command) {
    NOHCA_TRY(adapter.qps.named(command.qp));
    return adapter.port.leave(command.group, command.qp);
}

// Steering

Outcome<Le<hw::RuleNum>> run(Adapter& adapter, const hw::CreateRule& command) {
    return NOHCA_TRY(adapter.steering.add(command));
}

Outcome<> run(Adapter& adapter, const hw::DestroyRule& command) {
    return adapter.steering.remove(command);
}

Outcome<> run(Adapter& adapter, const hw::SpreadQp& command) {
    return adapter.steering.spread(command);
}

Outcome<> run(Adapter& adapter, const hw::StripVlan& command) {
    return adapter.steering.strip_vlan(command);
}

/// Not inlined, so that the stack holds one command's variables and not those of all.
template <hw::Command Command>
[[gnu::noinline]] Outcome<> decode_and_run(Adapter& adapter, const hw::Request& request,
                                           hw::Answer& answer) {
    // A newer host may have given a meaning to what follows the command.
    const size_t known = std::is_empty_v<Command> ? 0 : sizeof(Command);
    if (std::ranges::any_of(std::span(request.payload).subspan(known),
                            [](std::byte byte) { return byte != std::byte{}; }))
        return refuse(hw::Status::unsupported, Detail::size);

    const auto command = load_from<Command>(request.payload.data());
    if constexpr (std::is_same_v<hw::ReplyTo<Command>, hw::NoReply>) {
        return run(adapter, command);
    } else {
        store_to<hw::ReplyTo<Command>>(answer.payload.data(), NOHCA_TRY(run(adapter, command)));
        return {};
    }
}

/// Whose command it is, by the object that it names.
template <hw::Command Command>
hw::Creator creator_of(Adapter& adapter, const Command& command) {
    const Context* context = nullptr;
    if constexpr (requires { command.qp; }) {
        if (const auto qp = adapter.qps.named(command.qp))
            context = &(*qp)->context();
    } else if constexpr (requires { command.pd; }) {
        if (const auto pd = adapter.pds.named(command.pd))
            context = (*pd)->context.get();
    } else if constexpr (requires { command.cq; }) {
        if (const auto cq = adapter.cqs.named(command.cq))
            context = (*cq)->context();
    } else if constexpr (requires { command.srq; }) {
        if (const auto srq = adapter.srqs.named(command.srq))
            context = (*srq)->pd()->context.get();
    } else if constexpr (requires { command.key; }) {
        context = adapter.keys.context_of(command.key);
    } else if constexpr (requires { command.context; }) {
        context = adapter.contexts.named(command.context).value_or(nullptr);
    }
    return context ? context->creator : hw::nobody;
}

template <hw::Command Command>
[[gnu::noinline]] void report_refusal(Adapter& adapter, const hw::Request& request,
                                      Refusal refusal) {
    const auto command = load_from<Command>(request.payload.data());
    hw::Incident incident{.creator = creator_of(adapter, command),
                          .kind = hw::IncidentKind::command_refused,
                          .finding = {.cause = Cause::command,
                                      .seen = raw(hw::opcode_of<Command>),
                                      .expected = raw(refusal.detail),
                                      .size = raw(refusal.status)}};
    if constexpr (requires { command.qp; })
        incident.qp = command.qp;
    adapter.journal.record(incident);
}

template <hw::Command Command>
void run_if_named(Adapter& adapter, const hw::Request& request, hw::Answer& answer) {
    if (request.opcode != hw::opcode_of<Command>)
        return;
    const Outcome<> outcome = decode_and_run<Command>(adapter, request, answer);
    answer.status = outcome ? hw::Status::ok : outcome.error().status;
    answer.detail = outcome ? Detail::none : outcome.error().detail;
    if (!outcome)
        report_refusal<Command>(adapter, request, outcome.error());
}

/// Inlined, since its symbol would be too long for the kernel.
template <hw::Command... Commands>
[[gnu::always_inline]] inline void dispatch(Adapter& adapter, const hw::Request& request,
                                            hw::Answer& answer) {
    answer.status = hw::Status::unsupported;
    answer.detail = Detail::opcode;
    (run_if_named<Commands>(adapter, request, answer), ...);
}

} // namespace

void execute(Adapter& adapter, const hw::Request& request, hw::Answer& answer) {
    using namespace hw;
    dispatch<QueryDevice, QueryClock, QueryCounters, CreateEq, QueryPort, SetPort, SetGid,
             CreateContext, DestroyContext, CreatePd, DestroyPd, CreateKey, DestroyKey,
             ReplaceRegion, CreateCq, DestroyCq, ResizeCq, ModerateCq, CreateSrq, DestroySrq,
             ResizeSrq, ArmSrq, QuerySrq, CreateQp, DestroyQp, ModifyQp, QueryQp, AttachMulticast,
             DetachMulticast, CreateRule, DestroyRule, SpreadQp, StripVlan, SetCreator,
             QueryIncident, ReportIncident, ListQp, SetFault, ClearFault, QueryFault>(
        adapter, request, answer);
}

u64 Adapter::counter(Counter which) const {
    switch (which) {
    case Counter::contexts:
        return contexts.size();
    case Counter::pds:
        return pds.size();
    case Counter::cqs:
        return cqs.size();
    case Counter::qps:
        return qps.size();
    case Counter::srqs:
        return srqs.size();
    case Counter::keys:
        return keys.size();
    case Counter::rules:
        return steering.size();
    default:
        return counters[which];
    }
}

} // namespace nohca::firmware
