// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the switch joins: ports, of which a station is the kind with an adapter behind it.
#pragma once

#include <utility>

#include "firmware/wire/burst.hpp"

namespace nohca::fabric {

using firmware::Budget;
using firmware::Burst;
using firmware::Gather;
using firmware::Time;

inline constexpr u32 min_frame = 14;
inline constexpr u32 max_frame = 16384;

/// A copy, because the guest can change its own while the receiver parses it. Empty if no Ethernet
/// would carry it.
inline ConstBytes copy_frame(Gather frame, u32 length, std::span<std::byte, max_frame> space) {
    if (length < min_frame || length > max_frame)
        return {};
    firmware::GatherReader(frame).copy_to(space.first(length));
    return space.first(length);
}

class Port : Pinned {
public:
    bool is_staged() const { return staged_; }
    /// The switch gives out the lowest free number.
    u32 number() const { return number_; }

    /// There may be room again where this port's frames found none.
    virtual void resume() = 0;

protected:
    explicit Port(bool staged) : staged_(staged) {}
    ~Port() = default;

private:
    friend class Switch;

    bool staged_;
    u32 number_ = 0;
    Port* ally_ = nullptr; ///< leads to the head of its group: see Switch::group_of
};

/// Gets stations back from the thread that runs them.
class Recall {
public:
    virtual void recall() = 0;

protected:
    ~Recall() = default;
};

/// An adapter in this process. These are the calls of firmware::Device: it never has to wait for
/// room, and it sends nothing meanwhile.
class Station : public Port {
public:
    virtual u32 receive(const Burst& burst, Budget& budget) = 0;
    virtual void receive_frame(ConstBytes frame, Budget& budget) = 0;
    virtual void hear_from_peer(hw::QpNum sender, const hw::Incident& incident) = 0;

    /// Whether, since the last call, a wire has brought a frame from this station's own address.
    bool take_address_conflict() { return std::exchange(address_conflict_, false); }

protected:
    Station() : Port(false) {}
    ~Station() = default;

private:
    friend class Switch;

    hw::Mac mac_{};
    const Port* latest_peer_ = nullptr;
    Recall* recall_ = nullptr; ///< while another thread runs it
    bool address_conflict_ = false;
};

/// Sees each frame once, as it enters the switch.
class Observer {
public:
    virtual void observe(ConstBytes frame) = 0;

protected:
    ~Observer() = default;
};

} // namespace nohca::fabric
