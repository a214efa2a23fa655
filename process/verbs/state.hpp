// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// All that the library holds in a process. A forked child starts with none of it.
#pragma once

#include "context.hpp"
#include "process/board/inside_library.hpp"

namespace nohca::process {

class State : Pinned {
public:
    /// It is never destroyed: the board's thread runs on during the program's exit.
    static State& get();
    /// Null until `get` has been called.
    static State* find();

    /// These four need `verbs_lock`.
    int open_context(u32 device);
    /// Null if the descriptor is no context's. Throws for a context of another process.
    Context* context_for(int descriptor);
    /// Device memory, and asking about the device, need no other object. So in place of its
    /// parent's context, a forked child gets one of its own for those.
    Context* context_or_stand_in(int descriptor);
    void release_closed_contexts();
    /// Without the lock, for a descriptor that `context_for` has seen.
    Context* known_context(int descriptor) const {
        return static_cast<size_t>(descriptor) < by_descriptor_.size()
                   ? by_descriptor_[descriptor].load(std::memory_order_acquire)
                   : nullptr;
    }
    void report_at_exit();

    /// The answer's body lasts until the thread's next call. Throws std::system_error.
    Message call_hub(Head head, ConstBytes body, std::span<const int> descriptors = {});

    void hold_hub();

    std::mutex verbs_lock;
    std::recursive_mutex hub_lock;   ///< inside `verbs_lock`
    std::set<ChannelId> cm_channels; ///< under `hub_lock`; some may have been closed
    size_t cm_channels_kept = 0;     ///< when those were last dropped

private:
    nohca_host& host(u32 device);

    std::array<std::unique_ptr<nohca_host>, max_devices> hosts_;
    std::map<u64, std::unique_ptr<Context>> contexts_; ///< by their file's identity
    std::array<std::atomic<Context*>, 4096> by_descriptor_{};
    std::optional<Mail> hub_;
    std::unique_ptr<Context> stand_in_;
};

/// Runs the work of a replaced system call. Returns its result, or a negative errno.
template <class Work>
auto guarded(const Work& work) -> decltype(work()) {
    const InsideLibrary inside;
    try {
        return work();
    } catch (const Refusal& refusal) {
        return -refusal.error;
    } catch (const std::system_error& failure) {
        return -failure.code().value();
    } catch (const std::bad_alloc&) {
        return -ENOMEM;
    }
}

} // namespace nohca::process
