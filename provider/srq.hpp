// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A shared receive queue of the process.
#pragma once

#include "context.hpp"

namespace nohca::provider {

struct Srq : nohca_srq_base, Object {
    Srq(Pd* owner, const queues::WorkLayout& layout, Pages memory, Array<queues::Shadow> notes)
        : nohca_srq_base{}, queue(memory.data(), layout, notes.items()), domain(owner),
          ring(std::move(memory)), shadows(std::move(notes)), max_sges(layout.granted.sges) {}

    static Srq& from(ibv_srq* srq) {
        return *static_cast<Srq*>(reinterpret_cast<nohca_srq_base*>(srq));
    }

    queues::SharedReceiveQueue<Host> queue;
    Use<Pd> domain;
    std::atomic<u32> users = 0;
    Lock resizing; ///< guards the next two
    Pages ring;
    Array<queues::Shadow> shadows;
    u32 max_sges;
    u32 reported_depth = 0;
    /// One for XRC or with tags has a CQ of its own, which it joins as a QP with no rings would.
    std::optional<queues::QueuePair<Host>> receiver;
    Qp* tag_list = nullptr;
};

// In tags.cpp.
Result<> create_tag_list(Srq& srq, const ibv_srq_init_attr_ex& attr);
Result<> destroy_tag_list(Srq& srq);

} // namespace nohca::provider
