// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The poller, on epoll.
#include "poller.hpp"

#include <algorithm>

namespace nohca::os {

Poller::Poller() : epoll_(check(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

void Poller::wait(u64 nanoseconds) {
    constexpr u64 second = 1'000'000'000;
    const timespec timeout{.tv_sec = static_cast<time_t>(nanoseconds / second),
                           .tv_nsec = static_cast<long>(nanoseconds % second)};
    const int count = epoll_pwait2(epoll_.get(), ready_.data(), static_cast<int>(ready_.size()),
                                   &timeout, nullptr);
    if (count < 0 && errno != EINTR)
        throw_errno("epoll_pwait2 (Linux 5.11 or later)");
    ready_count_ = std::max(count, 0);
}

void Poller::call_handlers() {
    for (const epoll_event& event : std::span(ready_).first(std::exchange(ready_count_, 0)))
        if (const auto found = watches_.find(event.data.fd); found != watches_.end()) {
            const Watch::Handler handler = found->second->handler_; // it may destroy its watch
            handler(event.events);
        }
}

Watch::Watch(Poller& poller, int descriptor, Handler handler, u32 events)
    : poller_(poller), descriptor_(descriptor), handler_(std::move(handler)) {
    want(events);
    poller_.watches_[descriptor] = this;
}

Watch::~Watch() {
    // Closing would not do: a descriptor that came from another process stays open there.
    if (events_ != 0)
        epoll_ctl(poller_.epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
    poller_.watches_.erase(descriptor_);
}

void Watch::want_once(u32 events) const {
    epoll_event event{.events = events | EPOLLONESHOT, .data = {.fd = descriptor_}};
    epoll_ctl(poller_.epoll_.get(), EPOLL_CTL_MOD, descriptor_, &event);
}

void Watch::want(u32 events) {
    if (events == events_)
        return;
    const int change = events_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    epoll_event event{.events = events, .data = {.fd = descriptor_}};
    check(
        epoll_ctl(poller_.epoll_.get(), events == 0 ? EPOLL_CTL_DEL : change, descriptor_, &event),
        "epoll_ctl");
    events_ = events;
}

} // namespace nohca::os
