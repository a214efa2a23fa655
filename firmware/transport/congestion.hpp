// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A connected QP's part in congestion control: it answers marked packets with CNPs, and slows down
// for those of its peer.
#pragma once

#include "dcqcn.hpp"
#include "resources.hpp"
#include "turn.hpp"

namespace nohca::firmware {

class Qp;

class Congestion {
public:
    Congestion(Resources& adapter, Qp& qp) : adapter_(adapter), qp_(qp) {}

    void reset() {
        dcqcn_ = {};
        owes_cnp_ = false;
    }

    // The notification point. A CNP waits for the QP's turn, as all replies do.
    [[gnu::cold, gnu::noinline]] void see_marks(u32 packets);
    void send_cnp(Turn turn);

    // The reaction point. Requests and read data share its rate.
    void hear_cnp();
    bool slows() const { return dcqcn_.is_on(); }
    bool is_in_debt() const { return dcqcn_.pacer.holds_back(adapter_.board.now()); }
    /// How many packets the QP may send now. With none, it will be woken.
    [[gnu::noinline]] u32 allowance();
    void spend(const Burst& burst, u32 packets) {
        if (slows())
            dcqcn_.pacer.spend(burst, packets, adapter_.board.now());
    }

    /// Whether its packets, or its peer's, have lately been in a long queue.
    bool is_near(Time now) const { return slows() || (next_cnp_ != 0 && now < next_cnp_ + memory); }

private:
    static constexpr Time memory = 1000 * millisecond;

    Resources& adapter_;
    Qp& qp_;
    Dcqcn dcqcn_;
    Time next_cnp_ = 0;
    bool owes_cnp_ = false;
};

} // namespace nohca::firmware
