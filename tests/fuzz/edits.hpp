// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A fuzzer's input, and the changes that it makes to a good message.
#pragma once

#include <vector>

#include <nohca/base/types.hpp>

namespace nohca::fuzz {

/// Past its end it reads as zeroes, so every string of bytes is an input.
class Input {
public:
    explicit Input(ConstBytes bytes) : rest_(bytes) {}

    bool done() const { return rest_.empty(); }

    /// A little-endian number of `width` bytes.
    u64 take(size_t width) {
        u64 value = 0;
        for (size_t i = 0; i < width && !done(); ++i, rest_ = rest_.subspan(1))
            value |= u64{raw(rest_[0])} << 8 * i;
        return value;
    }

private:
    ConstBytes rest_;
};

/// Values that name something, and that chance would not find: keys, numbers and addresses.
using Handles = std::vector<u64>;

/// Up to seven changes. Each sets, flips or adds to a number of some width, or puts in a handle.
class Edits {
public:
    Edits() = default;
    explicit Edits(Input& input);

    bool empty() const { return edits_.empty(); }
    void apply(Bytes message, const Handles& handles) const;

private:
    enum class Way : u8 { set, flip, add, handle };

    struct Edit {
        Way way;
        u8 width;
        bool big_endian;
        u16 offset;
        u64 value;
    };

    std::vector<Edit> edits_;
};

} // namespace nohca::fuzz
