// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Checking and keeping faults, and drawing their odds.
#include "faults.hpp"

namespace nohca::firmware {

using hw::FaultKind;

bool Faults::Entry::strikes() {
    const bool struck = fault.odds == 0 || random.next() % hw::certain < fault.odds;
    fault.hits = fault.hits + (struck ? 1 : 0);
    return struck;
}

CommandResult<> Faults::check(const hw::Fault& fault) {
    bool good = fault.odds <= hw::certain && fault.qp.get() < hw::QpNum::multicast &&
                (fault.process == 0 || hw::counts_events(fault.kind)) &&
                fault.way <= hw::Way::out &&
                (fault.way == hw::Way::both || hw::strikes_packets(fault.kind));
    switch (fault.kind) {
    case FaultKind::delay:
    case FaultKind::reordering:
    case FaultKind::slow_paging:
        good &= fault.amount != 0 && fault.amount <= hw::longest_delay;
        break;
    case FaultKind::rate:
        good &= fault.amount >= hw::lowest_rate;
        break;
    case FaultKind::shuffle:
        good &= fault.amount != 0 && fault.amount <= hw::longest_shuffle;
        break;
    case FaultKind::fail_request:
    case FaultKind::fail_late:
        good &= fault.amount != 0 && fault.status != hw::CompletionStatus::success &&
                fault.status <= hw::last_status;
        break;
    case FaultKind::cq_overrun:
        good &= fault.amount != 0;
        break;
    case FaultKind::mailbox_timeout:
        good &= fault.amount != 0 && fault.qp == hw::QpNum::none;
        break;
    case FaultKind::link_down:
        good &= fault.qp == hw::QpNum::none;
        break;
    default:
        if (fault.kind == FaultKind::none || fault.kind > hw::last_fault)
            return refuse(hw::Status::unsupported, hw::Detail::attribute);
    }
    if (!good)
        return bad_argument(hw::Detail::attribute);
    return {};
}

CommandResult<u32> Faults::add(const hw::Fault& fault) {
    if (std::ranges::count_if(all(), [](const Entry& each) { return each.fault.id != 0; }) ==
        hw::max_faults)
        return refuse(hw::Status::no_resources, hw::Detail::object_limit);
    const bool at_once =
        fault.kind == FaultKind::link_down || (fault.kind == FaultKind::fatal && fault.amount == 0);
    Entry& entry = entries_[count_++] = {.fault = fault, .random = {fault.seed}};
    entry.fault.id = ++last_id_;
    entry.fault.hits = at_once ? 1 : 0;
    return last_id_;
}

CommandResult<> Faults::clear(u32 id) {
    const u32 cleared = remove_if([id](const Entry& entry) {
        return entry.fault.id != 0 && (id == 0 || entry.fault.id == id);
    });
    if (cleared == 0 && id != 0)
        return bad_argument(hw::Detail::no_such_object);
    return {};
}

void Faults::enforce_rate(u64 bits_a_second) {
    remove_if([](const Entry& entry) { return entry.fault.id == 0; });
    if (bits_a_second != 0)
        entries_[count_++] = {.fault = {.kind = FaultKind::rate, .amount = bits_a_second}};
}

hw::Fault Faults::next(u32 after) const {
    for (const Entry& entry : std::span(entries_).first(count_)) {
        if (entry.fault.id > after)
            return entry.fault;
    }
    return {};
}

bool Faults::has_struck(FaultKind kind) const {
    return std::ranges::any_of(std::span(entries_).first(count_), [kind](const Entry& entry) {
        return entry.fault.kind == kind && entry.fault.hits != 0;
    });
}

bool Faults::Entry::aims_at(hw::QpNum qp, hw::QpType type) const {
    const bool spared = type == hw::QpType::gsi || type == hw::QpType::ethernet;
    return fault.qp == hw::QpNum::none ? !spared : fault.qp == qp;
}

Faults::Entry* Faults::find(FaultKind kind, hw::QpNum qp, hw::QpType type) {
    for (Entry& entry : all()) {
        if (entry.fault.kind == kind && entry.aims_at(qp, type))
            return &entry;
    }
    return nullptr;
}

const Faults::Entry* Faults::offer(FaultKind kind, hw::QpNum qp, hw::QpType type) {
    const Entry* struck = nullptr;
    for (Entry& entry : all()) {
        hw::Fault& fault = entry.fault;
        if (fault.kind != kind || !entry.aims_at(qp, type))
            continue;
        ++entry.chances;
        if (kind == FaultKind::rnr ? fault.amount == 0 || entry.chances <= fault.amount
                                   : entry.chances == fault.amount) {
            fault.hits = fault.hits + 1;
            struck = &entry;
        }
    }
    return struck;
}

} // namespace nohca::firmware
