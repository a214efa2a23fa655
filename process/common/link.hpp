// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A link: a ring in shared memory that carries bursts one way, from one process to another.
//
// The writer copies a burst's payload in, and the reader's firmware copies it out. Each keeps its
// own index, and checks the other's. The reader trusts a record no more than a packet from a wire.
//
// An end that stops looking at the ring says so, and looks once more. The other end checks for that
// after it has moved its index, and then sends a byte through the link's socket.
#pragma once

#include <atomic>

#include "adapter/os/socket.hpp"
#include "firmware/wire/burst.hpp"
#include "mapping.hpp"

namespace nohca::process {

using firmware::Burst;

struct SharedRing {
    static constexpr u32 size = 512 * 1024;
    /// Small, so that the reader copies one while the writer copies the next.
    static constexpr u32 max_payload = 64 * 1024;
    static constexpr u32 max_batch = 32;

    alignas(cache_line) std::atomic<u32> written; ///< bytes, since the start
    alignas(cache_line) std::atomic<u32> taken;
    alignas(cache_line) std::atomic<u32> reader_sleeps;
    alignas(cache_line) std::atomic<u32> writer_sleeps;
    alignas(4096) std::array<std::byte, size> bytes;
};

enum class RecordKind : u32 {
    gap,      ///< up to the end of the ring
    burst,    ///< a Route, a Burst without its pointers, and at the next cache line the payload
    batch,    ///< like a burst, but the payload starts with a BatchEntry for each write
    incident, ///< about a burst that went the other way
};

struct RecordHead {
    RecordKind kind;
    u32 length; ///< of what follows. The next record starts at a cache line
};

struct BatchEntry {
    u64 address;
    u64 length;
};

struct Notice {
    hw::QpNum sender;
    hw::Incident incident;
};

/// What both ends have.
class LinkEnd : Pinned {
public:
    int socket() const { return socket_.get(); }
    /// Takes the bytes that have woken this end. False once the other has gone.
    bool hear() const;

protected:
    LinkEnd(const os::Descriptor& file, os::Descriptor socket)
        : ring_(file), socket_(std::move(socket)) {
        madvise(&*ring_, sizeof(SharedRing), MADV_DONTFORK);
    }

    void wake_other() const;
    void wake_other_if(std::atomic<u32>& sleeps) const;

    Mapping<SharedRing> ring_;

private:
    os::Descriptor socket_;
};

class Outlet : public LinkEnd {
public:
    Outlet(const os::Descriptor& file, os::Descriptor socket) : LinkEnd(file, std::move(socket)) {}

    /// Returns how many packets there was room for.
    u32 put(const Burst& burst);
    bool put(const Notice& notice);
    /// Shows the reader what has been put.
    void publish();

    bool has_unpublished() const { return written_ != published_; }
    /// How far the reader is.
    u32 look_at_reader();
    bool is_drained() { return look_at_reader() == published_; }
    bool has_room() { return look_at_reader(), room() >= SharedRing::size / 2; }
    /// For a reader that says that it is looking, but is not.
    void nudge() const { wake_other(); }
    void await_room() const { ring_->writer_sleeps.store(1); }

private:
    u32 room() const { return SharedRing::size - (written_ - taken_); }
    /// Where the record's contents go, or null.
    std::byte* claim(RecordKind kind, u32 length);
    /// Returns where the payload goes, or null.
    std::byte* put_head(RecordKind kind, const Burst& burst, u32 payload_size);
    u32 put_message(const Burst& burst);
    u32 put_batch(const Burst& batch, u32 first);

    u32 written_ = 0;
    u32 published_ = 0;
    u32 taken_ = 0; ///< as last seen
};

class Inlet : public LinkEnd {
public:
    Inlet(const os::Descriptor& file, os::Descriptor socket) : LinkEnd(file, std::move(socket)) {}

    struct Record {
        RecordKind kind;
        Bytes contents; ///< the writer can change them at any time
    };

    /// The oldest record. A ring that makes no sense has none from then on, and is broken.
    std::optional<Record> peek();
    /// The rest of the burst in such a record, until the next call; null if it has none that is
    /// well formed.
    const Burst* burst_in(const Record& record);
    /// Of that burst. After its last packet, the record is gone.
    void take_packets(u32 count);
    void take_record();
    /// Shows the writer what has been taken.
    void publish();

    bool has_records() const {
        return !broken_ && ring_->written.load(std::memory_order_acquire) != taken_;
    }
    bool is_broken() const { return broken_; }
    void set_sleeping(bool sleeping) const { ring_->reader_sleeps.store(sleeping ? 1 : 0); }

private:
    bool open_message(Bytes payload);
    bool open_batch(Bytes payload);

    u32 taken_ = 0;
    u32 published_ = 0;
    u32 next_ = 0;          ///< after the record that has been peeked at
    u32 packets_taken_ = 0; ///< of its burst
    bool broken_ = false;
    Burst burst_{};
    firmware::Route route_{};
    std::array<Bytes, SharedRing::max_batch> payloads_;
    std::array<u64, SharedRing::max_batch> addresses_{};
};

/// Nothing if the record is of another kind, or malformed.
std::optional<Notice> notice_in(const Inlet::Record& record);

} // namespace nohca::process
