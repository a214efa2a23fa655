// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The queue at the port in which injected faults strike packets.
#pragma once

#include <nohca/base/list.hpp>

#include "base/heap.hpp"
#include "diagnostics/faults.hpp"
#include "wire/roce.hpp"

namespace nohca::firmware {

struct Adapter;

enum class Direction : u8 { in, out };

/// A burst that a fault concerns is cut into packets with ICRC, which wait here until they are
/// due, and then go on their way. Other bursts never come here.
class PacketFaults : Pinned {
public:
    explicit PacketFaults(Adapter& adapter) : adapter_(adapter) {}
    ~PacketFaults();

    /// Obtains the memory, if that has not been done.
    CommandResult<> prepare(Heap heap);

    bool concerns(const Burst& burst, Direction direction) const;
    /// Returns how many packets it took, lost ones included. On the way in, that is all.
    u32 take(const Burst& burst, Direction direction);

    /// Passes on some of the packets that are due.
    void run(Budget& budget);
    Time next_deadline() const { return deadline_; }

private:
    struct Slot : Link<Slot> {
        Time due;
        Direction direction;
        bool is_behind_limit; ///< it is an arrival that waits for a rate limit
        hw::QpNum sender;     ///< on the way out
        hw::QpNum receiver;
        u32 size;
        std::array<std::byte, hw::bytes_in(hw::Mtu::bytes_4096) + roce::max_overhead> frame;
    };

    /// Twice what one QP has in flight at the largest MTU.
    static constexpr u32 slot_count = 512;
    using Slots = std::array<Slot, slot_count>;

    static bool aims_at(const hw::Fault& fault, const Burst& burst, Direction direction);
    bool must_wait(const Burst& burst);
    void impair(Slot& slot, const Burst& burst);
    void lose(const Burst& burst, Direction direction, const hw::Finding& finding);
    bool waits_for(hw::QpNum receiver);
    void queue(Slot& slot);
    void leave_limit(Slot& slot, Time now);
    bool pass_on(const Slot& slot, Budget& budget);

    Adapter& adapter_;
    Slots* slots_ = nullptr;
    List<Slot> free_;
    List<Slot> waiting_; ///< earliest first
    u32 behind_limit_ = 0;
    SplitMix marks_{};
    Time resume_at_ = never;
    Time deadline_ = never;
};

} // namespace nohca::firmware
