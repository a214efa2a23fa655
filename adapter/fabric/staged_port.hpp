// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The switch's end of a wire: a staging ring each way, and the senders that wait for room.
#pragma once

#include <memory>
#include <vector>

#include <nohca/base/random.hpp>

#include "firmware/wire/staging_ring.hpp"
#include "port.hpp"

namespace nohca::fabric {

using firmware::StagingRing;

class Switch;

/// Part of its switch for as long as it lives. Its owner moves frames to and from the wire.
class StagedPort final : public Port {
public:
    struct Shape {
        size_t ring = size_t{512} * 1024;   ///< bytes, each way
        size_t reserve = size_t{32} * 1024; ///< of the outgoing ring, for acknowledgements
        /// A wire that takes nothing for this long is stuck: what finds no room is then dropped,
        /// since it would hold up its sender's frames for other ports.
        Time patience = 250 * firmware::millisecond;
    };

    struct Counters {
        u64 frames_in;
        u64 frames_out;
        u64 stalls_full;     ///< a sender found no room
        u64 stalls_reserve;  ///< an acknowledgement found none, even in the reserve
        u64 stalls_turn;     ///< a sender had to queue behind others
        u64 stalls_incoming; ///< the wire had to wait, since the incoming ring was full
        u64 dropped_stuck;
        u64 dropped_flood; ///< flooding waits for no port
        u64 dropped_size;
        u64 ecn_marked;
    };

    StagedPort(Switch& fabric, const Shape& shape);
    ~StagedPort();

    /// A frame from the wire. False if there is no room: offer it again after Switch::run.
    bool receive(ConstBytes frame);

    bool has_outgoing() const { return !outgoing_.empty(); }
    /// Fills `frames` with the next ones for the wire, and returns that part of it.
    std::span<ConstBytes> peek(std::span<ConstBytes> frames) const;
    /// The wire has taken the first `count` of them.
    void sent(size_t count);

    const Counters& counters() const { return counters_; }
    /// A slot's owner is the number of the port that it came from.
    const StagingRing& outgoing() const { return outgoing_; }
    /// Frames for other wires that have no room. A slot's owner is the port that it is bound for.
    const StagingRing& incoming() const { return incoming_; }

private:
    friend class Switch;
    using Kind = StagingRing::Kind;

    /// A sender that found no room. It keeps its place until it has used up a turn.
    struct Turn {
        Port* sender;
        u32 length;  ///< of the frame that it waits with
        size_t left; ///< bytes that it may stage although others wait
        bool waiting;
    };

    void resume() override { resumed_ = true; }

    // The outgoing side. Lost frames count as taken.
    u32 stage(Port& sender, const Burst& burst, Observer* observer);
    bool stage(Port& sender, ConstBytes frame);
    void stage_flooded(const Port& sender, ConstBytes frame);
    std::optional<Bytes> admit(Port& sender, u32 length, Kind kind);
    std::optional<Bytes> claim(const Port& sender, u32 length, Kind kind);
    void mark_if_congested(Bytes frame);
    bool stuck() const;
    bool has_room_to_grant() const;
    void grant_turns();

    // The incoming side.
    bool forward(StagedPort& to, ConstBytes frame);
    void forward_held();

    bool run();
    Time next_deadline() const;
    void forget(const Port& port);

    size_t usable() const { return outgoing_.capacity() - shape_.reserve; }
    size_t share() const { return usable() / 8; }

    Switch& fabric_;
    Shape shape_;
    std::unique_ptr<std::byte[]> memory_; // NOLINT(*-c-arrays): untouched, so it costs nothing yet
    StagingRing outgoing_;
    StagingRing incoming_;
    Time progress_ = 0; ///< since when the wire has had frames, and taken none
    std::vector<Turn> turns_;
    size_t waiting_ = 0;
    Time next_grant_ = 0;
    std::vector<u32> held_;     ///< incoming frames, by the port that they are bound for
    std::vector<bool> blocked_; ///< likewise: the ports that refused one in this pass
    bool resumed_ = false;
    SplitMix marks_{};
    Counters counters_{};
};

} // namespace nohca::fabric
