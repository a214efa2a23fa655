// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The rate limit of a send queue: a token bucket, kept as the time until which it is in debt.
#pragma once

#include "firmware/wire/burst.hpp"

namespace nohca::firmware {

class Pacer {
public:
    /// Ethernet, IPv4, UDP, BTH and ICRC, which count against the rate.
    static constexpr u32 header_bytes = 58;

    /// See hw::QpAttributes. The bucket starts empty.
    void set(u32 kbit_per_second, u32 max_burst, Time now) {
        rate_ = kbit_per_second;
        depth_ = max_burst != 0 && is_on() ? time_for(max_burst) : default_depth;
        paid_until_ = now;
    }

    /// Of one that is on. What it owes stays.
    void change_rate(u32 kbit_per_second) { rate_ = kbit_per_second; }

    bool is_on() const { return rate_ != 0; }
    u32 rate() const { return rate_; }
    bool holds_back(Time now) const { return is_on() && now < paid_until_; }
    /// Somewhat later than it could be, so that each turn has more than one packet to send.
    Time next_turn() const { return paid_until_ + std::min(depth_, default_depth) / 8; }

    /// While it is on, and holds nothing back. The last packet overdraws the bucket.
    u32 packets(u32 mtu, Time now) const {
        const u64 bytes = std::min(now - paid_until_, depth_) * rate_ / byte_time;
        return static_cast<u32>(bytes / (mtu + header_bytes)) + 1;
    }

    void spend(u64 bytes, Time now) {
        paid_until_ = std::max(paid_until_, now - std::min(now, depth_)) + time_for(bytes);
    }
    void spend(const Burst& burst, u32 sent, Time now) {
        spend(burst.bytes_in(sent) + u64{sent} * header_bytes, now);
    }

    Time time_for(u64 bytes) const { return divide_up(bytes * byte_time, u64{rate_}); }

private:
    static constexpr Time byte_time = 8 * millisecond; ///< at 1 kbit/s
    /// A board that gets to its timer later than this falls short of the rate.
    static constexpr Time default_depth = 4 * millisecond;

    Time paid_until_ = 0;
    Time depth_ = 0;
    u32 rate_ = 0;
};

} // namespace nohca::firmware
