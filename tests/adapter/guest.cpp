// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Setting up, posting and polling without a driver.
#include "guest.hpp"

#include <atomic>

namespace nohca::test {
namespace {

constexpr Flags<hw::Access> rights{hw::Access::local_write, hw::Access::remote_write,
                                   hw::Access::remote_read};

hw::Buffer buffer(u32 offset, u64 length) {
    return {hw::DmaAddress{Client::ram_address}, length, offset, hw::max_page_shift};
}

} // namespace

Guest::Guest(const std::string& path, u8 number, u32 qps)
    : Client(path), gid_{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, number} {
    bring_up();
    mac_ = query().mac;
    run(hw::CreateEq{buffer(events_offset, events.bytes()), events});
    run(hw::SetPort{mac_, Flags{hw::PortFlag::enabled}, 9000});
    run(hw::SetGid{gid_, mac_, hw::no_vlan});
    pd_ = run(hw::CreatePd{});
    const hw::CqNum cq = run(hw::CreateCq{buffer(cq_offset, shape.bytes()), shape});
    key_ = run(hw::CreateKey{.memory = buffer(data_offset, data().size()),
                             .iova = data_offset,
                             .pd = pd_,
                             .access = rights});
    for (u32 index = 0; index < qps; ++index) {
        const u32 offset = qp_offset + index * shape.bytes();
        hw::CreateQp command{.memory = buffer(offset, shape.bytes()),
                             .send = shape,
                             .receive = {0, hw::receive_stride(0)},
                             .pd = pd_,
                             .send_cq = cq,
                             .receive_cq = cq,
                             .type = hw::QpType::rc};
        command.send_owner = index;
        qps_.push_back({run(command), offset});
    }
}

void Guest::connect_to(const Guest& peer, const Pairing& pairing) {
    Qp& qp = qps_[pairing.own];
    qp.remote_key = peer.key_;
    hw::QpAttributes attributes{
        .path = {.destination = peer.gid_, .destination_mac = peer.mac_, .hop_limit = 64},
        .remote_qp = peer.qps_[pairing.peers].number,
        .access = rights,
        .path_mtu = pairing.mtu,
        .timeout = 16,
        .retry_count = 7,
        .max_reads_out = 16,
        .max_reads_in = 16};
    for (const hw::QpState next : {hw::QpState::init, hw::QpState::rtr, hw::QpState::rts}) {
        const auto move =
            hw::transition(hw::QpType::rc, std::exchange(attributes.state, next), next);
        run(hw::ModifyQp{qp.number, move->required | hw::QpField::state, attributes});
    }
}

void Guest::post_send(hw::SendOpcode opcode, size_t local, size_t remote, u32 length, u32 qp) {
    Qp& queue = qps_[qp];
    const size_t slot = queue.offset + shape.offset_of(queue.produced);
    at<hw::SendHeader>(slot) = {.opcode = opcode,
                                .flags = hw::SendFlag::signalled,
                                .sge_count = 1,
                                .key = queue.remote_key,
                                .address = data_offset + remote};
    at<hw::Sge>(slot + sizeof(hw::SendHeader)) = {data_offset + local, length, key_};

    auto& record = at<hw::WorkRecord>(queue.offset);
    record.producer.store(++queue.produced);
    store_load_fence();
    const hw::Attention attention = record.attention.load();
    if (hw::needs_wake(attention, std::exchange(queue.last_woken, attention)))
        write(hw::doorbell_bar, 0, raw(hw::wake_for(queue.number)), vfio::Header::no_reply);
}

std::optional<hw::CompletionStatus> Guest::poll() {
    const std::optional<hw::Completion> entry = next_completion();
    return entry ? std::optional(entry->status) : std::nullopt;
}

std::optional<hw::Completion> Guest::next_completion() {
    auto& entry = at<hw::Completion>(cq_offset + shape.offset_of(consumed_) + shape.stride -
                                     sizeof(hw::Completion));
    if (std::atomic_ref(entry.phase).load() != hw::phase_of(consumed_, shape.depth))
        return std::nullopt;
    const hw::Completion copy = entry;
    at<hw::CompletionRecord>(cq_offset).consumer.store(++consumed_);
    return copy;
}

hw::CompletionStatus Guest::wait() {
    std::optional<hw::CompletionStatus> status;
    if (!eventually([&] { return (status = poll()).has_value(); }))
        throw std::runtime_error("nothing completed");
    return *status;
}

bool Guest::got_event(hw::EventType type) const {
    for (u32 index = 0; index < events.depth; ++index) {
        const auto& event = at<hw::Event>(events_offset + events.offset_of(index));
        if (event.phase != hw::Phase::unwritten && event.type == type)
            return true;
    }
    return false;
}

void Guest::create_large_key() {
    run(hw::CreateKey{.pd = pd_, .max_pages = 512, .kind = hw::KeyKind::fast});
}

u64 Guest::counter(hw::Counter which) {
    return run(hw::QueryCounters{raw(which)}).values[0];
}

} // namespace nohca::test
