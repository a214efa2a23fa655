// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The stage's good frames and send WQEs, and blanks for the commands that nothing has used.
#include "firmware/ethernet/frame.hpp"
#include "stage.hpp"

namespace nohca::fuzz {
namespace {

using namespace sim;
using namespace firmware::inet;
using hw::SendOpcode;

// Every number below these is tried.
constexpr u8 send_opcodes = 32;
constexpr u16 command_opcodes = 0x200;

constexpr u32 frame_payload = 200;

template <class Header>
void prepend(Message& frame, const Header& header) {
    const ConstBytes bytes = bytes_of(header);
    frame.insert(frame.begin(), bytes.begin(), bytes.end());
}

Message plain_frame(const hw::Mac& to, bool tcp, bool ipv6, bool tagged) {
    Message frame(frame_payload, std::byte{0x5a});
    if (tcp)
        prepend(frame, TcpHeader{.source_port = 1, .destination_port = 2, .data_offset = 0x50});
    else
        prepend(frame, UdpHeader{1, 2, u16{sizeof(UdpHeader) + frame_payload}});

    const u8 protocol = tcp ? protocol_tcp : protocol_udp;
    const auto length = static_cast<u16>(frame.size());
    if (ipv6)
        prepend(frame, Ipv6Header{6U << Ipv6Header::version_shift, length, protocol, 64});
    else
        prepend(frame, Ipv4Header{.version_and_length = Ipv4Header::without_options,
                                  .total_length = static_cast<u16>(sizeof(Ipv4Header) + length),
                                  .protocol = protocol});

    const u16 type = ipv6 ? ethertype_ipv6 : ethertype_ipv4;
    if (tagged)
        prepend(frame, VlanTag{test_vlan, type});
    prepend(frame, EthernetHeader{to, to, tagged ? ethertype_vlan : type});
    firmware::FrameLayout(frame).fill_checksums(frame);
    return frame;
}

} // namespace

std::vector<Message> Stage::frames_to(const hw::Mac& mac) {
    std::vector<Message> all(8);
    for (size_t form = 0; form < all.size(); ++form)
        all[form] = plain_frame(mac, (form & 1) != 0, (form & 2) != 0, (form & 4) != 0);
    all.push_back(plain_frame({1, 0, 0x5e, 0, 0, 9}, false, false, false));
    return all;
}

/// The variants of one opcode. The QP need not admit them.
std::vector<Send> Stage::requests_for(const Owner& owner, SendOpcode opcode,
                                      const std::optional<Destination>& to) {
    Send request{.opcode = opcode,
                 .remote = owner.remote(),
                 .flags = {hw::SendFlag::signalled, hw::SendFlag::solicited},
                 .to = to,
                 .bind = {long_message, owner.region.key(), hw::remote_access, 2},
                 .flush = {short_message, hw::FlushSegment::global},
                 .srq = owner.xrc_srq};
    if (hw::is_local(opcode) || opcode == SendOpcode::send_invalidate)
        request.remote.key =
            opcode == SendOpcode::bind_window ? next_key(owner.window) : owner.revocable();
    if (opcode == SendOpcode::fast_register)
        request.registration = {owner.fast, 2 * page_size};
    if (opcode == SendOpcode::make_key) {
        request.remote.key = owner.blank_key;
        request.sges = owner.buffer(1);
        request.pattern.repeats = 2;
        request.skips = {1, 1};
    }
    if (hw::changes_tags(opcode))
        request.tag = {.handle = 3, .syncs = 1};
    if (opcode == SendOpcode::tag_add)
        request.sges = {owner.region.sge(page_size, long_message)};
    if (hw::is_local(opcode) || hw::is_placement(opcode))
        return {request};

    request.sges = {owner.region.sge(0, short_message)};
    std::vector all{request};
    if (hw::is_atomic(opcode))
        return all;
    request.sges.push_back(
        owner.region.sge(page_size - 200, to ? 100 : long_message - short_message));
    all.push_back(request);

    if (owner.paged && opcode <= SendOpcode::read) {
        Send paged = request;
        paged.sges = {owner.paged->sge(page_size - 100, opcode == SendOpcode::send ? 200 : 100)};
        paged.remote = owner.paged->at(page_size - 50);
        all.push_back(paged);
    }

    if (opcode == SendOpcode::write || opcode == SendOpcode::read) {
        request.sges = {{owner.woven.address, long_message, raw(owner.woven.key)}};
        request.remote = owner.woven;
        all.push_back(request);
    } else if (opcode == SendOpcode::send) {
        request.sges = {owner.region.sge(rendezvous_at, sizeof(hw::RendezvousRequest))};
        all.push_back(request);
        request.sges = {{reinterpret_cast<uintptr_t>(group.data()), sizeof(group), 0}};
        request.flags = hw::SendFlag::inline_data;
        if (to) {
            request.to->qp = hw::QpNum::multicast;
            std::ranges::copy(group, request.to->path.destination);
        }
        all.push_back(request);
    }
    return all;
}

void Stage::sample_sends(const Owner& owner, Qp& qp, const Ring& ring) {
    const auto sample = [&](const Send& request) {
        const int error = error_of([&] { qp.post(request); });
        if (error == ENOMEM)
            complain("the stage's send queues are too short for their samples");
        const Bytes slot = ring.slot(ring.producer() - 1);
        if (error == 0)
            sends.push_back({ring, {slot.begin(), slot.end()}});
    };
    const auto to = hw::is_datagram(ring.type) ? std::optional(qp.address()) : std::nullopt;
    for (u8 code = 0; code < send_opcodes; ++code)
        std::ranges::for_each(requests_for(owner, SendOpcode{code}, to), sample);

    for (size_t i = 0; ring.type == hw::QpType::ethernet && i < plain_frames.size(); ++i) {
        const Message& frame = plain_frames[i];
        Send request{.sges = {owner.outbox->sge(i * frame_room, frame.size())},
                     .flags = {hw::SendFlag::signalled, hw::SendFlag::checksum},
                     .mss = frame_payload / 3};
        sample(request);
        request.opcode = SendOpcode::segment;
        // A process puts the first part of the headers in the WQE.
        request.headers.assign(frame.begin(), frame.begin() + 4 * static_cast<int>(i));
        if (!qp.process().is_kernel())
            request.sges = {owner.outbox->sge(i * frame_room + 4 * i, frame.size() - 4 * i)};
        sample(request);
    }
}

void Stage::sample_unknown_commands() {
    for (u16 code = 0; code < command_opcodes; ++code) {
        const hw::Request blank{.tag = code + 1U, .opcode = hw::Opcode{code}};
        const auto same = [&](const hw::Request& known) {
            return known.opcode == blank.opcode.get();
        };
        if (std::ranges::any_of(commands, same))
            continue;
        begin();
        const hw::Answer answer = command(blank);
        if (answer.tag != blank.tag)
            complain("the firmware does not run after a rewind, so no input would reach it");
        if (answer.detail != hw::Detail::opcode)
            commands.push_back(blank);
    }
}

} // namespace nohca::fuzz
