// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Merging reports, and answering the diagnostic commands from them.
#include "ledger.hpp"

#include "firmware/diagnostics/faults.hpp"

namespace nohca::process {
namespace {

/// More than a journal holds, with the failures that are reported between two surveys.
constexpr size_t max_incidents_of_one = 512;

template <class T>
T command_of(const hw::Request& request) {
    return load_from<T>(request.payload.data());
}

} // namespace

bool Ledger::take(Source source, Message& part, Time now) {
    Account& account = accounts_[source];
    hw::Incident incident{};
    hw::QpSummary qp{};
    hw::Fault fault{};
    switch (part.head.word) {
    case Word::report:
        account.doubtful.merge(account.sequences);
        account.qps.clear();
        if (!part.take(account.counters))
            return false;
        // Each process sees the same link go down.
        account.counters[raw(hw::Counter::link_downs)] = 0;
        return true;
    case Word::incident:
        if (!part.take(incident))
            return false;
        take_incident(account, incident, now);
        return true;
    case Word::qp:
        if (!part.take(qp) || account.qps.size() == size_t{1} << slot_shift)
            return false;
        account.qps.push_back(qp);
        return true;
    case Word::fault:
        if (!part.take(fault))
            return false;
        if (std::ranges::count(card_.faults, fault.id, &hw::Fault::id) != 0)
            account.hits[fault.id] = fault.hits;
        return true;
    case Word::reported:
        for (const auto& [own, shared] : std::exchange(account.doubtful, {}))
            incidents_.erase(shared);
        return true;
    default:
        return false;
    }
}

void Ledger::take_incident(Account& account, const hw::Incident& incident, Time now) {
    account.sequences.insert(account.doubtful.extract(incident.sequence));
    const auto [known, is_new] =
        account.sequences.try_emplace(incident.sequence, last_sequence_ + 1);
    last_sequence_ += is_new ? 1 : 0;
    incidents_[known->second] = {incident, now - std::min<Time>(incident.age, now)};
    if (account.sequences.size() + account.doubtful.size() > max_incidents_of_one)
        incidents_.erase(account.sequences.extract(account.sequences.begin()).mapped());
}

void Ledger::close(Source source) {
    const auto closed = accounts_.extract(source);
    if (!closed)
        return;
    Account& account = closed.mapped();
    for (u32 index = 0; index < raw(hw::Counter::contexts); ++index)
        past_[index] += account.counters[index];
    for (hw::Fault& fault : card_.faults)
        fault.hits = fault.hits + account.hits[fault.id];

    account.sequences.merge(account.doubtful);
    for (const auto& [own, shared] : account.sequences)
        old_incidents_.push_back(shared);
    // What a healthy program causes too goes first.
    const auto is_minor = [this](u64 sequence) {
        return !hw::is_trouble(incidents_.at(sequence).incident);
    };
    while (old_incidents_.size() > max_old_incidents) {
        const auto minor = std::ranges::find_if(old_incidents_, is_minor);
        const auto going = minor == old_incidents_.end() ? old_incidents_.begin() : minor;
        incidents_.erase(*going);
        old_incidents_.erase(going);
    }
}

hw::Incident Ledger::next_incident(u64 after, Time now) const {
    const auto found = incidents_.upper_bound(after);
    if (found == incidents_.end())
        return {};
    hw::Incident incident = found->second.incident;
    incident.sequence = found->first;
    incident.age = now - found->second.time;
    return incident;
}

hw::QpSummary Ledger::qp_at(u32 place) const {
    size_t rest = place;
    for (const auto& [source, account] : accounts_) {
        if (rest < account.qps.size()) {
            hw::QpSummary summary = account.qps[rest];
            summary.next = place + 1;
            return summary;
        }
        rest -= account.qps.size();
    }
    return {};
}

u64 Ledger::total(size_t counter) const {
    u64 sum = past_[counter];
    for (const auto& [source, account] : accounts_)
        sum += account.counters[counter];
    return sum;
}

Ledger::Counters Ledger::totals() const {
    Counters all{};
    for (size_t index = 0; index < all.size(); ++index)
        all[index] = total(index);
    return all;
}

hw::CounterValues Ledger::counters_from(u32 first) const {
    hw::CounterValues answer{};
    for (size_t index = first; index < hw::counter_count && index - first < answer.values.size();
         ++index)
        answer.values[index - first] = total(index);
    return answer;
}

hw::Fault Ledger::next_fault(u32 after) const {
    hw::Fault next{};
    for (const hw::Fault& fault : card_.faults) {
        if (fault.kind != hw::FaultKind::none && fault.id > after &&
            (next.id == 0 || fault.id < next.id))
            next = fault;
    }
    for (const auto& [source, account] : accounts_) {
        if (const auto found = account.hits.find(next.id); found != account.hits.end())
            next.hits = next.hits + found->second;
    }
    return next;
}

hw::Status Ledger::set_fault(hw::Fault fault) {
    if (const auto checked = firmware::Faults::check(fault); !checked)
        return checked.error().status;
    auto* const gap = std::ranges::find(card_.faults, hw::FaultKind::none, &hw::Fault::kind);
    if (gap == card_.faults.end())
        return hw::Status::no_resources;
    if (fault.kind == hw::FaultKind::link_down && is_link_up())
        count(hw::Counter::link_downs);
    fault.id = ++last_fault_;
    fault.hits = 0;
    // A process that starts now may be reading the table.
    const hw::FaultKind kind = std::exchange(fault.kind, hw::FaultKind::none);
    *gap = fault;
    std::atomic_ref(gap->kind).store(kind);
    return hw::Status::ok;
}

hw::Status Ledger::clear_faults(u32 id) {
    bool found = id == 0;
    for (hw::Fault& fault : card_.faults) {
        if (id != 0 && fault.id != id)
            continue;
        found = true;
        for (auto& [source, account] : accounts_)
            account.hits.erase(fault.id);
        std::atomic_ref(fault.kind).store(hw::FaultKind::none);
        fault.id = 0;
    }
    return found ? hw::Status::ok : hw::Status::bad_argument;
}

bool Ledger::is_link_up() const {
    return std::ranges::count(card_.faults, hw::FaultKind::link_down, &hw::Fault::kind) == 0;
}

bool Ledger::is_cut_off(const hw::Gid& peer, hw::Way way) const {
    return !is_link_up() || std::ranges::any_of(card_.faults, [&](const hw::Fault& fault) {
        return fault.kind == hw::FaultKind::partition && fault.qp == hw::QpNum::none &&
               (fault.peer == peer || fault.peer == hw::Gid{}) &&
               (fault.way == hw::Way::both || fault.way == way);
    });
}

hw::Answer Ledger::diagnose(const hw::Request& request, Time now) {
    hw::Answer answer{.tag = request.tag};
    const auto reply = [&](const auto& item) { store_to(answer.payload.data(), item); };
    switch (request.opcode) {
    case hw::Opcode::query_port:
        reply(hw::PortInfo::of(card_.rate(), is_link_up()));
        break;
    case hw::Opcode::query_counters:
        reply(counters_from(command_of<hw::QueryCounters>(request).first));
        break;
    case hw::Opcode::query_incident:
        reply(next_incident(command_of<hw::QueryIncident>(request).after, now));
        break;
    case hw::Opcode::list_qp:
        reply(qp_at(command_of<hw::ListQp>(request).next));
        break;
    case hw::Opcode::query_fault:
        reply(next_fault(command_of<hw::QueryFault>(request).after));
        break;
    case hw::Opcode::set_fault:
        answer.status = set_fault(command_of<hw::SetFault>(request).fault);
        reply(le32{last_fault_});
        break;
    case hw::Opcode::clear_fault:
        answer.status = clear_faults(command_of<hw::ClearFault>(request).id);
        answer.detail = answer.status == hw::Status::ok ? hw::Detail{} : hw::Detail::no_such_object;
        break;
    case hw::Opcode::set_link_rate:
        if (const hw::LinkRate rate = command_of<hw::SetLinkRate>(request).rate; rate.is_valid())
            card_.rate_bits = std::bit_cast<u64>(rate);
        else
            answer.status = hw::Status::bad_argument;
        break;
    default:
        answer.status = hw::Status::not_permitted;
    }
    return answer;
}

} // namespace nohca::process
