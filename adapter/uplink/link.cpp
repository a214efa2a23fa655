// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Flow control between a descriptor and its port.
#include "link.hpp"

namespace nohca::uplink {

Link::Link(os::Descriptor descriptor, fabric::Switch& fabric, os::Poller& poller)
    : descriptor_(std::move(descriptor)), port_(fabric, {}),
      watch_(poller, descriptor_.get(), [this](u32 events) { on_ready(events); }) {}

bool Link::service(bool eager) {
    const auto moved = [this] { return port_.counters().frames_in + port_.counters().frames_out; };
    const u64 before = moved();
    if (eager)
        on_ready(EPOLLIN | EPOLLOUT);
    if (in_ == Flow::blocked)
        in_ = offer();
    while (out_ == Flow::open && port_.has_outgoing())
        out_ = write();
    update_watch();
    return moved() != before;
}

void Link::on_ready(u32 events) {
    if (events != EPOLLIN)
        out_ = Flow::open;
    if (events != EPOLLOUT && in_ == Flow::open)
        in_ = read();
    update_watch();
}

void Link::update_watch() {
    watch_.want((in_ == Flow::open ? u32{EPOLLIN} : 0) |
                (out_ == Flow::blocked ? u32{EPOLLOUT} : 0));
}

Link::Flow Link::failed() {
    if (!os::try_later())
        end_ = std::generic_category().message(errno);
    return Flow::blocked;
}

} // namespace nohca::uplink
