// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sending and hearing CNPs.
#include "qp.hpp"

namespace nohca::firmware {

namespace {

constexpr Time cnp_interval = 50 * microsecond;
/// DSCP 48, as cards send them, so that switches can give them a queue of their own.
constexpr u8 cnp_traffic_class = 48 << 2;

} // namespace

void Congestion::see_marks(u32 packets) {
    adapter_.counters.add(Counter::np_ecn_marked_roce_packets, packets);
    const Time now = adapter_.board.now();
    if (hw::is_datagram(qp_.type) || now < next_cnp_)
        return;
    next_cnp_ = now + cnp_interval;
    owes_cnp_ = true;
    qp_.note_chores();
    adapter_.run_list.wake(qp_);
}

/// One that finds no room is left out: if the congestion lasts, there will be another.
void Congestion::send_cnp(Turn turn) {
    if (!std::exchange(owes_cnp_, false) || !qp_.receiving())
        return;
    Burst cnp = qp_.burst(Operation::acknowledge, hw::Psn{});
    Route route = *cnp.route;
    route.traffic_class = cnp_traffic_class;
    cnp.route = &route;
    cnp.service = Service::cnp;
    adapter_.counters.add(Counter::np_cnp_sent, adapter_.egress.transmit(cnp, turn.budget).packets);
}

void Congestion::hear_cnp() {
    adapter_.counters.add(Counter::rp_cnp_handled);
    dcqcn_.hear_cnp(adapter_.port.rate.mbps, adapter_.board.now());
    qp_.requester().note_restraints();
}

u32 Congestion::allowance() {
    const Time now = adapter_.board.now();
    dcqcn_.catch_up(now);
    if (!slows())
        return ~u32{0};
    if (!dcqcn_.pacer.holds_back(now))
        return dcqcn_.pacer.packets(qp_.mtu(), now);
    adapter_.run_list.wake_at(qp_, dcqcn_.pacer.next_turn(), now);
    return 0;
}

} // namespace nohca::firmware
