// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The board: all that firmware needs from what it runs on.
#pragma once

#include "burst.hpp"

namespace nohca::firmware {

/// Nanoseconds on a clock that never goes back.
using Time = u64;

inline constexpr Time never = ~Time{0};
inline constexpr Time microsecond = 1000;
inline constexpr Time millisecond = 1000 * microsecond;

enum class DmaDirection : u8 { read, write };

/// Bound at link time: a program has one class that derives from Board, and defines these members
/// by casting `this` to it. The board makes one call at a time into each Device, and into all
/// Devices that it joins by the one-copy path.
class Board {
public:
    /// Zeroed memory, aligned to 8 bytes, or nullptr. Only commands ask for it, and before they
    /// change anything, so the board may run the data path meanwhile (but no other command).
    void* allocate(size_t bytes);
    void release(void* memory, size_t bytes);

    /// The time at which the board last began to run firmware. It has to be cheap.
    Time now() const;
    /// The same clock, read afresh.
    Time precise_now();
    u32 random();

    /// As much of a range of host memory as is contiguous from its start; nothing if the first
    /// byte is out of reach. It keeps the address's alignment within 4 KiB, and never ends inside
    /// such a page. Firmware drops the result before it returns to the board.
    Bytes map(hw::DmaAddress address, size_t length, DmaDirection direction);

    void interrupt(u32 vector);

    /// Continues zlib's CRC-32, which starts from 0.
    static u32 crc32(u32 crc, ConstBytes bytes);

    /// Carries a burst to its destination MAC, which may be this very adapter's: either to
    /// Device::receive, or to a wire through roce::PacketWriter. Multicast goes to all but the
    /// sender. Returns how many packets it took, lost ones included. After 0, the board owes the
    /// device a call to Device::resume.
    u32 transmit(const Burst& burst);

    /// The same for one Ethernet frame of `length` bytes.
    bool transmit_frame(Gather frame, u32 length);

protected:
    Board() = default;
    ~Board() = default;
};

} // namespace nohca::firmware
