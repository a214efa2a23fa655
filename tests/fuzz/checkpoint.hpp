// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Takes an adapter back to an earlier moment by copying memory, which is far quicker than a new
// world.
#pragma once

#include <map>

#include "target.hpp"
#include "tests/sim/board/world.hpp"

namespace nohca::fuzz {

/// It covers the firmware, the host's DMA memory, time and chance. The driver is left out, and must
/// not run once `rewind` has been called.
class Checkpoint : Pinned {
public:
    /// For a host that has not started yet.
    explicit Checkpoint(sim::Host& host);

    void save();
    void rewind();

    /// Whether the firmware has given back all of its memory.
    bool heap_is_empty() const { return live_.empty(); }

private:
    struct Copy {
        Bytes place;
        Message contents;
    };

    void* obtain(size_t bytes);
    void give_back(void* memory);

    sim::Host& host_;
    std::map<void*, size_t> live_;
    std::map<void*, size_t> saved_; ///< never freed, only poisoned
    bool heap_changed_ = false;
    std::vector<Copy> copies_;
    sim::Time time_ = 0;
    sim::Random random_{0};
};

} // namespace nohca::fuzz
