// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Fields with a fixed byte order: little-endian towards the adapter, big-endian on the wire.
#pragma once

#include <array>
#include <bit>

#include <nohca/base/types.hpp>

namespace nohca {

template <size_t size>
using UnsignedOfSize =
    std::conditional_t<size == 1, u8,
                       std::conditional_t<size == 2, u16, std::conditional_t<size == 4, u32, u64>>>;

/// Converts between the CPU's byte order and `order`, in either direction.
template <std::endian order, std::unsigned_integral T>
constexpr T reorder(T value) {
    return order == std::endian::native ? value : std::byteswap(value);
}

/// A little-endian T, aligned to its size on every architecture.
template <class T>
class alignas(sizeof(T)) Le {
public:
    using Stored = UnsignedOfSize<sizeof(T)>;

    Le() = default;
    constexpr Le(T value) : stored_(reorder<std::endian::little>(std::bit_cast<Stored>(value))) {}
    constexpr T get() const { return std::bit_cast<T>(reorder<std::endian::little>(stored_)); }
    constexpr operator T() const { return get(); }

private:
    Stored stored_;
};

using le16 = Le<u16>;
using le32 = Le<u32>;
using le64 = Le<u64>;

/// A big-endian T with no alignment, since packet headers have none.
template <std::unsigned_integral T>
class Be {
public:
    Be() = default;
    constexpr Be(T value) : stored_(std::bit_cast<Stored>(reorder<std::endian::big>(value))) {}
    constexpr T get() const { return reorder<std::endian::big>(std::bit_cast<T>(stored_)); }
    constexpr operator T() const { return get(); }

private:
    using Stored = std::array<u8, sizeof(T)>;
    Stored stored_;
};

using be16 = Be<u16>;
using be32 = Be<u32>;
using be64 = Be<u64>;

} // namespace nohca
