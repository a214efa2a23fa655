// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the provider's C++ tells the checker.
//
// The checker's one lock comes after all others, so these may be called with a queue's lock held.
#pragma once

#include "hooks.h"
#include "provider/host.hpp"

namespace nohca::provider {

struct Cq;
struct Qp;
struct Srq;
struct Wq;

namespace check {

/// Reads NOHCA_CHECK and the variables that go with it, when a device is opened.
Result<> start();
void closing(const ibv_context* context);

// With the depths that the program has asked for.
void made(Cq& cq, u32 depth, bool single_threaded);
void made(Srq& srq, u32 depth, const ibv_cq* own_cq);
void made(Qp& qp, ibv_context* context, const ibv_qp_init_attr_ex& attr);
void made(Wq& wq, const ibv_wq_init_attr& attr);
void resized(const void* cq_or_srq, u32 depth);

/// For a QP or a WQ. `path` is null unless it is new.
void entered(const void* object, hw::QpState state, const ibv_ah_attr* path = nullptr);
/// A buffer of the tag list is followed like a receive.
void tag_added(const queues::SharedReceiveQueue<Host>& queue, u16 handle, u64 id,
               queues::Sges buffer);
void tag_deleted(const queues::SharedReceiveQueue<Host>& queue, u16 handle);
void arming(const Cq& cq);
/// The program reads the ring itself from now on.
void taken_over(const Cq& cq);
/// nohca_check_is_gone, for an object whose destruction waits until its events are acknowledged.
bool may_destroy(const void* object);

// Only the variants of posting and polling that a checked context gets call the rest.

/// These two are false if the object has been destroyed.
bool may_post(const void* object);
bool may_poll(const Cq& cq);
/// For a verb that cannot fail.
[[noreturn]] void end_program();

/// Before the commit, and with the post's error or 0.
void posting(const queues::SendQueue<Host>& queue, int error);
void posting(const queues::ReceiveQueue<Host>& queue, int error);
void posting(const queues::SharedReceiveQueue<Host>& queue, int error);
void polled(const Polled& polled);

/// Gives the latest request of the open batch its AH.
inline void note_ah(const queues::SendQueue<Host>& queue, const ibv_ah* ah) {
    queue.staged(queue.staged_count() - 1).shadow.address = reinterpret_cast<std::uintptr_t>(ah);
}

} // namespace check
} // namespace nohca::provider
