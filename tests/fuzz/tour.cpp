// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Short uses of each kind of verb.
#include "tour.hpp"

#include <nohca/hw/diagnostics.hpp>

namespace nohca::fuzz {
namespace {

using namespace sim;
using hw::QpState;

constexpr hw::Gid group{0xff, 0x0e, 1};

void device(Process& process) {
    u64 clock = 0;
    u64 offset = 0;
    std::array<u64, hw::counter_count> counters{};
    bool up = false;
    nohca_link_rate rate{};
    check(nohca_core_read_clock(process.core(), &clock, &offset));
    check(nohca_core_read_counters(process.core(), counters.data()));
    check(nohca_core_query_port(process.core(), &up, &rate));
    nohca_core_clear_gid(process.core(), raw(GidIndex::ipv6));
}

void context(Process& process) {
    const Process other(process.host(), 1000);
}

void regions(Process& process) {
    for (const size_t length : {size_t{100}, 3 * page_size}) {
        Region& region = process.create_region(length, {.iova = 0x10000});
        region.reregister(hw::Access::local_write);
        region.deregister();
    }
}

void other_keys(Process& process) {
    process.destroy(process.create_window(1));
    process.destroy(process.create_window(2));
    process.destroy(process.create_indirect_key(4));
    if (!process.is_kernel())
        return;
    process.destroy(process.create_dma_key());
    process.destroy(process.create_fast_region(4));
}

void cq(Process& process) {
    Cq& made = process.create_cq({.entries = 7});
    made.moderate(4, 50);
    if (!process.is_kernel())
        made.resize(100);
    process.destroy(made);
}

void srq(Process& process) {
    Srq& made = process.create_srq(4, 1);
    made.post(1, {});
    made.arm(2);
    made.resize(16);
    process.destroy(made);
}

void qp_states(Process& process) {
    Qp& made = looped_qp(process, {.send = {4, 1}, .receive = {4, 1}});
    made.post_receive(1, {});
    made.post({.id = 2});
    for (const QpState state : {QpState::sqd, QpState::rts, QpState::error, QpState::reset})
        made.move_to(state);
    process.destroy(made);
}

void multicast(Process& process) {
    Qp& made = looped_qp(process, {.type = hw::QpType::ud, .send = {4, 1}, .receive = {4, 1}});
    made.attach(group);
    made.detach(group);
    made.attach(group);
    process.destroy(made);
}

void xrc(Process& process) {
    if (process.is_kernel()) {
        process.destroy(looped_qp(process, {hw::QpType::xrc_receive, {}, {}}));
        return;
    }
    Process& domain = process.host().kernel_client();
    process.destroy(process.create_srq(4, 1, {domain.pd(), &process.create_cq({.entries = 7})}));
    process.destroy(looped_qp(process, {hw::QpType::xrc_send, {4, 1}, {}}));
}

void paging(Process& process) {
    if (process.is_kernel())
        return;
    Region& region = process.create_region(3 * page_size, {.iova = 0x10000, .on_demand = true});
    Qp& qp = looped_qp(process, {.send = {4, 1}, .receive = {}});
    qp.post({.opcode = hw::SendOpcode::write,
             .sges = {region.sge(0, 8)},
             .remote = region.at(2 * page_size - 4)});
    process.host().world().run_for(millisecond);
    process.host().paging.evict(region.bytes());
    process.destroy(qp);
    region.deregister();
}

void device_memory(Process& process) {
    nohca_core_dm* made = nullptr;
    check(nohca_core_dm_create(process.core(), 2 * page_size, 0, &made));
    const std::unique_ptr<nohca_core_dm, void (*)(nohca_core_dm*)> dm(made, nohca_core_dm_destroy);
    const nohca_region region{.address = 100,
                              .length = page_size,
                              .pd = process.pd(),
                              .access = raw(hw::Access::zero_based),
                              .dm = made};
    nohca_core_mr* mr = nullptr;
    u32 key = 0;
    check(nohca_core_mr_create(process.core(), &region, &mr, &key));
    // A lie may keep it busy for a few answers.
    while (nohca_core_mr_destroy(mr) != 0) {
    }
}

void tags(Process& process) {
    if (process.is_kernel())
        return;
    Srq& made = process.create_srq(4, 1, {.cq = &process.create_cq({.entries = 7}), .tags = 2});
    process.destroy(looped_qp(process, {.type = hw::QpType::tag_list, .send = {2}, .srq = &made}));
    Qp& qp = looped_qp(process, {.send = {}, .srq = &made});
    qp.modify({.rate_limit = 1000}, hw::QpField::rate_limit);
    process.destroy(qp);
    process.destroy(made);
}

void steering(Process& process) {
    Qp& made = process.create_qp({hw::QpType::ethernet, {}, {4, 1}});
    // Ready, error and reset.
    for (const u32 state : {1, 2, 0})
        made.move_wq_to(state);
    made.strip_vlan();
    spread(made, {raw(made.number())});
    process.destroy_rule(process.create_rule(made, {.mask = {.vlan = 0xffff}}));
    process.destroy(made);
}

template <hw::Command Command>
void diagnose(Process& process, const Command& command) {
    const nohca_caller caller{.context = process.context(), .privileged = true};
    std::array<std::byte, hw::mailbox_payload> payload{};
    store_to(payload.data(), command);
    check(nohca_core_diagnose(process.core(), &caller, raw(hw::opcode_of<Command>), &payload));
}

void diagnostics(Process& process) {
    diagnose(process, hw::ReportIncident{});
    diagnose(process, hw::QueryIncident{});
    diagnose(process, hw::ListQp{});
    diagnose(process, hw::QueryCounters{});
    diagnose(process, hw::QueryFault{});
    diagnose(process, hw::SetLinkRate{{.mbps = 10'000, .lanes = 1, .enforced = 1}});
    diagnose(process, hw::SetLinkRate{hw::default_link_rate});
    diagnose(process, hw::ClearFault{});
}

/// A fault of each kind, where this does not end the tour.
void faults(Process& process) {
    for (u8 kind = raw(hw::FaultKind::loss); kind <= raw(hw::last_fault); ++kind) {
        const bool on_wire = hw::strikes_packets(hw::FaultKind{kind});
        diagnose(process, hw::SetFault{{.odds = hw::certain / 2,
                                        .kind = hw::FaultKind{kind},
                                        .status = hw::CompletionStatus::flushed,
                                        .amount = on_wire ? 1'000'000U : 2U}});
        diagnose(process, hw::ClearFault{});
    }
}

constexpr auto exercises =
    std::to_array<Exercise>({device, context, regions, other_keys, cq, srq, qp_states, multicast,
                             xrc, paging, device_memory, tags, steering, diagnostics, faults});

} // namespace

std::span<const Exercise> tour() {
    return exercises;
}

Qp& looped_qp(Process& process, const QpOptions& options, const sim::Link& link) {
    Qp& qp = process.create_qp(options);
    qp.bring_up(qp.attributes_towards(qp, link));
    return qp;
}

void spread(Qp& qp, const std::vector<u32>& table) {
    constexpr u8 all_fields = 0xff;
    const std::array<u8, NOHCA_HASH_KEY_BYTES> key{0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2};
    check(nohca_core_qp_spread(qp.core(), table.data(), table.size(), key.data(), all_fields));
}

Bytes memory_of(Host& host, const hw::Buffer& buffer) {
    if (buffer.length == 0)
        return {};
    const auto reach = [&](hw::DmaAddress address) {
        return host.dma().reach(address, page_size, firmware::DmaDirection::read);
    };
    Bytes first = reach(buffer.pages);
    if (buffer.page_count() > 1)
        first = reach(at<hw::PageListBlock>(first).pages[0]);
    return {first.data() + buffer.offset, buffer.length};
}

hw::ControlBlock& control_block(Host& host) {
    return at<hw::ControlBlock>(host.dma().reach(*host.adapter().device().lease_address(),
                                                 sizeof(hw::ControlBlock),
                                                 firmware::DmaDirection::write));
}

Bytes used_part(Bytes payload) {
    constexpr size_t unit = 16;
    size_t used = payload.size();
    while (used != 0 && payload[used - 1] == std::byte{})
        --used;
    return payload.first(std::min(align_up(used, unit) + unit, payload.size()));
}

} // namespace nohca::fuzz
