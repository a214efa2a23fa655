// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The keeper's process.
#include "keeper.hpp"

#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/prctl.h>

#include "sandbox.hpp"

namespace nohca::os {
namespace {

/// False once the server has gone.
bool take_sockets(int channel, std::vector<Descriptor>& kept) {
    char mark = 0;
    Received received = receive_with(channel, bytes_of(mark), 1);
    std::ranges::move(received.descriptors, std::back_inserter(kept));
    return received.count > 0;
}

[[noreturn]] void run_keeper(int channel) {
    // Out of the way of whoever kills the server by its group or its name, or reads its output.
    setsid();
    prctl(PR_SET_NAME, "nohca-keeper");
    dup2(channel, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    enter_sandbox({});

    std::vector<Descriptor> kept;
    for (;;) {
        std::vector<pollfd> watched{{.fd = STDIN_FILENO, .events = POLLIN}};
        for (const Descriptor& socket : kept)
            watched.push_back({.fd = socket.get()});
        poll(watched.data(), watched.size(), -1);
        if (watched[0].revents != 0 && !take_sockets(STDIN_FILENO, kept))
            break;
        std::erase_if(kept, has_hung_up);
    }
    std::ranges::for_each(kept, hang_up);
    _exit(0);
}

} // namespace

Keeper::Keeper() {
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()),
          "socketpair");
    channel_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    if (check(fork(), "fork") == 0)
        run_keeper(theirs.get());
}

void Keeper::keep(const Descriptor& socket) const {
    send_with(channel_, bytes_of('k'), socket.get());
}

} // namespace nohca::os
