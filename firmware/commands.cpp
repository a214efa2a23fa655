// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One function for each mailbox command. Those that allocate take a Heap, and use it first.
#include "commands.hpp"

#include "adapter.hpp"
#include "diagnostic_commands.hpp"

namespace nohca::firmware {

using hw::Detail;

namespace {

CommandResult<Qp*> ethernet_qp(const Adapter& adapter, const Le<hw::QpNum>& number) {
    Qp* qp = NOHCA_TRY(adapter.qps.named(number));
    if (qp->type != hw::QpType::ethernet)
        return bad_argument(Detail::attribute);
    return qp;
}

// The device and its port

CommandResult<hw::DeviceInfo> run(Adapter& adapter, const hw::QueryDevice&) {
    Flags<hw::Feature> features{};
    features.set(hw::Feature::heartbeat, adapter.identity.heartbeat);
    features.set(hw::Feature::ethernet, adapter.identity.ethernet);
    return hw::DeviceInfo{
        .features = features,
        .firmware_version = limits::firmware_version,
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
                .max_qps = adapter.qps.max_size(),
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
                .max_tags = hw::max_tags,
            },
    };
}

CommandResult<le64> run(Adapter& adapter, const hw::QueryClock&) {
    return adapter.board.precise_now();
}

CommandResult<hw::CounterValues> run(Adapter& adapter, const hw::QueryCounters& command) {
    hw::CounterValues reply{};
    const u32 first = std::min<u32>(command.first, hw::counter_count);
    reply.count = std::min<u32>(hw::counter_count - first, reply.values.size());
    for (u32 i = 0; i < reply.count; ++i)
        reply.values[i] = adapter.counter(static_cast<Counter>(first + i));
    return reply;
}

CommandResult<> run(Adapter& adapter, const hw::CreateEq& command, Heap heap) {
    if (!Events::is_shape(command.shape))
        return bad_argument(Detail::size);
    PageMap memory =
        NOHCA_TRY(load_rings(adapter.board, heap, command.memory, command.shape.bytes()));
    return adapter.events.create_queue(command.vector, std::move(memory), command.shape);
}

CommandResult<hw::PortInfo> run(Adapter& adapter, const hw::QueryPort&) {
    return hw::PortInfo::of(adapter.port.rate, adapter.port.link_up());
}

CommandResult<> run(Adapter& adapter, const hw::SetPort& command) {
    if (command.ethernet_qp != hw::QpNum::none)
        NOHCA_TRY(ethernet_qp(adapter, command.ethernet_qp));
    NOHCA_TRY(adapter.port.configure(command));
    adapter.steering.netdev_qp = command.ethernet_qp;
    return {};
}

CommandResult<> run(Adapter& adapter, const hw::SetGid& command) {
    return adapter.port.set_gid(command);
}

// Contexts, PDs and keys

CommandResult<Le<hw::ContextNum>> run(Adapter& adapter, const hw::CreateContext&, Heap heap) {
    return hw::ContextNum{NOHCA_TRY(adapter.contexts.add(heap))->number};
}

CommandResult<> run(Adapter& adapter, const hw::DestroyContext& command) {
    if (command.context == hw::ContextNum::kernel)
        return refuse(hw::Status::not_permitted, Detail::kernel_only);
    return adapter.contexts.erase(*NOHCA_TRY(adapter.contexts.named(command.context)));
}

CommandResult<> run(Adapter& adapter, const hw::FailUserQps& /*command*/) {
    adapter.qps.for_each([](Qp& qp) {
        if (qp.context().number != raw(hw::ContextNum::kernel))
            qp.fail(std::nullopt);
    });
    return {};
}

CommandResult<Le<hw::PdNum>> run(Adapter& adapter, const hw::CreatePd& command, Heap heap) {
    Context* context = NOHCA_TRY(adapter.contexts.named(command.context));
    return hw::PdNum{NOHCA_TRY(adapter.pds.add(heap, context))->number};
}

CommandResult<> run(Adapter& adapter, const hw::DestroyPd& command) {
    return adapter.pds.erase(*NOHCA_TRY(adapter.pds.named(command.pd)));
}

CommandResult<Le<hw::Key>> run(Adapter& adapter, const hw::CreateKey& command, Heap heap) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.pd));
    if (command.on_demand != 0)
        NOHCA_TRY(adapter.held_datagrams.prepare(heap));
    return NOHCA_TRY(adapter.keys.create(heap, pd, command));
}

CommandResult<> run(Adapter& adapter, const hw::DestroyKey& command) {
    const Context* owner = adapter.keys.context_of(command.key);
    adapter.scheduler.hurry(adapter.scratch,
                            [&](const Qp& qp) { return !qp.reliable && &qp.context() == owner; });
    adapter.late_write.finish();
    return adapter.keys.destroy(command.key);
}

CommandResult<> run(Adapter& adapter, const hw::ReplaceRegion& command, Heap heap) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.region.pd));
    if (command.region.on_demand != 0)
        NOHCA_TRY(adapter.held_datagrams.prepare(heap));
    PageMap pages = NOHCA_TRY(adapter.keys.pages_for(heap, *pd, command.region));
    adapter.late_write.finish();
    return adapter.keys.replace(command.key, pd, command.region, std::move(pages));
}

CommandResult<hw::PageFault> run(Adapter& adapter, const hw::QueryPageFault& command) {
    const Qp* qp = adapter.qps.find(raw(command.qp.get()));
    return qp ? qp->paging.reported() : hw::PageFault{};
}

CommandResult<> run(Adapter& adapter, const hw::ResumeQp& command) {
    if (Qp* qp = adapter.qps.find(raw(command.qp.get())))
        qp->resume(command);
    return {};
}

// Completion queues

template <class Queue>
CommandResult<PageMap> load_ring(Adapter& adapter, Heap heap, const auto& command) {
    if (!Queue::is_shape(command.shape))
        return bad_argument(Detail::size);
    return load_rings(adapter.board, heap, command.memory, command.shape.bytes());
}

CommandResult<Le<hw::CqNum>> run(Adapter& adapter, const hw::CreateCq& command, Heap heap) {
    Context* context = NOHCA_TRY(adapter.contexts.named(command.context));
    if (!hw::known_cq_flags.has(command.flags))
        return refuse(hw::Status::unsupported, Detail::flags);
    if (!adapter.events.has_queue(command.vector))
        return bad_argument(Detail::attribute);
    PageMap memory = NOHCA_TRY(load_ring<Cq>(adapter, heap, command));
    return hw::CqNum{
        NOHCA_TRY(adapter.cqs.add(heap, adapter.cq_services, context, std::move(memory), command))
            ->number};
}

CommandResult<> run(Adapter& adapter, const hw::DestroyCq& command) {
    return adapter.cqs.erase(*NOHCA_TRY(adapter.cqs.named(command.cq)));
}

CommandResult<> run(Adapter& adapter, const hw::ResizeCq& command, Heap heap) {
    Cq* cq = NOHCA_TRY(adapter.cqs.named(command.cq));
    PageMap memory = NOHCA_TRY(load_ring<Cq>(adapter, heap, command));
    // A CQ must not shrink while sends that a card would have completed still wait for their turn.
    adapter.scheduler.hurry(adapter.scratch, [&](const Qp& qp) { return qp.sends_to(*cq); });
    return cq->resize(std::move(memory), command);
}

CommandResult<> run(Adapter& adapter, const hw::ModerateCq& command) {
    NOHCA_TRY(adapter.cqs.named(command.cq))->moderate(command.count, command.period_us);
    return {};
}

// Shared receive queues

CommandResult<Le<hw::SrqNum>> run(Adapter& adapter, const hw::CreateSrq& command, Heap heap) {
    Pd* pd = NOHCA_TRY(adapter.pds.named(command.pd));
    Pd* domain = nullptr;
    Cq* cq = nullptr;
    if (command.xrc_domain != hw::PdNum::none)
        domain = NOHCA_TRY(adapter.pds.named(command.xrc_domain));
    if (command.max_tags > (domain ? 0 : hw::max_tags))
        return bad_argument(Detail::size);
    if (domain || command.max_tags != 0) {
        cq = NOHCA_TRY(adapter.cqs.named(command.cq));
        if (cq->context() != pd->context.get() || (domain && !domain->context->is_kernel()))
            return refuse(hw::Status::not_permitted, Detail::other_context);
    }
    auto tags = NOHCA_TRY(Array<TagList::Entry>::create(command.max_tags, heap));
    PageMap memory = NOHCA_TRY(load_ring<ReceiveQueue>(adapter, heap, command));
    Srq* srq = NOHCA_TRY(adapter.srqs.add(heap, adapter.board, adapter.events, pd,
                                          std::move(memory), command.shape));
    srq->xrc_domain.reset(domain);
    srq->cq.reset(cq);
    srq->owner = command.owner;
    srq->tags.furnish(std::move(tags));
    return hw::SrqNum{srq->number};
}

CommandResult<> run(Adapter& adapter, const hw::DestroySrq& command) {
    // The host is about to clean the SRQ's own CQ.
    adapter.cq_services.end_holds();
    return adapter.srqs.erase(*NOHCA_TRY(adapter.srqs.named(command.srq)));
}

CommandResult<> run(Adapter& adapter, const hw::ResizeSrq& command, Heap heap) {
    Srq* srq = NOHCA_TRY(adapter.srqs.named(command.srq));
    return srq->resize(NOHCA_TRY(load_ring<ReceiveQueue>(adapter, heap, command)), command.shape);
}

CommandResult<> run(Adapter& adapter, const hw::ArmSrq& command) {
    return NOHCA_TRY(adapter.srqs.named(command.srq))->arm(command.limit);
}

CommandResult<le32> run(Adapter& adapter, const hw::QuerySrq& command) {
    return NOHCA_TRY(adapter.srqs.named(command.srq))->limit();
}

// Queue pairs

CommandResult<> check_type(const Adapter& adapter, hw::QpType type, const Context& context) {
    const bool ethernet = type == hw::QpType::ethernet && adapter.identity.ethernet;
    if (!hw::is_connected(type) && !hw::is_datagram(type) && !ethernet &&
        type != hw::QpType::tag_list)
        return refuse(hw::Status::unsupported, Detail::attribute);
    if ((type == hw::QpType::gsi || type == hw::QpType::xrc_receive) && !context.is_kernel())
        return refuse(hw::Status::not_permitted, Detail::kernel_only);
    return {};
}

/// See hw/tags.hpp.
bool fits_tags(const hw::CreateQp& command, bool has_tags) {
    if (command.type == hw::QpType::tag_list || !has_tags)
        return has_tags == (command.type == hw::QpType::tag_list);
    return command.type == hw::QpType::rc && command.send.depth == hw::rendezvous_ring.depth &&
           command.send.stride == hw::rendezvous_ring.stride;
}

CommandResult<Le<hw::QpNum>> run(Adapter& adapter, const hw::CreateQp& command, Heap heap) {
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
    if ((sends && (xrc_target || !SendQueue::is_shape(command.type, command.send))) ||
        ((receives || parts.srq) && hw::is_xrc(command.type)) ||
        (receives && (parts.srq || !ReceiveQueue::is_shape(command.receive))))
        return bad_argument(Detail::size);

    const bool has_tags = parts.srq && parts.srq->tags.exists();
    if (!fits_tags(command, has_tags))
        return bad_argument(Detail::attribute);

    u32 receive_stride = receives ? command.receive.stride.get() : 0;
    if (parts.srq)
        receive_stride = std::max(parts.srq->stride(), hw::receive_stride(has_tags ? 1 : 0));
    if (xrc_target)
        receive_stride = hw::receive_stride(hw::max_sges);
    parts.memory = NOHCA_TRY(load_rings(adapter.board, heap, command.memory,
                                        command.send.bytes() + command.receive.bytes()));
    parts.requests = NOHCA_TRY(SendQueue::storage_for(heap, command.type, command.send.depth));
    parts.receive_sges =
        NOHCA_TRY(Array<hw::Sge>::create(ReceiveQueue::sges_in(receive_stride), heap));

    return NOHCA_TRY(command.type == hw::QpType::gsi
                         ? adapter.qps.add_as(heap, raw(hw::QpNum::gsi), adapter, command,
                                              std::move(parts))
                         : adapter.qps.add(heap, adapter, command, std::move(parts)))
        ->name();
}

CommandResult<> run(Adapter& adapter, const hw::DestroyQp& command) {
    Qp* qp = NOHCA_TRY(adapter.qps.named(command.qp));
    if (qp->users != 0)
        return refuse(hw::Status::busy, Detail::in_use);
    qp->send_what_is_posted(adapter.scratch);
    if (qp->has_joined_groups)
        adapter.groups.leave_all(qp->name());
    Budget budget;
    qp->reset({adapter.scratch, budget});
    adapter.destroyed_qps.add(qp->name(), adapter.board.now());
    return adapter.qps.erase(*qp);
}

CommandResult<> run(Adapter& adapter, const hw::ModifyQp& command, Heap heap) {
    Qp* qp = NOHCA_TRY(adapter.qps.named(command.qp));
    const Flags<hw::QpField> fields = command.fields;
    const u32 reads = fields.has(hw::QpField::max_reads_in) ? command.attributes.max_reads_in : 0;
    auto replies = NOHCA_TRY(Replies::storage_for(heap, std::min(reads, limits::reads)));
    Budget budget;
    return qp->modify({adapter.scratch, budget}, fields, command.attributes, std::move(replies));
}

CommandResult<hw::QpAttributes> run(Adapter& adapter, const hw::QueryQp& command) {
    return NOHCA_TRY(adapter.qps.named(command.qp))->query();
}

CommandResult<> run(Adapter& adapter, const hw::AttachMulticast& command, Heap heap) {
    Qp* qp = NOHCA_TRY(adapter.qps.named(command.qp));
    if (qp->type != hw::QpType::ud)
        return bad_argument(Detail::attribute);
    qp->has_joined_groups = true;
    return adapter.groups.join(heap, command.group, command.qp);
}

CommandResult<> run(Adapter& adapter, const hw::DetachMulticast& command) {
    NOHCA_TRY(adapter.qps.named(command.qp));
    return adapter.groups.leave(command.group, command.qp);
}

// Steering

CommandResult<Le<hw::RuleNum>> run(Adapter& adapter, const hw::CreateRule& command, Heap heap) {
    return NOHCA_TRY(
        adapter.steering.add(heap, *NOHCA_TRY(ethernet_qp(adapter, command.qp)), command));
}

CommandResult<> run(Adapter& adapter, const hw::DestroyRule& command) {
    return adapter.steering.remove(command);
}

CommandResult<> run(Adapter& adapter, const hw::SpreadQp& command, Heap heap) {
    Qp* qp = NOHCA_TRY(ethernet_qp(adapter, command.qp));
    if (!is_depth(command.count, hw::max_spread))
        return bad_argument(Detail::size);
    auto table = NOHCA_TRY(CircularArray<Le<hw::QpNum>>::create(command.count, heap));
    if (!fetch(adapter.board, command.table, std::as_writable_bytes(table.items())))
        return refuse(hw::Status::bad_address, Detail::buffer);
    for (const Le<hw::QpNum>& entry : table.items()) {
        if (&NOHCA_TRY(ethernet_qp(adapter, entry))->context() != &qp->context())
            return refuse(hw::Status::not_permitted, Detail::other_context);
    }
    qp->offloads.spread = std::move(table);
    qp->offloads.key = command.key;
    qp->offloads.hashed = command.fields;
    return {};
}

CommandResult<> run(Adapter& adapter, const hw::StripVlan& command) {
    NOHCA_TRY(ethernet_qp(adapter, command.qp))->offloads.strips_vlan = command.on != 0;
    return {};
}

template <hw::Command Command>
    requires requires(Adapter& adapter, const Command& command) { run(adapter, command); }
auto run(Adapter& adapter, const Command& command, Heap /*unused*/) {
    return run(adapter, command);
}

/// Not inlined, so that the stack holds one command's variables and not those of all.
template <hw::Command Command>
[[gnu::noinline]] CommandResult<> decode_and_run(Adapter& adapter, Heap heap,
                                                 const hw::Request& request, hw::Answer& answer) {
    const size_t known = std::is_empty_v<Command> ? 0 : sizeof(Command);
    if (!is_zero(std::span(request.payload).subspan(known)))
        return refuse(hw::Status::unsupported, Detail::size);

    const auto command = load_from<Command>(request.payload.data());
    if constexpr (std::is_same_v<hw::ReplyTo<Command>, hw::NoReply>) {
        return run(adapter, command, heap);
    } else {
        store_to<hw::ReplyTo<Command>>(answer.payload.data(),
                                       NOHCA_TRY(run(adapter, command, heap)));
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
                                      CommandError error) {
    const auto command = load_from<Command>(request.payload.data());
    hw::Incident incident{.creator = creator_of(adapter, command),
                          .kind = hw::IncidentKind::command_refused,
                          .finding = {.cause = Cause::command,
                                      .seen = raw(hw::opcode_of<Command>),
                                      .expected = raw(error.detail),
                                      .size = raw(error.status)}};
    if constexpr (requires { command.qp; })
        incident.qp = command.qp;
    adapter.journal.record(incident);
}

template <hw::Command Command>
void run_if_named(Adapter& adapter, Heap heap, const hw::Request& request, hw::Answer& answer) {
    if (request.opcode != hw::opcode_of<Command>)
        return;
    const CommandResult<> result = decode_and_run<Command>(adapter, heap, request, answer);
    answer.status = result ? hw::Status::ok : result.error().status;
    answer.detail = result ? Detail::none : result.error().detail;
    if (!result)
        report_refusal<Command>(adapter, request, result.error());
}

/// Inlined, since its symbol would be too long for the kernel.
template <hw::Command... Commands>
[[gnu::always_inline]] inline void run_one_of(Adapter& adapter, Heap heap,
                                              const hw::Request& request, hw::Answer& answer) {
    answer.status = hw::Status::unsupported;
    answer.detail = Detail::opcode;
    (run_if_named<Commands>(adapter, heap, request, answer), ...);
}

} // namespace

void execute(Adapter& adapter, Heap heap, const hw::Request& request, hw::Answer& answer) {
    using namespace hw;
    run_one_of<QueryDevice, QueryClock, QueryCounters, CreateEq, QueryPort, SetPort, SetGid,
               CreateContext, DestroyContext, FailUserQps, CreatePd, DestroyPd, CreateKey,
               DestroyKey, ReplaceRegion, QueryPageFault, ResumeQp, CreateCq, DestroyCq, ResizeCq,
               ModerateCq, CreateSrq, DestroySrq, ResizeSrq, ArmSrq, QuerySrq, CreateQp, DestroyQp,
               ModifyQp, QueryQp, AttachMulticast, DetachMulticast, CreateRule, DestroyRule,
               SpreadQp, StripVlan, SetCreator, QueryIncident, ReportIncident, ListQp, SetFault,
               ClearFault, QueryFault, SetLinkRate>(adapter, heap, request, answer);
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
