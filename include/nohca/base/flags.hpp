// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A set of bits, typed by the enumeration that names them.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca {

/// `Flags<Access>{Access::local_write, Access::remote_read}`. `Flags<Access>{}` is empty.
template <class Enum>
class Flags {
public:
    using Bits = std::underlying_type_t<Enum>;

    Flags() = default;

    template <std::same_as<Enum>... More>
    constexpr Flags(Enum first, More... more)
        : bits_(static_cast<Bits>((raw(first) | ... | raw(more)))) {}

    static constexpr Flags from_bits(Bits bits) { return Flags(static_cast<Enum>(bits)); }
    constexpr Bits bits() const { return bits_; }

    constexpr bool empty() const { return bits_ == 0; }
    constexpr bool has(Flags all) const { return (bits_ & all.bits_) == all.bits_; }
    constexpr bool has_any(Flags some) const { return (bits_ & some.bits_) != 0; }
    constexpr Flags without(Flags other) const { return from_bits(bits_ & ~other.bits_); }

    constexpr Flags& set(Flags which, bool on = true) {
        return *this = on ? *this | which : without(which);
    }

    constexpr Flags operator|(Flags other) const { return from_bits(bits_ | other.bits_); }
    constexpr Flags operator&(Flags other) const { return from_bits(bits_ & other.bits_); }
    constexpr bool operator==(const Flags&) const = default;

private:
    Bits bits_;
};

} // namespace nohca
