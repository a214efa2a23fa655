// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A receive work queue of the process.
#pragma once

#include "qp.hpp"

namespace nohca::provider {

/// To the adapter and the queue code, it is an Ethernet QP with no send side.
struct Wq : ibv_wq, Object {
    explicit Wq(std::unique_ptr<Qp> queues) : ibv_wq{.post_recv = post}, qp(std::move(queues)) {}

    static int post(ibv_wq* wq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

    std::unique_ptr<Qp> qp;
};

} // namespace nohca::provider
