// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What this thread can ask of the kernel's scheduler, and learn from it.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca::os {

/// How often the thread has lost its core against its will.
long preemptions();

/// A thread with a shorter slice preempts others when it wakes; 0 is the default slice. This is a
/// hint, which Linux heeds from 6.12. Earlier kernels favour a thread that has slept anyway.
void request_time_slice(u64 nanoseconds);

} // namespace nohca::os
