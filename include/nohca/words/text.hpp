// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A line of text of bounded length, made with the C library alone.
#pragma once

#include <arpa/inet.h>
#include <cstdarg>
#include <cstdio>

#include "names.hpp"

namespace nohca::words {

/// What does not fit is left out.
class Text {
public:
    const char* c_str() const { return text_.data(); }

    [[gnu::format(printf, 2, 3)]] Text& add(const char* format, ...) {
        va_list values;
        va_start(values, format);
        const int added = std::vsnprintf(&text_[used_], text_.size() - used_, format, values);
        va_end(values);
        used_ = std::min(used_ + static_cast<size_t>(std::max(added, 0)), text_.size() - 1);
        return *this;
    }

    Text& add_gid(const hw::Gid& gid) {
        std::array<char, INET6_ADDRSTRLEN> name{};
        const bool ipv4 = hw::is_ipv4(gid);
        inet_ntop(ipv4 ? AF_INET : AF_INET6, &gid[ipv4 ? 12 : 0], name.data(), name.size());
        return add("%s", name.data());
    }

    Text& add_duration(u64 nanoseconds) {
        constexpr std::array units{"ns", "us", "ms", "s"};
        size_t unit = 0;
        for (; nanoseconds >= 1000 && unit + 1 < units.size(); ++unit)
            nanoseconds /= 1000;
        return add("%llu %s", static_cast<unsigned long long>(nanoseconds), units[unit]);
    }

    /// The names of the bits that are set, with commas between them.
    template <size_t size>
    Text& add_bits(u32 bits, const std::array<const char*, size>& names) {
        for (const char* comma = ""; bits != 0; bits &= bits - 1, comma = ", ")
            add("%s%s", comma, pick(names, std::countr_zero(bits)));
        return *this;
    }

private:
    std::array<char, 512> text_{};
    size_t used_ = 0;
};

} // namespace nohca::words
