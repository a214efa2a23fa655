// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The threads that read rdma_cm's event channels. rping and its like race with theirs, and win
// under a kernel, whose calls are quicker. So the thread that would lose here gets a moment to go
// first.
#pragma once

namespace nohca::process {

/// Around each call for an event.
void note_reader_back(int channel);
void note_reader_away(int channel);

/// Before the channel is closed: a thread may be on its way back from the last event.
void await_reader(int channel);

/// Whether another thread may have found the channel readable by poll, and be about to read it. If
/// the event went with its id now, that read would block for ever.
bool may_be_read_soon(int channel);

} // namespace nohca::process
