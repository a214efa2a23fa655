// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The life of the program's objects: use after their end, and objects that never end.
#include "checker.hpp"
#include "provider/wq.hpp"

namespace nohca::provider::check {
namespace {

/// The memory of so many destroyed objects is kept.
constexpr u32 quarantine = 16384;

Record& add_record(ibv_context* context, nohca_kind kind, void* object) {
    auto* record = new Record;
    record->object = object;
    record->context = context;
    record->kind = kind;
    record->made_at = here();
    records().objects.put(key_of(object), record);
    records().living.push_back(*record);
    return *record;
}

void forget_key(const Record& mr) {
    if (records().regions.find(mr.region.key) == &mr)
        records().regions.erase(mr.region.key);
}

void delete_record(Record& record) {
    forget_key(record);
    records().objects.erase(key_of(record.object));
    delete &record;
}

void attach_to_srq(Record& qp, Record* srq, Record* cq) {
    qp.srq = srq;
    if (!srq)
        return;
    if (cq)
        ++cq->cq.srq_users;
    Queue& queue = *srq->receives;
    if (queue.attached_qps++ == 0)
        set_cq(queue, cq);
    else if (queue.cq != cq)
        set_cq(queue, nullptr);
    if (cq && cq->cq.is_taken_over)
        stop_watching(queue);
}

void end_life(Record& record, const char* how) {
    check_teardown(record, how);
    recall_loans(record);
    if (record.srq && record.receives->cq)
        --record.receives->cq->cq.srq_users;
    remove_queue(record.sends);
    remove_queue(record.receives);
    record.sends = record.receives = nullptr;
    if (Queue* shared = record.srq ? record.srq->receives : nullptr;
        shared && --shared->attached_qps == 0)
        set_cq(*shared, nullptr);
}

void report_leak(const Record& record, bool closes) {
    report(Rule::leak, record.made_at, closes ? here() : nullptr, [&](Text& text) {
        text.add("%s has not been destroyed when %s", name_of(record).c_str(),
                 closes ? "its device is closed" : "the program ends");
    });
}

} // namespace

Text name_of(const Record& record) {
    constexpr std::array names{"a PD",
                               "a thread domain",
                               "an XRC domain",
                               "an MR",
                               "an MW",
                               "an AH",
                               "CQ",
                               "an SRQ",
                               "QP",
                               "WQ",
                               "an indirection table",
                               "a flow",
                               "device memory"};
    Text text;
    text.add("%s", names[record.kind]);
    if (record.kind == NOHCA_CQ || record.kind == NOHCA_QP || record.kind == NOHCA_WQ)
        text.add(" %u", record.number);
    return text;
}

Record* find_record(const void* object) {
    return records().objects.find(key_of(object));
}

bool is_destroyed(const Record& record) {
    if (!record.destroyed_at) [[likely]]
        return false;
    report(Rule::use_after_destroy, record.destroyed_at, here(), [&](Text& text) {
        text.add("%s is used after it has been destroyed", name_of(record).c_str());
    });
    return true;
}

void check_leftovers(const ibv_context* context) {
    // Newest first, so that each goes before what it refers to.
    for (Record *record = records().living.back(), *older = nullptr; record; record = older) {
        older = records().living.before(*record);
        if (context && record->context != context)
            continue;
        report_leak(*record, context != nullptr);
        check_acknowledgements(*record);
        if (record->sends || record->receives)
            check_teardown(*record, context ? "its device is closed" : "the program ends");
        // At the program's end, other threads may go on.
        if (!context)
            continue;
        stop_queues(*record, true);
        for (Loan* loan = nullptr; (loan = record->loans.front());)
            end_loans(loan->request);
        end_life(*record, "");
        delete_record(*record);
    }
}

void closing(const ibv_context* context) {
    if (!checker)
        return;
    const Locked locked;
    check_leftovers(context);
}

void made(Cq& cq, u32 depth, bool single_threaded) {
    if (!checker)
        return;
    const Locked locked;
    Record& record = add_record(cq.context, NOHCA_CQ, &cq);
    record.number = cq.number;
    record.cq.depth = depth;
    record.is_single_threaded = single_threaded;
}

void made(Srq& srq, u32 depth, const ibv_cq* own_cq) {
    if (!checker)
        return;
    const Locked locked;
    Record& record = add_record(srq.base.context, NOHCA_SRQ, &srq);
    record.receives = add_queue(record, &srq.queue, depth, find_record(own_cq));
}

void made(Qp& qp, ibv_context* context, const ibv_qp_init_attr_ex& attr) {
    if (!checker)
        return;
    const Locked locked;
    Record& record = add_record(context, NOHCA_QP, &qp);
    record.number = qp.ex.qp_base.qp_num;
    record.is_single_threaded = !qp.locked;
    const hw::QpType type = qp.pair.send().type();
    if (type == hw::QpType::xrc_receive)
        return;
    const bool sends = qp.pair.send().depth() != 0;
    // An SRQ with tags completes on a CQ of its own.
    const Srq* srq = qp.srq.get() && !qp.srq.get()->tag_list ? qp.srq.get() : nullptr;
    const bool receives = qp.pair.receive().depth() != 0 || srq;
    record.sends = add_queue(record, &qp.pair.send(), attr.cap.max_send_wr,
                             sends ? find_record(attr.send_cq) : nullptr);
    record.receives = add_queue(record, &qp.pair.receive(), attr.cap.max_recv_wr,
                                receives ? find_record(attr.recv_cq) : nullptr);
    record.sends->type = record.receives->type = type;
    attach_to_srq(record, find_record(srq), record.receives->cq);
}

void made(Wq& wq, const ibv_wq_init_attr& attr) {
    if (!checker)
        return;
    const Locked locked;
    Record& record = add_record(wq.context, NOHCA_WQ, &wq);
    record.number = wq.wq_num;
    record.is_single_threaded = !wq.qp->locked;
    record.receives = add_queue(record, &wq.qp->pair.receive(), attr.max_wr, find_record(attr.cq));
}

void resized(const void* cq_or_srq, u32 depth) {
    if (!checker)
        return;
    const Locked locked;
    if (Record* record = find_record(cq_or_srq); record && record->cq.depth != ~0U)
        (record->receives ? record->receives->depth : record->cq.depth) = depth;
}

void taken_over(const Cq& cq) {
    if (!checker)
        return;
    const Locked locked;
    Record* taken = find_record(&cq);
    if (!taken)
        return;
    taken->cq.is_taken_over = true;
    for (Record& record : records().living) {
        for (Queue* queue : {record.sends, record.receives}) {
            if (queue && queue->cq == taken)
                stop_watching(record.srq && queue == record.receives ? *record.srq->receives
                                                                     : *queue);
        }
    }
}

} // namespace nohca::provider::check

using namespace nohca;
using namespace nohca::provider::check;

void* nohca_check_made(ibv_context* context, nohca_kind kind, void* object) {
    if (checker && object) {
        const Locked locked;
        add_record(context, kind, object);
    }
    return object;
}

void nohca_check_registered(ibv_mr* mr, void* start, size_t length, uint64_t iova) {
    if (!checker)
        return;
    const Locked locked;
    Record* record = find_record(mr);
    if (!record)
        return;
    recall_loans(*record);
    forget_key(*record);
    record->region = {region_key(record->context, hw::Key{mr->lkey}), key_of(start), length, iova};
    records().regions.put(record->region.key, record);
}

bool nohca_check_is_gone(const void* object) {
    if (!checker)
        return false;
    const Locked locked;
    const Record* record = find_record(object);
    if (!record || !is_destroyed(*record))
        return false;
    errno = EINVAL;
    return true;
}

void nohca_check_free(void* object) {
    if (!checker)
        return std::free(object);
    const Locked locked;
    Record* record = find_record(object);
    if (!record)
        return std::free(object);
    end_life(*record, "its QP is destroyed");
    record->destroyed_at = here();
    records().destroyed.push_back(*record);
    if (records().destroyed_count < quarantine) {
        ++records().destroyed_count;
        return;
    }
    Record& oldest = *records().destroyed.front();
    void* memory = oldest.object;
    delete_record(oldest);
    std::free(memory);
}
