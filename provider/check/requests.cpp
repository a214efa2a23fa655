// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Following requests from their post to their completion, and counting them against the depths.
#include "checker.hpp"

namespace nohca::provider::check {
namespace {

void expect_cqes(Queue& queue, int more) {
    queue.expected += more;
    if (queue.cq)
        queue.cq->cq.expected += more;
}

void retire(Request& request) {
    Queue& queue = request.queue;
    end_loans(request);
    expect_cqes(queue, request.takes_cqe ? -1 : 0);
    if (queue.is_shared())
        queue.by_tag.erase(request.index);
    delete &request;
}

void retire_all(Queue& queue) {
    while (Request* request = queue.requests.front())
        retire(*request);
}

void check_cq_depth(const Queue& queue, const Stack* stack) {
    const Record* cq = queue.cq;
    if (!cq || cq->cq.expected <= cq->cq.depth)
        return;
    report(Rule::cq_too_small, cq->made_at, stack, [&](Text& text) {
        text.add("%s was asked to hold %u completions, and would overrun if all %u requests that "
                 "are outstanding for it completed before the next poll",
                 name_of(*cq).c_str(), cq->cq.depth, cq->cq.expected);
    });
}

void check_depth(Queue& queue) {
    if (!queue.exceeded_at)
        return;
    report(Rule::queue_too_small, queue.owner.made_at, std::exchange(queue.exceeded_at, nullptr),
           [&](Text& text) {
               text.add("%s has had more than the %u outstanding %s that it was asked to hold",
                        name_of(queue.owner).c_str(), queue.depth,
                        queue.is_for_sends() ? "sends" : "receives");
           });
}

std::span<const hw::Sge> sges_at(const std::byte* start, u8 count) {
    return {reinterpret_cast<const hw::Sge*>(start), count};
}

void read_send(Request& request, const queues::Staged& staged) {
    Queue& queue = request.queue;
    const auto header = load_from<hw::SendHeader>(staged.wqe);
    request.opcode = header.opcode;
    request.takes_cqe = header.flags.has(hw::SendFlag::signalled);
    request.serial = ++queue.posts;
    note_cause(queue.owner);
    if (header.flags.has(hw::SendFlag::fence))
        queue.latest_fence = request.serial;
    if (queue.has_failed || hw::is_local(header.opcode))
        return;

    if (header.flags.has(hw::SendFlag::inline_data)) {
        request.length = header.inline_length;
    } else {
        const u32 headers = align_up<u32>(header.inline_length, sizeof(hw::Sge));
        const std::byte* list =
            staged.wqe + sizeof(header) + hw::segment_size(queue.type, header.opcode) + headers;
        const std::span sges = sges_at(list, header.sge_count);
        for (const hw::Sge& sge : sges)
            request.length += sge.length;
        for (const hw::Sge& sge : sges)
            lend_buffer(request, sge, hw::fetches(header.opcode) ? Access::fetches : Access::sends);
    }
    if (hw::is_datagram(queue.type))
        lend_ah(request, reinterpret_cast<const void*>(staged.shadow.address));
    else
        lend_remote(request, header);
}

void read_receive(Request& request, const queues::Staged& staged) {
    Queue& queue = request.queue;
    if (queue.is_shared()) {
        // Its completion has been cleaned away with its QP, or another thread is just polling it.
        if (Request* former = queue.by_tag.find(request.index))
            retire(*former);
        queue.by_tag.put(request.index, &request);
    }
    if (queue.has_failed)
        return;
    std::span sges = sges_at(staged.wqe + sizeof(hw::ReceiveHeader),
                             load_from<hw::ReceiveHeader>(staged.wqe).sge_count);
    // Programs that have no use for the GRH send those of all datagrams to one place.
    if (sges.size() > 1 && sges[0].length == hw::grh_size) {
        request.skipped = hw::grh_size;
        sges = sges.subspan(1);
    }
    for (const hw::Sge& sge : sges)
        lend_buffer(request, sge, Access::receives);
}

template <auto read>
void add_request(Queue& queue, const queues::Staged& staged, const Stack* stack) {
    auto* request = new Request(queue, staged, stack);
    request->answers_before = queue.owner.receives_polled;
    request->receives_before = records().receives_polled;
    read(*request, staged);
    queue.requests.push_back(*request);
    expect_cqes(queue, request->takes_cqe ? 1 : 0);
    if (sanitizers::has_asan() || sanitizers::has_tsan()) [[unlikely]]
        show_to_sanitizers(*request);
}

template <auto read, class ProvidersQueue>
void take_up(const ProvidersQueue& providers, int error) {
    const Locked locked;
    Queue* queue = records().queues.find(key_of(&providers));
    if (!queue || !queue->is_watched)
        return;
    const Stack* stack = here();
    check_orphans(queue->owner);
    for (u32 nth = 0, count = providers.staged_count(); nth < count; ++nth)
        add_request<read>(*queue, providers.staged(nth), stack);
    check_cq_depth(*queue, stack);
    if (error == ENOMEM) {
        queue->heeds_refusal = true;
        queue->exceeded_at = nullptr;
    } else if (providers.outstanding() > queue->depth && !queue->heeds_refusal &&
               !queue->exceeded_at) {
        queue->exceeded_at = stack;
    }
}

void complete(Request& request, const hw::Completion& entry) {
    if (entry.status == hw::CompletionStatus::success) {
        check_buffers(request);
        if (hw::is_receive(entry.opcode) &&
            entry.opcode != hw::CompletionOpcode::receive_write_immediate)
            check_landing(request, entry.byte_count);
    }
    retire(request);
}

} // namespace

Text name_of(const Request& request) {
    Text text;
    const Queue& queue = request.queue;
    text.add("the %s with wr_id %llu on %s",
             queue.is_for_sends() ? words::name_of(hw::action_of(request.opcode)) : "receive",
             static_cast<unsigned long long>(request.id), name_of(queue.owner).c_str());
    return text;
}

Queue* add_queue(Record& owner, const void* providers, u32 depth, Record* cq) {
    auto* queue = new Queue(owner, providers, depth);
    queue->cq = cq;
    queue->is_watched = !cq || !cq->cq.is_taken_over;
    records().queues.put(queue->key, queue);
    return queue;
}

void remove_queue(Queue* queue) {
    if (!queue)
        return;
    retire_all(*queue);
    records().queues.erase(queue->key);
    delete queue;
}

void set_cq(Queue& queue, Record* cq) {
    if (queue.cq)
        queue.cq->cq.expected -= queue.expected;
    queue.cq = cq;
    if (cq)
        cq->cq.expected += queue.expected;
}

void stop_queues(Record& qp, bool forget) {
    qp.orphaned_at = nullptr;
    for (Queue* queue : {qp.sends, qp.receives}) {
        if (!queue || (queue->has_failed && !forget))
            continue;
        queue->has_failed = !forget;
        for (Request& request : queue->requests)
            end_loans(request);
        if (forget)
            retire_all(*queue);
    }
}

void stop_watching(Queue& queue) {
    queue.is_watched = false;
    retire_all(queue);
}

void check_teardown(const Record& qp, const char* how) {
    for (Queue* queue : {qp.sends, qp.receives}) {
        if (queue)
            check_depth(*queue);
    }
    if (!qp.sends || qp.sends->has_failed)
        return;
    for (const Request& request : qp.sends->requests) {
        if (may_be_answered(request) || hw::is_local(request.opcode))
            continue;
        report(Rule::early_teardown, request.posted_at, here(), [&](Text& text) {
            text.add("%s may not have been carried out when %s", name_of(request).c_str(), how);
        });
        return;
    }
}

void check_orphans(Record& owner) {
    if (!owner.orphaned_at) [[likely]]
        return;
    report(Rule::buffer_deregistered, owner.orphan_posted_at,
           std::exchange(owner.orphaned_at, nullptr), [&](Text& text) {
               text.add("%s is still in use, with a receive whose MR has been deregistered",
                        name_of(owner).c_str());
           });
}

// Calls are dear under emulation, so each of these is compiled as one piece.

[[gnu::flatten]] bool may_post(const void* object) {
    const Locked locked;
    Record* record = find_record(object);
    if (record && is_destroyed(*record))
        return false;
    if (record && record->is_single_threaded)
        check_thread(*record);
    return true;
}

[[gnu::flatten]] void posting(const queues::SendQueue<Host>& queue, int error) {
    take_up<read_send>(queue, error);
}

[[gnu::flatten]] void posting(const queues::ReceiveQueue<Host>& queue, int error) {
    take_up<read_receive>(queue, error);
}

[[gnu::flatten]] void posting(const queues::SharedReceiveQueue<Host>& queue, int error) {
    take_up<read_receive>(queue, error);
}

[[gnu::flatten]] void polled(const Polled& polled) {
    const hw::Completion& entry = *polled.entry;
    const bool succeeded = entry.status == hw::CompletionStatus::success;
    const Locked locked;
    Queue* own = records().queues.find(key_of(polled.queue));
    Queue* queue = polled.queue->srq() ? records().queues.find(key_of(polled.queue->srq())) : own;
    if (!queue)
        return;
    if (succeeded)
        check_orphans(queue->owner);

    if (!queue->is_shared()) {
        // It covers the unsignalled requests before it.
        for (Request* oldest = nullptr;
             (oldest = queue->requests.front()) &&
             static_cast<u16>(entry.index - oldest->index) < hw::max_work_depth;)
            complete(*oldest, entry);
    } else if (Request* request = queue->by_tag.find(entry.index);
               request && request->id == polled.id &&
               entry.opcode != hw::CompletionOpcode::tag_matched) {
        complete(*request, entry);
    }
    if (succeeded && !queue->is_for_sends()) {
        ++records().receives_polled;
        ++(own ? own : queue)->owner.receives_polled;
    }
    if (!succeeded && own && (hw::is_reliable(own->type) || !own->is_for_sends()))
        stop_queues(own->owner, false);
}

void tag_added(const queues::SharedReceiveQueue<Host>& queue, u16 handle, u64 id,
               queues::Sges buffer) {
    if (!checker)
        return;
    const Locked locked;
    Queue* shared = records().queues.find(key_of(&queue));
    if (!shared || !shared->is_watched)
        return;
    check_orphans(shared->owner);
    alignas(hw::Sge) std::array<std::byte, hw::receive_stride(1)> wqe{};
    queues::write_receive(wqe.data(), handle, buffer);
    queues::Shadow shadow{.id = id};
    const Stack* stack = here();
    add_request<read_receive>(*shared, {handle, shadow, wqe.data()}, stack);
    check_cq_depth(*shared, stack);
}

/// The adapter may match it yet, so this lets some mistakes pass, and blames no good program.
void tag_deleted(const queues::SharedReceiveQueue<Host>& queue, u16 handle) {
    if (!checker)
        return;
    const Locked locked;
    const Queue* shared = records().queues.find(key_of(&queue));
    if (Request* request = shared ? shared->by_tag.find(handle) : nullptr)
        retire(*request);
}

void entered(const void* object, hw::QpState state, const ibv_ah_attr* path) {
    if (!checker)
        return;
    const Locked locked;
    Record* qp = find_record(object);
    if (!qp)
        return;
    if (path && qp->sends)
        qp->sends->peer = scrambled(scrambled(path->grh.dgid.global.subnet_prefix) +
                                    path->grh.dgid.global.interface_id);
    if (state == hw::QpState::reset)
        check_teardown(*qp, "its QP is reset");
    if (state == hw::QpState::reset || state == hw::QpState::error)
        stop_queues(*qp, state == hw::QpState::reset);
    else
        note_cause(*qp);
}

} // namespace nohca::provider::check
