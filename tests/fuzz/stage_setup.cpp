// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Builds the stage's objects, and records the commands that this takes.
#include <nohca/hw/steering.hpp>

#include "stage.hpp"

namespace nohca::fuzz {
namespace {

using namespace sim;
using hw::SendOpcode;

/// Every number below this is tried.
constexpr u8 qp_types = 16;

constexpr u32 spare_pages = 4;
constexpr hw::Mac absent_mac{2, 0, 0, 0, 0, 99};

} // namespace

Stage::Stage() {
    host_.adapter().on_command = [this](hw::Request& request) {
        // So that payloads come in CQ entries. Nobody polls, so the address need not be a true one.
        if (request.opcode == hw::Opcode::create_key)
            at<hw::CreateKey>(request.payload).iova_is_virtual = 1;
        record(request);
    };
    host_.start();
    control_ = &control_block(host_);

    // The list of pages never ends: its next block is itself.
    spare_.emplace(host_.dma(), spare_pages * page_size);
    list_.emplace(host_.dma(), sizeof(hw::PageListBlock));
    auto& list = at<hw::PageListBlock>(list_->bytes());
    for (u32 i = 0; i < list.pages.size(); ++i)
        list.pages[i] = hw::DmaAddress{spare_->pages()[i % spare_pages]};
    list.next = hw::DmaAddress{list_->pages()[0]};
    handles = {0, ~u64{0}, u64{1} << 31, 600 * page_size, list_->pages()[0], spare_->pages()[0]};

    plain_frames = frames_to(host_.mac());
    add_bystander();
    domain_ = &host_.kernel_client();
    handles.push_back(domain_->pd());
    Process& user = host_.spawn();
    Process& kernel = host_.kernel_client();
    furnish(user);
    furnish(kernel);
    for (const DmaBuffer& buffer : host_.driver_memory)
        kernel_memory.push_back(buffer.bytes().first(std::min(buffer.bytes().size(), page_size)));
    kernel_memory.push_back(spare_->bytes().first(page_size));

    world_.run_for(millisecond);
    for (auto& [place, contents] : untouchable_)
        contents.assign(place.begin(), place.end());
    checkpoint_.save();
    saved_commands_ = commands_posted_;
    saved_handles_ = handles.size();

    // What follows is undone by the first rewind.
    for (const Exercise exercise : tour()) {
        exercise(user);
        exercise(kernel);
    }
    host_.adapter().on_command = nullptr;
    for (const auto& sampler : samplers_)
        sampler();
    sample_unknown_commands();
}

void Stage::record(hw::Request request) {
    ++commands_posted_;
    // A command that names memory starts with it. The sample gets memory that lasts.
    auto& buffer = at<hw::Buffer>(request.payload);
    const bool is_paged = request.opcode == hw::Opcode::create_key &&
                          at<hw::CreateKey>(request.payload).on_demand != 0;
    const bool names_memory = !is_paged && buffer.page_shift == hw::min_page_shift &&
                              raw(buffer.pages.get()) >> 32 == 0x100;
    last_memory_ = names_memory ? memory_of(host_, buffer) : Bytes{};
    if (names_memory && list_)
        buffer.pages = hw::DmaAddress{(buffer.page_count() == 1 ? spare_ : list_)->pages()[0]};
    if (request.opcode == hw::Opcode::spread_qp) {
        auto& command = at<hw::SpreadQp>(request.payload);
        const Bytes table = host_.dma().reach(command.table, command.count * sizeof(hw::QpNum),
                                              firmware::DmaDirection::read);
        std::ranges::copy(table, spare_->bytes().last(page_size).begin());
        command.table = hw::DmaAddress{spare_->pages().back()};
    }
    request.tag = 0;
    const auto same = [&](const hw::Request& known) {
        return same_bytes(bytes_of(known), bytes_of(request));
    };
    if (std::ranges::none_of(commands, same))
        commands.push_back(request);
    last_command_ = request;
}

/// Its region has no pages, so that any use of its key is a DMA fault.
void Stage::add_bystander() {
    Process& process = host_.spawn();
    Region& region = process.create_region(region_size + page_size, {.iova = 0x10000});
    foreign_key = region.key();
    region.memory().unmap();
    Cq& cq = process.create_cq({.entries = 7});
    Qp& qp =
        process.create_qp({.send = {4, 1}, .receive = {4, 1}, .send_cq = &cq, .receive_cq = &cq});
    qp.move_to(hw::QpState::init, qp.attributes_towards(qp));
    qp.post_receive(0, {region.sge()});
    untouchable_.push_back({cq.ring(), {}});
    untouchable_.push_back({qp.rings(), {}});
    handles.insert(handles.end(), {raw(region.key()), raw(process.create_window(1).key()),
                                   raw(qp.number()), process.pd(), process.context()});
}

void Stage::furnish(Process& process) {
    Owner& owner = owners_.emplace_back(process);
    if (!process.is_kernel())
        replacement = {load_from<hw::CreateKey>(last_command_.payload.data()), owner.region.key()};
    owner.outbox = &process.create_region(plain_frames.size() * frame_room, {.iova = 0x20000});
    for (size_t i = 0; i < plain_frames.size(); ++i) {
        const Bytes place = owner.outbox->bytes().subspan(i * frame_room);
        std::ranges::copy(plain_frames[i], place.begin());
        user_memory.push_back(place.first(hw::max_segment_header));
    }
    const Bytes memory = owner.region.bytes();
    untouchable_.push_back({{memory.data() - 64, 64}, {}});
    untouchable_.push_back({{memory.data() + memory.size(), 64}, {}});
    handles.insert(handles.end(),
                   {raw(owner.region.key()), raw(owner.constant.key()), raw(owner.window),
                    raw(next_key(owner.window)), raw(process.create_window(1).key()),
                    owner.region.iova(), owner.region.iova() + region_size - 8, process.pd()});

    CqOptions options{.entries = 15};
    if (process.is_kernel()) {
        owner.fast = &process.create_fast_region(spare_pages);
        owner.fast->load(spare_->pages());
        handles.insert(handles.end(), {raw(owner.fast->key()), raw(owner.revocable()),
                                       raw(process.create_dma_key().key())});
    } else {
        options = {15, hw::large_entry, {hw::CqFlag::payload_in_entry, hw::CqFlag::timestamps}};
    }
    for (Cq** cq : {&owner.send_cq, &owner.receive_cq}) {
        *cq = &process.create_cq(options);
        if (!process.is_kernel())
            user_memory.push_back((*cq)->ring().first(hw::record_size));
    }
    owner.send_cq->moderate(3, 50);
    owner.send_cq->arm();
    owner.receive_cq->arm(hw::ArmKind::solicited);

    weave(owner);
    Srq& srq = add_srq(owner, {});
    if (!process.is_kernel()) {
        owner.xrc_srq = add_srq(owner, {domain_->pd(), owner.receive_cq}).number();
        add_paged_region(owner);
        add_tags(owner);
    }

    const auto add = [&](hw::QpType type, Srq* shared) {
        const std::array qps{&add_qp(owner, type, shared), &add_qp(owner, type, shared)};
        join(owner, *qps[0], qps[0]);
        join(owner, *qps[1], nullptr);
        if (type == hw::QpType::ethernet)
            steer(*qps[0], *qps[1]);
    };
    for (u8 type = 0; type < qp_types; ++type) {
        // A type that this caller cannot have is refused.
        if (!hw::is_xrc(hw::QpType{type}))
            error_of([&] { add(hw::QpType{type}, nullptr); });
    }
    add(hw::QpType::rc, &srq);
    if (process.is_kernel())
        return;

    Qp& initiator = add_qp(owner, hw::QpType::xrc_send);
    Qp& target = add_qp(owner, hw::QpType::xrc_receive);
    join(owner, initiator, &target);
    join(owner, target, &initiator);
    join(owner, add_qp(owner, hw::QpType::xrc_send), nullptr);
    join(owner, add_qp(owner, hw::QpType::xrc_receive), nullptr);
}

/// No driver answers the faults on its other page, but the fuzzer's commands may.
void Stage::add_paged_region(Owner& owner) {
    Process& process = owner.process;
    owner.paged = &process.create_region(
        2 * page_size, {.iova = 0x30000, .on_demand = true, .beyond = u64{1} << 32});
    const nohca_sge first{owner.paged->iova(), 1, raw(owner.paged->key())};
    check(nohca_core_advise(process.core(), process.pd(), NOHCA_FETCH_WRITE, 1, &first, 1));
    handles.insert(handles.end(), {raw(owner.paged->key()), owner.paged->iova() + page_size - 4});
}

/// An SRQ with two tags that match anything, a QP that sends to it, and one that the wire reaches.
void Stage::add_tags(Owner& owner) {
    const sim::Remote source = owner.remote();
    store_to(owner.region.bytes().data(), hw::TagHeader{hw::TagOpcode::eager});
    store_to(owner.region.bytes().data() + rendezvous_at,
             hw::RendezvousRequest{
                 {hw::TagOpcode::rendezvous}, source.address, raw(source.key), long_message});
    Srq& srq = add_srq(owner, {.cq = owner.receive_cq, .tags = 4});
    Qp& list = add_qp(owner, hw::QpType::tag_list, &srq);
    join(owner, list, &list);
    for (u32 count = 0; count < 2; ++count)
        list.post({.opcode = SendOpcode::tag_add,
                   .sges = {owner.region.sge(page_size, long_message)},
                   .flags = {},
                   .tag = {.handle = srq.take_handle(count)}});
    Qp& sender = add_qp(owner, hw::QpType::rc);
    Qp& receiver = add_qp(owner, hw::QpType::rc, &srq);
    join(owner, sender, &receiver);
    join(owner, receiver, &sender);
    join(owner, add_qp(owner, hw::QpType::rc, &srq), nullptr);
}

/// Gives a process an indirect key over another, whose ranges are too many to list.
void Stage::weave(Owner& owner) {
    Process& process = owner.process;
    owner.blank_key = process.create_indirect_key(2).key();
    owner.woven = {owner.region.iova(), owner.region.key()};
    if (process.is_kernel())
        return;
    Qp& qp = looped_qp(process, {.send = {2, 4}, .receive = {}});
    const auto make = [&](const std::vector<Sge>& ranges, u32 repeats) {
        const hw::Key key = process.create_indirect_key(2).key();
        const Completion made = qp.run({.opcode = SendOpcode::make_key,
                                        .sges = ranges,
                                        .remote = {0, key},
                                        .pattern = {repeats, full_access},
                                        .skips = {3, 1}});
        if (!made.ok())
            complain("the stage cannot make an indirect key");
        handles.push_back(raw(key));
        return key;
    };
    const hw::Key comb = make({owner.region.sge(0, 1), owner.region.sge(page_size, 2)}, 400);
    owner.woven = {0, make({owner.region.sge(region_size - 16, 16), {0, 1200, raw(comb)}}, 1)};
    handles.push_back(raw(owner.blank_key));
    process.destroy(qp);
}

/// The kernel's QP is the netdev's. A process gets rules of each kind, and spreads by hash.
void Stage::steer(Qp& first, Qp& other) {
    Process& process = first.process();
    if (process.is_kernel()) {
        nohca_port_config port{.enabled = true, .mtu = 9000, .ethernet_qp = raw(other.number())};
        std::ranges::copy(host_.mac(), port.mac);
        check(nohca_core_set_port(host_.core(), &port));
        return;
    }
    process.create_rule(first, {{.ip_version = 6}, {.ip_version = 0xff}});
    process.create_rule(other, {{.tagged = 1}, {.tagged = 1}, 0, 0, 1, true});
    process.create_rule(other, {{.ip_flags = 1}, {.ip_flags = 1}, 0, 0, 1, false, true});
    process.create_rule(other, {.kind = raw(hw::RuleKind::multicast_default)});
    process.create_rule(other, {.kind = raw(hw::RuleKind::all_default)});
    spread(first, {raw(first.number()), raw(other.number())});
    other.strip_vlan();
}

Srq& Stage::add_srq(Owner& owner, const SrqKind& kind) {
    Srq& srq = owner.process.create_srq(8, 2, kind);
    const Ring ring{last_memory_, load_from<hw::CreateSrq>(last_command_.payload.data()).shape,
                    hw::QpNum::none, owner.process.context()};
    for (u64 id = 0; id < 3; ++id)
        srq.post(id, owner.buffer(id));
    srq.arm(2);
    add_receives(ring);
    handles.push_back(srq.number());
    return srq;
}

void Stage::add_receives(const Ring& ring) {
    for (const Bytes slot : {ring.slot(0), ring.slot(1)})
        receives.push_back({ring, {slot.begin(), slot.end()}});
    if (ring.context != NOHCA_KERNEL_CONTEXT)
        user_memory.push_back(ring.memory);
}

Qp& Stage::add_qp(Owner& owner, hw::QpType type, Srq* srq) {
    QpOptions options{type, {32, 4, 16}, {8, 2}, owner.send_cq, owner.receive_cq, srq};
    if (type == hw::QpType::rc && srq && srq->has_tags())
        options.send = {};
    if (type == hw::QpType::xrc_send)
        options.receive = {};
    if (type == hw::QpType::xrc_receive)
        options = {type, {}, {}};
    Process& process = type == hw::QpType::xrc_receive ? *domain_ : owner.process;
    Qp& qp = process.create_qp(options);
    const auto made = load_from<hw::CreateQp>(last_command_.payload.data());
    rings_[&qp] = {Ring{last_memory_.first(made.send.bytes()), made.send, qp.number(),
                        process.context(), type},
                   Ring{last_memory_.subspan(made.send.bytes()), made.receive, qp.number(),
                        process.context(), type}};
    handles.push_back(raw(qp.number()));
    return qp;
}

/// Without a peer the QP is wired, by each kind of address in turn.
void Stage::join(Owner& owner, Qp& qp, const Qp* peer) {
    const Ring send = rings_[&qp][0];
    const Ring receive = rings_[&qp][1];
    const GidIndex gid = peer ? GidIndex::ipv4 : static_cast<GidIndex>(wired.size() % 3);
    const sim::Link link{mtu, first_psn, 14, 2, 2, 1, 2, gid};
    nohca_qp_attr attributes = qp.attributes_towards(peer ? *peer : qp, link);
    if (!peer) {
        attributes.path.destination[15] = absent_mac[5];
        std::ranges::copy(absent_mac, attributes.path.destination_mac);
        wired.push_back({qp.number(),
                         send.type,
                         {.source = std::to_array(attributes.path.destination),
                          .destination = host_.gid(gid),
                          .source_mac = absent_mac,
                          .destination_mac = host_.mac(),
                          .vlan = gid == GidIndex::vlan ? test_vlan : hw::no_vlan,
                          .hop_limit = 64},
                         owner.remote(),
                         owner.revocable(),
                         hw::SrqNum{owner.xrc_srq}});
    }
    qp.bring_up(attributes);
    if (send.type == hw::QpType::ud)
        qp.attach(group);

    if (receive.shape.depth != 0) {
        for (u64 id = 0; id < 3; ++id)
            qp.post_receive(id, owner.buffer(id));
        add_receives(receive);
    }
    if (send.shape.depth == 0)
        return;
    if (send.context != NOHCA_KERNEL_CONTEXT) {
        user_memory.push_back(send.memory.first(hw::record_size));
        user_memory.push_back(send.memory.subspan(hw::record_size, 2 * size_t{send.shape.stride}));
    }
    samplers_.emplace_back([=, this, &owner, &qp] {
        const auto before = std::ssize(sends);
        sample_sends(owner, qp, send);
        if (!peer)
            wired_sends.insert(wired_sends.end(), sends.begin() + before, sends.end());
    });
}

} // namespace nohca::fuzz
