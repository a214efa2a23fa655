// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a case starts from: the real driver core on a scripted adapter, and ways to check it.
#pragma once

#include "linux/cases.h"
#include "script.hpp"

#define TEST_CASE(name) void nohca_case_##name()

#define EXPECT_EQ(found, expected)                                                                 \
    ::nohca::kunit::expect(__FILE__, __LINE__, #found, static_cast<::nohca::u64>(found),           \
                           static_cast<::nohca::u64>(expected))
#define EXPECT(claim) EXPECT_EQ(static_cast<bool>(claim), true)

/// Returns, where KUnit's own assertions would end the thread and run no destructor.
#define REQUIRE(claim)                                                                             \
    do {                                                                                           \
        if (!EXPECT(claim))                                                                        \
            return;                                                                                \
    } while (false)

namespace nohca::kunit {

using hw::EventType;
using hw::QpState;

inline bool expect(const char* file, int line, const char* claim, u64 found, u64 expected) {
    if (found != expected)
        nohca_kunit_fail(file, line, claim, found, expected);
    return found == expected;
}

/// An errno as api.h returns it.
constexpr int negative(Errno error) {
    return -raw(error);
}

/// A T on the heap, since the kernel's stack is small. False if there was no memory.
template <class T>
class Owned : Pinned {
public:
    template <class... Arguments>
    explicit Owned(Arguments&&... arguments)
        : object_(driver::make<T>(std::forward<Arguments>(arguments)...).value_or(nullptr)) {}
    ~Owned() { driver::unmake(object_); }

    explicit operator bool() const { return object_ != nullptr; }
    T* operator->() const { return object_; }
    T& operator*() const { return *object_; }

private:
    T* object_;
};

struct Rig : Script {
    nohca_core core{this, {.vectors = vectors}};
    bool started = core.start().has_value();

    /// Adds an event to an EQ, and interrupts.
    void raise(u32 vector, EventType type, u32 object);
};

/// Declares `rig`.
#define START_RIG()                                                                                \
    const Owned<Rig> owned_rig;                                                                    \
    REQUIRE(owned_rig && owned_rig->started);                                                      \
    Rig& rig = *owned_rig

/// One of the kernel's queues, made through api.h. `error` is what that gave.
template <class Core>
struct Queue : Listener, Pinned {
    ~Queue() { destroy(); }
    void destroy() { driver::unmake(std::exchange(core, nullptr)); }

    Core* core = nullptr;
    int error = 0;
    u32 number = 0;
    Ring ring{};
};

struct Cq : Queue<nohca_core_cq> {
    explicit Cq(Rig& rig, u32 entries = 7, u32 completion_vector = 0);

    static constexpr u64 none = ~u64{0};
    /// The id of the next completion, or `none`.
    u64 poll();

    u32 capacity = 0;
    nohca_completion polled{};
};

struct Srq : Queue<nohca_core_srq> {
    Srq(Rig& rig, u32 requests);

    int post(u64 id);
};

struct Qp : Queue<nohca_core_qp> {
    Qp(Rig& rig, Cq& send_cq, Cq& receive_cq, const nohca_qp_caps& wanted = {8, 8, 1, 1, 0},
       Srq* srq = nullptr);

    /// With the attributes that the move from `from` requires.
    int move(QpState from, QpState to);
    bool bring_up();
    int post(const nohca_send& request);
    int post_send(u64 id) { return post({.id = id, .opcode = NOHCA_OP_SEND}); }
    int post_receive(u64 id);

    /// The entries that the adapter would write.
    hw::Completion sent(u32 index) const;
    hw::Completion received(u32 index) const;

    nohca_qp_caps caps{};
    u32 send_owner = 0;
    u32 receive_owner = 0;
};

} // namespace nohca::kunit
