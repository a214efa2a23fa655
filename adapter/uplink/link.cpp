// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Flow control between a descriptor and its port.
#include "link.hpp"

namespace nohca::uplink {
namespace {

/// A stream is this many frames or more, with no pause this long between them.
constexpr u64 stream_frames = 16;
constexpr firmware::Time pause = 100 * firmware::microsecond;

} // namespace

Link::Link(os::Descriptor descriptor, fabric::Switch& fabric, os::Poller& poller)
    : descriptor_(std::move(descriptor)), port_(fabric, {}), fabric_(fabric),
      watch_(poller, descriptor_.get(), [this](u32 events) { on_ready(events); }) {}

bool Link::service(Pace pace) {
    const auto moved = [this] { return port_.counters().frames_in + port_.counters().frames_out; };
    const u64 before = moved();
    streaming_ = in_a_stream() && pace.spinning;
    if (pace.eager || streaming_)
        on_ready(pace.eager ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (in_ == Flow::blocked)
        in_ = offer();
    while (out_ == Flow::open && port_.has_outgoing())
        out_ = write();
    update_watch();
    return moved() != before || streaming_;
}

bool Link::in_a_stream() {
    if (fabric_.now() - last_arrival_ >= pause)
        before_stream_ = arrived_;
    const u64 arrived = port_.counters().frames_in;
    if (std::exchange(arrived_, arrived) != arrived)
        last_arrival_ = fabric_.now();
    return arrived_ - before_stream_ >= stream_frames;
}

void Link::on_ready(u32 events) {
    if (events != EPOLLIN)
        out_ = Flow::open;
    if (events != EPOLLOUT && in_ == Flow::open)
        in_ = read();
    update_watch();
}

void Link::update_watch() {
    watch_.want((in_ == Flow::open && !streaming_ ? u32{EPOLLIN} : 0) |
                (out_ == Flow::blocked ? u32{EPOLLOUT} : 0));
}

Link::Flow Link::failed() {
    if (!os::try_later())
        end_ = std::generic_category().message(errno);
    return Flow::blocked;
}

} // namespace nohca::uplink
