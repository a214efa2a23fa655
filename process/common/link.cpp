// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Writing records into a link's ring, and checking those that are read from it.
#include "link.hpp"

#include "firmware/wire/roce.hpp"

namespace nohca::process {
namespace {

using firmware::BurstFlag;
using firmware::Route;

constexpr u32 footprint(u32 length) {
    return align_up(u32{sizeof(RecordHead)} + length, u32{cache_line});
}

constexpr u32 payload_offset = footprint(sizeof(Route) + sizeof(Burst)) - sizeof(RecordHead);

/// Any byte may stand where T has a bool.
template <class T>
T load_with_flag(const std::byte* from, size_t flag_offset) {
    auto bytes = load_from<std::array<std::byte, sizeof(T)>>(from);
    // Keeps the compiler from reading the shared bytes a second time.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    bytes[flag_offset] &= std::byte{1};
    return std::bit_cast<T>(bytes);
}

} // namespace

bool LinkEnd::hear() const {
    std::array<std::byte, 256> bytes;
    const ssize_t count = recv(socket(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    return count > 0 || (count < 0 && os::try_later());
}

void LinkEnd::wake_other() const {
    send(socket(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void LinkEnd::wake_other_if(std::atomic<u32>& sleeps) const {
    if (sleeps.load() != 0 && sleeps.exchange(0) != 0)
        wake_other();
}

u32 Outlet::look_at_reader() {
    const u32 taken = ring_->taken.load(std::memory_order_acquire);
    if (taken - taken_ <= published_ - taken_)
        taken_ = taken;
    return taken_;
}

std::byte* Outlet::claim(RecordKind kind, u32 length) {
    const u32 to_end = SharedRing::size - written_ % SharedRing::size;
    const u32 gap = footprint(length) > to_end ? to_end : 0;
    if (room() < gap + footprint(length)) {
        look_at_reader();
        if (room() < gap + footprint(length))
            return nullptr;
    }
    const auto add = [this](RecordHead head) {
        std::byte* start = &ring_->bytes[written_ % SharedRing::size];
        store_to(start, head);
        written_ += footprint(head.length);
        return start + sizeof(head);
    };
    if (gap != 0)
        add({RecordKind::gap, gap - u32{sizeof(RecordHead)}});
    return add({kind, length});
}

bool Outlet::put(const Notice& notice) {
    std::byte* place = claim(RecordKind::incident, sizeof(notice));
    if (place)
        store_to(place, notice);
    return place != nullptr;
}

u32 Outlet::put(const Burst& burst) {
    if (!burst.batch)
        return put_message(burst);
    u32 count = 0;
    while (count < burst.packets) {
        const u32 taken = put_batch(burst, count);
        if (taken == 0)
            break;
        count += taken;
        // The reader is to work on these while the next are written.
        if (count < burst.packets)
            publish();
    }
    return count;
}

std::byte* Outlet::put_head(RecordKind kind, const Burst& burst, u32 payload_size) {
    std::byte* place = claim(kind, payload_offset + payload_size);
    if (!place)
        return nullptr;
    // Addresses in this process are none of the reader's business.
    Burst bare = burst;
    bare.route = nullptr;
    bare.payload = {};
    bare.batch = nullptr;
    store_to(place, *burst.route);
    store_to(place + sizeof(Route), bare);
    return place + payload_offset;
}

u32 Outlet::put_message(const Burst& burst) {
    Burst part = burst;
    if (burst.length > SharedRing::max_payload) {
        part.packets = SharedRing::max_payload / burst.mtu;
        part.length = SharedRing::max_payload;
        part.flags = burst.flags & Flags<BurstFlag>{BurstFlag::first};
    }
    std::byte* place = put_head(RecordKind::burst, part, part.length);
    if (!place)
        return 0;
    firmware::GatherReader(burst.payload).copy_to({place, part.length});
    return part.packets;
}

u32 Outlet::put_batch(const Burst& batch, u32 first) {
    Burst part = batch;
    part.psn = batch.psn + first;
    part.packets = part.length = 0;
    for (const Bytes write : batch.payload.subspan(first)) {
        if (part.packets == SharedRing::max_batch ||
            part.length + write.size() > SharedRing::max_payload)
            break;
        ++part.packets;
        part.length += write.size();
    }
    const u32 entries = part.packets * sizeof(BatchEntry);
    std::byte* entry = put_head(RecordKind::batch, part, entries + part.length);
    if (!entry)
        return 0;
    std::byte* data = entry + entries;
    for (u32 index = first; index < first + part.packets; ++index, entry += sizeof(BatchEntry)) {
        store_to(entry, BatchEntry{batch.batch[index], batch.payload[index].size()});
        data = std::ranges::copy(batch.payload[index], data).out;
    }
    return part.packets;
}

void Outlet::publish() {
    ring_->written.store(published_ = written_);
    wake_other_if(ring_->reader_sleeps);
}

std::optional<Inlet::Record> Inlet::peek() {
    while (has_records()) {
        const u32 waiting = ring_->written.load(std::memory_order_acquire) - taken_;
        const u32 start = taken_ % SharedRing::size;
        const auto head = load_from<RecordHead>(&ring_->bytes[start]);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        // Only the last record of the ring may be a gap, so this loop turns at most twice.
        const u32 to_end = SharedRing::size - start;
        broken_ =
            waiting > SharedRing::size || head.length > SharedRing::size ||
            footprint(head.length) > std::min(waiting, to_end) ||
            (head.kind == RecordKind::gap && (footprint(head.length) != to_end || start == 0));
        if (broken_)
            break;
        next_ = taken_ + footprint(head.length);
        if (head.kind != RecordKind::gap)
            return Record{head.kind,
                          Bytes(ring_->bytes).subspan(start + sizeof(head), head.length)};
        take_record();
    }
    return std::nullopt;
}

const Burst* Inlet::burst_in(const Record& record) {
    if (record.contents.size() < payload_offset)
        return nullptr;
    route_ = load_with_flag<Route>(record.contents.data(), offsetof(Route, loopback));
    burst_ = load_with_flag<Burst>(&record.contents[sizeof(Route)], offsetof(Burst, defers_ack));
    burst_.route = &route_;
    if (burst_.length > SharedRing::max_payload || packets_taken_ >= burst_.packets)
        return nullptr;
    const Bytes payload = record.contents.subspan(payload_offset);
    const bool is_sound = record.kind == RecordKind::burst
                              ? open_message(payload)
                              : record.kind == RecordKind::batch && open_batch(payload);
    if (!is_sound)
        return nullptr;
    burst_.packets -= packets_taken_;
    burst_.psn = burst_.psn + packets_taken_;
    return &burst_;
}

bool Inlet::open_message(Bytes payload) {
    if (burst_.length != payload.size() || !firmware::roce::is_well_formed(burst_))
        return false;
    payloads_[0] = payload.subspan(size_t{packets_taken_} * burst_.mtu);
    burst_.payload = std::span(payloads_).first(1);
    burst_.length = payloads_[0].size();
    burst_.flags.set(BurstFlag::first, burst_.first() && packets_taken_ == 0);
    return true;
}

bool Inlet::open_batch(Bytes payload) {
    const u32 count = burst_.packets;
    if (count > SharedRing::max_batch || payload.size() < count * sizeof(BatchEntry) ||
        burst_.service != firmware::Service::rc || burst_.operation != firmware::Operation::write ||
        burst_.flags.bits() != Flags<BurstFlag>{BurstFlag::first, BurstFlag::last}.bits())
        return false;
    Bytes data = payload.subspan(count * sizeof(BatchEntry));
    burst_.length = 0;
    for (u32 index = 0; index < count; ++index) {
        const auto entry = load_from<BatchEntry>(&payload[index * sizeof(BatchEntry)]);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (entry.length - 1 >= std::min<u64>(burst_.mtu, data.size()))
            return false;
        addresses_[index] = entry.address;
        payloads_[index] = data.first(entry.length);
        data = data.subspan(entry.length);
        burst_.length += index >= packets_taken_ ? entry.length : 0;
    }
    burst_.payload = std::span(payloads_).first(count).subspan(packets_taken_);
    burst_.batch = &addresses_[packets_taken_];
    burst_.address = burst_.batch[0];
    burst_.total_length = burst_.payload[0].size();
    return firmware::roce::is_well_formed(burst_.write_at(0));
}

std::optional<Notice> notice_in(const Inlet::Record& record) {
    if (record.kind != RecordKind::incident || record.contents.size() != sizeof(Notice))
        return std::nullopt;
    return load_from<Notice>(record.contents.data());
}

void Inlet::take_packets(u32 count) {
    if (count < burst_.packets)
        packets_taken_ += count;
    else
        take_record();
}

void Inlet::take_record() {
    taken_ = next_;
    packets_taken_ = 0;
}

void Inlet::publish() {
    if (std::exchange(published_, taken_) == taken_)
        return;
    ring_->taken.store(taken_);
    wake_other_if(ring_->writer_sleeps);
}

} // namespace nohca::process
