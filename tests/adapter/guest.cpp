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

Guest::Guest(const std::string& path, u8 number)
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
    qp_ = run(hw::CreateQp{.memory = buffer(qp_offset, shape.bytes()),
                           .send = shape,
                           .receive = {0, hw::receive_stride(0)},
                           .pd = pd_,
                           .send_cq = cq,
                           .receive_cq = cq,
                           .type = hw::QpType::rc});
}

void Guest::connect_to(const Guest& peer) {
    remote_key_ = peer.key_;
    hw::QpAttributes attributes{
        .path = {.destination = peer.gid_, .destination_mac = peer.mac_, .hop_limit = 64},
        .remote_qp = peer.qp_,
        .access = rights,
        .path_mtu = hw::Mtu::bytes_4096,
        .timeout = 16,
        .retry_count = 7,
        .max_reads_out = 16,
        .max_reads_in = 16};
    for (const hw::QpState next : {hw::QpState::init, hw::QpState::rtr, hw::QpState::rts}) {
        const auto move =
            hw::transition(hw::QpType::rc, std::exchange(attributes.state, next), next);
        run(hw::ModifyQp{qp_, move->required | hw::QpField::state, attributes});
    }
}

void Guest::post_send(hw::SendOpcode opcode, size_t local, size_t remote, u32 length) {
    const size_t slot = qp_offset + shape.offset_of(produced_);
    at<hw::SendHeader>(slot) = {.opcode = opcode,
                                .flags = hw::SendFlag::signalled,
                                .sge_count = 1,
                                .key = remote_key_,
                                .address = data_offset + remote};
    at<hw::Sge>(slot + sizeof(hw::SendHeader)) = {data_offset + local, length, key_};

    auto& record = at<hw::WorkRecord>(qp_offset);
    record.producer.store(++produced_);
    store_load_fence();
    const hw::Attention attention = record.attention.load();
    if (hw::needs_wake(attention, std::exchange(last_woken_, attention)))
        write(hw::doorbell_bar, 0, raw(hw::wake_for(qp_)), vfio::Header::no_reply);
}

std::optional<hw::CompletionStatus> Guest::poll() {
    auto& entry = at<hw::Completion>(cq_offset + shape.offset_of(consumed_) + shape.stride -
                                     sizeof(hw::Completion));
    if (std::atomic_ref(entry.phase).load() != hw::phase_of(consumed_, shape.depth))
        return std::nullopt;
    const hw::CompletionStatus status = entry.status;
    at<hw::CompletionRecord>(cq_offset).consumer.store(++consumed_);
    return status;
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
