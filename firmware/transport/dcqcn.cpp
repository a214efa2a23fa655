// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Cutting a QP's rate, and raising it again.
#include "dcqcn.hpp"

#include "firmware/base/limits.hpp"

namespace nohca::firmware {

namespace {

// These suit from 1 to 16 senders, and bottlenecks from 50 Mbit/s to 10 Gbit/s.
constexpr u32 alpha_one = 1 << 16;
constexpr u32 alpha_gain_shift = 6;
constexpr u32 lowest_rate = 1000;
constexpr Time cut_interval = 500 * microsecond;
constexpr Time shortest_period = 4 * millisecond;
/// After that many quiet periods, the target grows by a part of itself too.
constexpr u32 additive_periods = 80;

/// About the root of the rate times 400 kbit/s. It has to grow less than the rate does: that makes
/// the rates of several senders come together.
u32 additive_step(u32 rate) {
    const u32 guess = 1U << std::bit_width(rate) / 2;
    return 10 * (guess + rate / guess);
}

} // namespace

/// A sender cannot hear of congestion more often than it sends a packet.
Time Dcqcn::period() const {
    return std::max(pacer.time_for(limits::packet_bytes), shortest_period);
}

void Dcqcn::hear_cnp(u32 link_mbps, Time now) {
    catch_up(now);
    link_rate_ = link_mbps * 1000;
    if (!is_on()) {
        pacer.set(link_rate_, 0, now);
        alpha_ = alpha_one;
    } else if (now - cut_at_ < cut_interval) {
        return;
    }
    target_ = pacer.rate();
    const auto cut = static_cast<u32>(u64{target_} * alpha_ / (2 * alpha_one));
    pacer.change_rate(std::max(target_ - cut, lowest_rate));
    alpha_ += (alpha_one - alpha_) >> alpha_gain_shift;
    quiet_periods_ = 0;
    cut_at_ = now;
    period_end_ = now + period();
}

/// However long the pause was, the rate is back after some hundred periods.
void Dcqcn::catch_up(Time now) {
    while (is_on() && now >= period_end_) {
        increase();
        if (is_on())
            period_end_ += period();
    }
}

void Dcqcn::increase() {
    alpha_ -= alpha_ >> alpha_gain_shift;
    if (++quiet_periods_ > 1)
        target_ += additive_step(target_) + (quiet_periods_ > additive_periods ? target_ / 32 : 0);
    const u32 rate = pacer.rate() + (target_ - pacer.rate()) / 2;
    pacer.change_rate(rate < link_rate_ ? rate : 0);
}

} // namespace nohca::firmware
