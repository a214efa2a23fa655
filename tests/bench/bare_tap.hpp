// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two bridged tap devices, and what they carry when nothing is done with the frames.
#pragma once

#include "samples.hpp"

namespace nohca::bench {

/// Moves this process into a new network namespace, with `tap0` and `tap1` on one bridge.
void make_taps();

/// One thread writes frames to `tap0` as fast as it can. Returns how many another reads a second.
Samples bare_frames_per_second(size_t frame_size);

} // namespace nohca::bench
