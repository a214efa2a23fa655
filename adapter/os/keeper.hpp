// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A small process that hangs up in good order on the server's clients, should the server be killed.
#pragma once

#include "socket.hpp"

namespace nohca::os {

/// A socket that is closed with bytes unread gives its peer ECONNRESET, and QEMU's vfio-user client
/// aborts on that, where it survives an end of file. So the keeper holds each socket too.
class Keeper {
public:
    /// Forks. The child keeps the caller's signal mask, and ends when this object has gone.
    Keeper();

    void keep(const Descriptor& socket) const;

private:
    Descriptor channel_;
};

} // namespace nohca::os
