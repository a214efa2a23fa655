// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The stretch of wire at the port on which faults strike packets.
#pragma once

#include <nohca/base/list.hpp>

#include "faults.hpp"
#include "roce.hpp"

namespace nohca::firmware {

struct Adapter;

/// A burst that a fault concerns is cut into packets with ICRC, which wait here until they are
/// due, and then go on their way. Other bursts never come here.
class BadWire : Pinned {
public:
    enum class Way : u8 { in, out };

    explicit BadWire(Adapter& adapter) : adapter_(adapter) {}
    ~BadWire();

    /// Obtains the memory, if that has not been done.
    Outcome<> prepare();

    bool concerns(const Burst& burst, Way way) const;
    /// Returns how many packets it took, lost ones included. On the way in, that is all.
    u32 take(const Burst& burst, Way way);

    /// Passes on some of the packets that are due.
    void run();
    Time next_deadline() const { return deadline_; }

private:
    struct Slot : Link<Slot> {
        Time due;
        Way way;
        hw::QpNum sender; ///< on the way out
        u32 size;
        std::array<std::byte, hw::bytes_in(hw::Mtu::bytes_4096) + roce::max_overhead> frame;
    };

    /// Twice what one QP has in flight at the largest MTU.
    using Slots = std::array<Slot, 512>;

    static bool aims_at(const hw::Fault& fault, const Burst& burst, Way way);
    bool must_wait(const Burst& burst);
    void impair(Slot& slot, const Burst& burst);
    void lose(const Burst& burst, Way way, const hw::Finding& finding);
    void queue(Slot& slot);
    bool pass_on(const Slot& slot);

    Adapter& adapter_;
    Slots* slots_ = nullptr;
    List<Slot> free_;
    List<Slot> waiting_; ///< earliest first
    Time resume_at_ = never;
    Time deadline_ = never;
};

} // namespace nohca::firmware
