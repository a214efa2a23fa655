// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The JSON forms of snapshots, faults, incidents and scenarios.
#include "json.hpp"

#include <nlohmann/json.hpp>

#include <nohca/words/incident.hpp>

#include "adapter/values.hpp"
#include "fault_text.hpp"

namespace nohca::cli {
namespace {

using Json = nlohmann::ordered_json;

void print(const Json& json) {
    std::puts(json.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

Json unless(bool absent, Json value) {
    return absent ? Json() : std::move(value);
}

Json json_of(hw::QpNum qp) {
    return unless(qp == hw::QpNum::none, raw(qp));
}

Json json_of(const hw::Gid& gid) {
    return unless(gid == hw::Gid{}, values::address_text(gid));
}

Json with_creator(Json json, const hw::Creator& creator) {
    json["uid"] = unless(creator.user == hw::no_user, creator.user.get());
    json["pid"] = unless(creator.user == hw::no_user, creator.process.get());
    return json;
}

Json json_of(const hw::Fault& fault) {
    return {{"id", fault.id.get()},
            {"kind", words::name_of(fault.kind)},
            {"arguments", fault_text(fault)},
            {"qp", json_of(fault.qp)},
            {"hits", fault.hits.get()}};
}

Json json_of(const hw::CqSummary& cq) {
    return unless(cq.cq == hw::CqNum::none, {{"cq", raw(cq.cq.get())},
                                             {"unpolled", cq.unpolled.get()},
                                             {"armed", words::name_of(cq.armed)}});
}

Json json_of(const hw::QpSummary& qp) {
    return with_creator({{"qp", json_of(qp.qp)},
                         {"type", words::name_of(qp.type)},
                         {"state", words::name_of(qp.state)},
                         {"peer", json_of(qp.peer_gid)},
                         {"peer_qp", json_of(qp.remote_qp)},
                         {"outstanding", qp.outstanding.get()},
                         {"stall", words::name_of(qp.stall)},
                         {"receives", qp.receives.get()},
                         {"srq", unless(qp.srq == hw::SrqNum::none, raw(qp.srq.get()))},
                         {"send_cq", json_of(qp.send_cq)},
                         {"recv_cq", json_of(qp.receive_cq)},
                         {"timeout_ns", unless(!qp.retries(), qp.timeout_ns.get())},
                         {"retry_cnt", unless(!qp.retries(), qp.retry_count)},
                         {"retries_used", unless(!qp.retries(), qp.retries_used)},
                         {"rnr_retry", unless(!qp.retries(), qp.rnr_retry)},
                         {"rnr_retries_used", unless(!qp.retries(), qp.rnr_retries_used)},
                         {"sent_bytes", qp.sent_bytes.get()},
                         {"received_bytes", qp.received_bytes.get()},
                         {"sent_messages", qp.sent_messages.get()},
                         {"retransmitted_packets", qp.retransmitted_packets.get()},
                         {"rnr_naks_received", qp.rnr_naks_received.get()},
                         {"rnr_naks_sent", qp.rnr_naks_sent.get()}},
                        qp.creator);
}

Json json_of(const control::UplinkEntry& uplink) {
    Json json{{"name", uplink.name.text()}, {"open", uplink.connected}};
    for (const auto& [name, member] : uplink_counters)
        json["counters"][name] = uplink.counters.*member;
    return json;
}

Json json_of(const AdapterSnapshot& adapter);

template <class T>
Json list_of(const std::vector<T>& items) {
    Json list = Json::array();
    for (const T& item : items)
        list.push_back(json_of(item));
    return list;
}

Json json_of(const AdapterSnapshot& adapter) {
    Json counters = Json::object();
    for (u32 index = 0; adapter.answers && index < hw::counter_count; ++index)
        counters[hw::counter_names[index]] = adapter.counters[index];
    return {{"name", adapter.name},
            {"number", unless(adapter.number == 0, adapter.number)},
            {"mac", unless(adapter.mac.empty(), adapter.mac)},
            {"mac_is_duplicate", adapter.mac_is_duplicate},
            {"state", adapter.state},
            {"link_up", adapter.link_up},
            {"speed_mbps", unless(!adapter.answers, adapter.rate.mbps.get())},
            {"lanes", unless(!adapter.answers, adapter.rate.lanes)},
            {"speed_is_enforced", adapter.rate.enforced != 0},
            {"counters", counters},
            {"faults", list_of(adapter.faults)},
            {"qps", list_of(adapter.qps)}};
}

} // namespace

void print_json(const Snapshot& snapshot) {
    print({{"adapters", list_of(snapshot.adapters)},
           {"uplinks", list_of(snapshot.uplinks)},
           {"capture", unless(!snapshot.capture.is_on(), snapshot.capture.file.text())},
           {"capture_lost_frames", snapshot.capture.lost_frames},
           {"capture_error", unless(snapshot.capture.error == 0,
                                    std::generic_category().message(snapshot.capture.error))}});
}

void print_json(const std::vector<Found<hw::Fault>>& faults) {
    Json list = Json::array();
    for (const auto& [adapter, fault] : faults)
        list.emplace_back(json_of(fault))["adapter"] = adapter;
    print(list);
}

void print_json(const Scenario& scenario) {
    const auto if_given = [](const auto& value) { return value ? Json(*value) : Json(); };
    Json list = Json::array();
    for (const Scenario::Step& step : scenario.steps()) {
        const Event& event = scenario.events[step.event];
        list.push_back({{"at_ns", step.at},
                        {"event", step.event},
                        {"begins", step.begins},
                        {"line", event.line},
                        {"guest", if_given(event.guest)},
                        {"rail", if_given(event.rail)},
                        {"adapter", if_given(event.adapter)},
                        {"fault", event.fault ? Json(fault_text(*event.fault)) : Json()}});
    }
    print(list);
}

void print_json(const Found<hw::Incident>& record) {
    const hw::Incident& incident = record.item;
    print(with_creator({{"adapter", record.adapter},
                        {"sequence", incident.sequence.get()},
                        {"age_ns", incident.age.get()},
                        {"count", incident.count.get()},
                        {"qp", json_of(incident.qp)},
                        {"peer", json_of(incident.peer_gid)},
                        {"peer_qp", json_of(incident.peer_qp)},
                        {"status", unless(incident.status == hw::CompletionStatus::success,
                                          words::name_of(incident.status))},
                        {"cause", raw(incident.finding.cause)},
                        {"text", words::Explanation(incident).c_str()}},
                       incident.creator));
}

} // namespace nohca::cli
