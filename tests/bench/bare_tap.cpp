// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The baseline for tap uplinks.
#include "bare_tap.hpp"

#include <atomic>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <nohca/base/types.hpp>

#include "adapter/os/descriptor.hpp"

namespace nohca::bench {
namespace {

os::Descriptor open_tap(const std::string& name) {
    os::Descriptor tap(os::check(open("/dev/net/tun", O_RDWR | O_NONBLOCK), "/dev/net/tun"));
    ifreq request{};
    name.copy(request.ifr_name, name.size());
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    os::check(ioctl(tap.get(), TUNSETIFF, &request), name);
    return tap;
}

std::vector<u8> frame_of(size_t size, u8 from, u8 to) {
    // The EtherType is one for experiments, which no part of the kernel looks into.
    std::vector<u8> frame{2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 0x88, 0xb5};
    frame.resize(size);
    return frame;
}

} // namespace

void make_taps() {
    os::check(unshare(CLONE_NEWNET), "a network namespace");
    // Where br_netfilter is loaded, IP frames would pay for it and the bare ones would not.
    const char* script = R"(set -e; ip link add wire up type bridge
        sysctl --quiet --ignore net.bridge.bridge-nf-call-iptables=0
        for tap in tap0 tap1; do
            ip tuntap add $tap mode tap; ip link set $tap mtu 9000 master wire up
        done)";
    if (std::system(script) != 0)
        throw std::runtime_error("cannot make a bridge and two tap devices");
}

Samples bare_frames_per_second(size_t frame_size) {
    const os::Descriptor near = open_tap("tap0");
    const os::Descriptor far = open_tap("tap1");
    const std::jthread sender([&](const std::stop_token& stop) {
        const std::vector<u8> frame = frame_of(frame_size, 1, 2);
        while (!stop.stop_requested())
            os::check(write(near.get(), frame.data(), frame.size()), "tap0");
    });
    std::vector<u8> arrived(frame_size);
    const auto receive = [&] {
        // The answer keeps the bridge from flooding.
        const std::vector<u8> answer = frame_of(64, 2, 1);
        os::check(write(far.get(), answer.data(), answer.size()), "tap1");
        u32 count = 0;
        for (u32 tries = 0; tries < 1000; ++tries)
            count += read(far.get(), arrived.data(), frame_size) == std::ssize(arrived) ? 1 : 0;
        return count;
    };
    rate_of(receive, 1.2); // a bridge can take a second to notice the carrier
    return per_second(receive, 0.4);
}

} // namespace nohca::bench
