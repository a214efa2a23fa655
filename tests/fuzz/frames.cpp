// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a wire or a link's ring gives the firmware. The fuzzer is the peer of the stage's QPs.
#include "firmware/wire/roce_wire.hpp"
#include "process/common/link.hpp"
#include "stage.hpp"

namespace nohca::fuzz {
namespace {

using namespace firmware;
using namespace firmware::roce;

/// Edits go to the headers and the start of the payload.
constexpr size_t edited_bytes = 112;

struct Sample {
    const WiredQp* qp;
    Burst burst;
};

/// Each opcode that each QP's service has, with each kind of acknowledgement.
std::vector<Sample> samples_for(const Stage& stage) {
    std::vector<Sample> all;
    for (const WiredQp& qp : stage.wired) {
        const Service service = hw::is_datagram(qp.type)    ? Service::ud
                                : hw::is_xrc(qp.type)       ? Service::xrc
                                : qp.type == hw::QpType::uc ? Service::uc
                                                            : Service::rc;
        for (const auto& opcode : opcodes) {
            if (!opcode || !offers(service, *opcode) || qp.type == hw::QpType::ethernet)
                continue;
            const bool last = opcode->flags.has(BurstFlag::last);
            const bool reads = opcode->operation == Operation::read_request;
            const u32 length = last ? Stage::short_message : hw::bytes_in(Stage::mtu);
            Burst burst{.route = &qp.route,
                        .length = opcode->parts.has(Part::payload) ? length : 0,
                        .packets = 1,
                        .service = service,
                        .operation = opcode->operation,
                        .flags = opcode->flags,
                        .pkey = hw::default_pkey,
                        .destination_qp = qp.number,
                        .key = opcode->parts.has(Part::ieth) ? qp.revocable : qp.memory.key,
                        .address = qp.memory.address,
                        .total_length = last && !reads ? Stage::short_message : Stage::long_message,
                        .placement = hw::FlushSegment::global,
                        .qkey = sim::test_qkey,
                        .source_qp = qp.number,
                        .srq = qp.srq};
            all.push_back({&qp, burst});
            // Receiver not ready, a sequence error and an access error.
            for (const u8 syndrome : {0x21, 0x60, 0x62}) {
                burst.syndrome = syndrome;
                if (opcode->operation == Operation::acknowledge)
                    all.push_back({&qp, burst});
            }
        }
    }
    return all;
}

/// Makes the lengths and checksums agree with the bytes, so that an edit gets past them.
template <class IpHeader>
void seal(Bytes packet) {
    if (packet.size() < sizeof(Headers<IpHeader>) + sizeof(Icrc))
        return;
    auto headers = load_from<Headers<IpHeader>>(packet.data());
    headers.udp.length = packet.size() - sizeof(IpHeader);
    if constexpr (std::is_same_v<IpHeader, Ipv4Header>) {
        headers.ip.total_length = packet.size();
        headers.ip.checksum = 0;
        headers.ip.checksum = headers.ip.residue();
    } else {
        headers.ip.payload_length = headers.udp.length;
    }
    const Bytes covered = packet.first(packet.size() - sizeof(Icrc));
    store_to(packet.data(), headers.invariant());
    store_to(&packet[covered.size()], Icrc{Board::crc32(icrc_seed, covered)});
    store_to(packet.data(), headers);
}

/// Each of the stage's TCP and UDP frames whole, and cut short at each byte of its headers.
Move plain_frames(Stage& stage) {
    const size_t forms = stage.plain_frames.size();
    return {forms * edited_bytes, [&stage, forms](size_t sample, const Edits& edits) {
                const Message& whole = stage.plain_frames[sample % forms];
                const size_t length = sample < forms ? whole.size() : sample / forms;
                Message frame(whole.data(), whole.data() + length);
                edits.apply(Bytes(frame).first(std::min(length, edited_bytes)), stage.handles);
                stage.receive_frame(frame);
            }};
}

class Peer {
public:
    enum class Damage : u8 { sealed, resized, raw };

    explicit Peer(Stage& stage) : stage_(stage), samples_(samples_for(stage)) {}

    size_t samples() const { return samples_.size(); }
    void restart() { sent_.clear(); }

    void send(size_t sample, const Edits& edits, Damage damage) {
        const Route& route = samples_[sample].qp->route;
        Message frame = next_frame(sample);
        if (damage == Damage::resized) {
            u16 size = frame.size();
            edits.apply(bytes_of(size), {});
            frame.resize(size % (2 * max_payload));
        } else {
            edits.apply(Bytes(frame).first(std::min(frame.size(), edited_bytes)), stage_.handles);
        }
        if (damage != Damage::raw && frame.size() > link_header_size(route)) {
            const Bytes packet = Bytes(frame).subspan(link_header_size(route));
            hw::is_ipv4(route.destination) ? seal<Ipv4Header>(packet) : seal<Ipv6Header>(packet);
        }
        // A copy has no spare capacity, so ASan sees a read past its end.
        stage_.receive_frame(Message(frame));
    }

    /// It has the PSN that follows the last one of its direction, and lasts until the next call.
    Burst next_burst(size_t sample) {
        Burst burst = samples_[sample].burst;
        u32& sent = sent_[{burst.destination_qp, is_response(burst.operation)}];
        burst.psn = hw::Psn{Stage::first_psn} + sent;
        if (burst.syndrome == 0)
            sent += burst.operation == Operation::read_request ? 3 : 1;
        burst.payload = {&piece_, 1};
        burst.mtu = hw::bytes_in(Stage::mtu);
        return burst;
    }

private:
    Message next_frame(size_t sample) {
        const Burst burst = next_burst(sample);
        PacketWriter writer(burst);
        Message frame(writer.next_size());
        writer.write(frame);
        return frame;
    }

    Stage& stage_;
    std::vector<Sample> samples_;
    Message payload_{size_t{4} * hw::bytes_in(Stage::mtu), std::byte{0x5a}};
    Bytes piece_{payload_};
    std::map<std::pair<hw::QpNum, bool>, u32> sent_;
};

/// Both ends of a link, and a third view of its memory for the fuzzer.
class OpenLink : Pinned {
public:
    explicit OpenLink(Stage& stage) : stage_(stage) {}

    void restart() {
        std::memset(static_cast<void*>(&*shared_), 0, offsetof(process::SharedRing, bytes));
        auto [one, other] = os::packet_pair();
        outlet_.emplace(file_, std::move(one));
        inlet_.emplace(file_, std::move(other));
    }

    void send(const auto& record, const Edits& edits) {
        const Bytes rest =
            Bytes(shared_->bytes).subspan(shared_->written % process::SharedRing::size);
        outlet_->put(record);
        outlet_->publish();
        edits.apply(rest.first(std::min<size_t>(rest.size(), 4 * cache_line)), stage_.handles);
        read();
    }

    void spoil_index(size_t which, const Edits& edits) {
        edits.apply({reinterpret_cast<std::byte*>(which == 0 ? &shared_->written : &shared_->taken),
                     sizeof(u32)},
                    {});
        read();
    }

private:
    void read() {
        while (const auto record = inlet_->peek()) {
            if (const Burst* burst = inlet_->burst_in(*record)) {
                inlet_->take_packets(stage_.receive(*burst));
                continue;
            }
            if (const auto notice = process::notice_in(*record))
                stage_.hear_from_peer(notice->sender, notice->incident);
            inlet_->take_record();
        }
        inlet_->publish();
    }

    Stage& stage_;
    os::Descriptor file_ = process::Mapping<process::SharedRing>::make_file("fuzzed link");
    process::Mapping<process::SharedRing> shared_{file_};
    std::optional<process::Outlet> outlet_;
    std::optional<process::Inlet> inlet_;
};

} // namespace

Target rings() {
    Stage& stage = Stage::instance();
    static Peer peer(stage);
    static OpenLink ring(stage);
    const auto bursts = [](u32 packets) {
        return Move{peer.samples(), [packets](size_t sample, const Edits& edits) {
                        Burst burst = peer.next_burst(sample);
                        burst.length += (packets - 1) * burst.mtu;
                        burst.packets = packets;
                        ring.send(burst, edits);
                    }};
    };
    const Move batches{peer.samples(), [](size_t sample, const Edits& edits) {
                           Burst burst = peer.next_burst(sample);
                           const Bytes write = burst.payload[0].first(std::max(burst.length, 1U));
                           const std::array writes{write, write};
                           const std::array addresses{burst.address, burst.address};
                           burst.payload = writes;
                           burst.batch = addresses.data();
                           burst.packets = writes.size();
                           ring.send(burst, edits);
                       }};
    const Move notices{peer.samples(), [](size_t sample, const Edits& edits) {
                           const Burst burst = peer.next_burst(sample);
                           ring.send(
                               process::Notice{burst.destination_qp,
                                               incident_about(burst, hw::IncidentKind::dropped,
                                                              {hw::Cause::no_receive})},
                               edits);
                       }};
    const Move indexes{2,
                       [](size_t sample, const Edits& edits) { ring.spoil_index(sample, edits); }};
    return {[&] {
                stage.begin();
                peer.restart();
                ring.restart();
            },
            {bursts(1), bursts(3), batches, notices, indexes,
             posts(stage, stage.wired_sends, false), posts(stage, stage.receives, false),
             waits(stage)},
            [&] { stage.end(); }};
}

Target frames() {
    Stage& stage = Stage::instance();
    static Peer peer(stage);
    const auto sends = [](Peer::Damage damage) {
        return Move{peer.samples(), [damage](size_t sample, const Edits& edits) {
                        peer.send(sample, edits, damage);
                    }};
    };
    return {[&] {
                stage.begin();
                peer.restart();
            },
            {sends(Peer::Damage::sealed), sends(Peer::Damage::resized), sends(Peer::Damage::raw),
             plain_frames(stage), posts(stage, stage.wired_sends, false),
             posts(stage, stage.receives, false), waits(stage)},
            [&] { stage.end(); }};
}

} // namespace nohca::fuzz
