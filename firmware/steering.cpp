// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Keeping rules, and taking frames to their QPs.
#include "adapter.hpp"

namespace nohca::firmware {

using hw::RuleFlag;
using hw::RuleKind;

namespace {

u32 rank_of(const hw::CreateRule& rule) {
    return rule.kind == RuleKind::normal ? u32{rule.priority} : 1U << 16;
}

} // namespace

bool Steering::Rule::matches(const hw::FrameFields& fields) const {
    const auto word = [](const hw::FrameFields& of, size_t at) {
        return load_from<u64>(&bytes_of(of)[at]);
    };
    for (size_t at = 0; at < sizeof(fields); at += sizeof(u64)) {
        if (((word(fields, at) ^ word(terms.value, at)) & word(terms.mask, at)) != 0)
            return false;
    }
    return true;
}

Outcome<Qp*> Steering::ethernet_qp(const Le<hw::QpNum>& number) const {
    Qp* qp = NOHCA_TRY(adapter_.qps.named(number));
    if (qp->type != hw::QpType::ethernet)
        return bad_argument(hw::Detail::attribute);
    return qp;
}

Outcome<hw::RuleNum> Steering::add(const hw::CreateRule& command) {
    Qp* qp = NOHCA_TRY(ethernet_qp(command.qp));
    if (command.kind > RuleKind::sniffer ||
        !Flags<RuleFlag>{RuleFlag::passes, RuleFlag::drops}.has(command.flags))
        return refuse(hw::Status::unsupported, hw::Detail::flags);
    if (command.flags.has(RuleFlag::drops) &&
        (command.kind != RuleKind::normal || command.flags.has(RuleFlag::passes)))
        return bad_argument(hw::Detail::flags);

    Rule& rule = *NOHCA_TRY(rules_.add(qp, command));
    Rule* place = order_.back();
    while (place && rank_of(place->terms) > rank_of(command))
        place = order_.before(*place);
    if (place)
        order_.insert_after(*place, rule);
    else
        order_.push_front(rule);
    return hw::RuleNum{rule.number};
}

Outcome<> Steering::remove(const hw::DestroyRule& command) {
    return rules_.erase(*NOHCA_TRY(rules_.named(command.rule)));
}

Outcome<> Steering::spread(const hw::SpreadQp& command) {
    Qp* qp = NOHCA_TRY(ethernet_qp(command.qp));
    if (!is_depth(command.count, hw::max_spread))
        return bad_argument(hw::Detail::size);
    auto table = NOHCA_TRY(Array<Le<hw::QpNum>>::create(adapter_.board, command.count));
    if (!fetch(adapter_.board, command.table, std::as_writable_bytes(table.items())))
        return refuse(hw::Status::bad_address, hw::Detail::buffer);
    for (const Le<hw::QpNum>& entry : table.items()) {
        if (&NOHCA_TRY(ethernet_qp(entry))->context() != &qp->context())
            return refuse(hw::Status::not_permitted, hw::Detail::other_context);
    }
    qp->framing.spread = std::move(table);
    qp->framing.key = command.key;
    qp->framing.hashed = command.fields;
    return {};
}

Outcome<> Steering::strip_vlan(const hw::StripVlan& command) {
    NOHCA_TRY(ethernet_qp(command.qp))->framing.strips_vlan = command.on != 0;
    return {};
}

void Steering::receive(ConstBytes frame, hw::QpNum netdev, bool ours) {
    const Arrival arrival{frame, FrameLayout(frame), nullptr};
    if (apply_rules(arrival, !ours))
        return;
    if (Qp* qp = adapter_.qps.find(raw(netdev)))
        deliver(arrival, *qp, 0);
}

void Steering::loop_back(ConstBytes frame, const Qp& sender) {
    if (!order_.empty())
        apply_rules({frame, FrameLayout(frame), &sender}, false);
}

/// Returns whether a rule has trapped the frame. Default rules want only an `unclaimed` one.
bool Steering::apply_rules(const Arrival& arrival, bool unclaimed) {
    const hw::FrameFields& fields = arrival.layout.fields();
    std::optional<u16> trapped_at;
    for (const Rule& rule : order_) {
        const hw::CreateRule& terms = rule.terms;
        bool applies = terms.kind == RuleKind::sniffer;
        if (terms.kind == RuleKind::normal)
            applies = trapped_at.value_or(terms.priority) == terms.priority;
        else if (!applies)
            applies =
                unclaimed && !trapped_at &&
                (terms.kind == RuleKind::all_default || hw::is_multicast(fields.destination_mac));
        if (!applies || !rule.matches(fields))
            continue;
        if (terms.kind == RuleKind::normal && !terms.flags.has(RuleFlag::passes))
            trapped_at = terms.priority;
        if (!terms.flags.has(RuleFlag::drops))
            deliver(arrival, *rule.qp, terms.tag);
    }
    return trapped_at.has_value();
}

void Steering::deliver(const Arrival& arrival, Qp& target, u32 tag) {
    if (&target == arrival.sender)
        return;
    hw::FrameInfo info{.tag = tag};
    Qp* qp = &target;
    if (const Qp::Framing& framing = target.framing; framing.spread.size() != 0) {
        info.hash = arrival.layout.toeplitz_hash(framing.key, framing.hashed);
        qp = adapter_.qps.find(raw(framing.spread.wrapped(info.hash).get()));
    }
    // An entry of the table may have gone, and its number may be another's by now.
    const bool received = qp && &qp->context() == &target.context() &&
                          qp->receive_frame(arrival.frame, arrival.layout, info);
    adapter_.counters.add(received ? Counter::rx_frames : Counter::rx_frames_dropped);
}

} // namespace nohca::firmware
