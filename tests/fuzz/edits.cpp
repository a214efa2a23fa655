// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reads edits from an input, and makes them.
#include "edits.hpp"

#include <algorithm>

namespace nohca::fuzz {

Edits::Edits(Input& input) {
    for (u64 count = input.take(1) % 8; count != 0 && !input.done(); --count) {
        const u64 form = input.take(1);
        Edit edit{.way = static_cast<Way>(form % 4),
                  .width = static_cast<u8>(1 << form / 4 % 4),
                  .big_endian = form / 16 % 4 == 3,
                  .offset = static_cast<u16>(input.take(2))};
        // A number that is set stands in the input as it is, where libFuzzer looks for operands.
        edit.value = input.take(edit.way == Way::set ? edit.width : 1);
        edits_.push_back(edit);
    }
}

void Edits::apply(Bytes message, const Handles& handles) const {
    for (const Edit& edit : edits_) {
        if (message.size() < edit.width)
            continue;
        // Fields in frames are aligned to two bytes at most, and all others to their size.
        const size_t unit = edit.big_endian ? std::min<size_t>(edit.width, 2) : edit.width;
        const size_t offset = edit.offset % (message.size() - edit.width + 1) / unit * unit;
        const Bytes field = message.subspan(offset, edit.width);
        if (edit.big_endian)
            std::ranges::reverse(field);

        u64 value = Input(field).take(edit.width);
        if (edit.way == Way::flip)
            value ^= u64{1} << edit.value % (8 * field.size());
        else if (edit.way == Way::add)
            value += edit.value - 128;
        else if (edit.way == Way::handle && !handles.empty())
            value = handles[edit.value % handles.size()];
        else
            value = edit.value;

        for (size_t i = 0; i < field.size(); ++i)
            field[i] = static_cast<std::byte>(value >> 8 * i);
        if (edit.big_endian)
            std::ranges::reverse(field);
    }
}

} // namespace nohca::fuzz
