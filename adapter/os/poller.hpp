// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Waits for file descriptors, and calls whoever watches them.
#pragma once

#include <array>
#include <functional>
#include <unordered_map>

#include <sys/epoll.h>

#include <nohca/base/types.hpp>

#include "descriptor.hpp"

namespace nohca::os {

class Watch;

class Poller : Pinned {
public:
    Poller();

    int descriptor() const { return epoll_.get(); }

    /// Waits for at most `nanoseconds`, then calls the handlers of all that is ready.
    void dispatch(u64 nanoseconds) {
        wait(nanoseconds);
        call_handlers();
    }

    // The same in two steps, for a caller that reads the clock between them.
    void wait(u64 nanoseconds);
    void call_handlers();

private:
    friend class Watch;

    Descriptor epoll_;
    std::unordered_map<int, Watch*>
        watches_; ///< by descriptor, so that a watch may go while it is ready
    std::array<epoll_event, 64> ready_{};
    size_t ready_count_ = 0;
};

/// Goes before its descriptor is closed. The handler puts up with being called in vain, and may
/// destroy any watch, its own too.
class Watch : Pinned {
public:
    using Handler = std::function<void(u32 events)>;

    Watch(Poller& poller, int descriptor, Handler handler, u32 events = EPOLLIN);
    ~Watch();

    /// With no events, not even a hang-up is reported.
    void want(u32 events);
    /// For one that was made with EPOLLONESHOT. Any thread may call it.
    void want_once(u32 events) const;

private:
    friend class Poller;

    Poller& poller_;
    int descriptor_;
    Handler handler_;
    u32 events_ = 0;
};

} // namespace nohca::os
