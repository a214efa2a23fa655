// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory with recognisable contents, work requests, completions, and two QPs joined in one guest.
#pragma once

#include "rig.hpp"

namespace checks {

using Bytes = std::span<u8>;

/// No two seeds, and no two offsets, give the same bytes.
void fill(Bytes bytes, u64 seed);
bool holds(Bytes bytes, u64 seed);

/// Zeroed pages.
class Memory {
public:
    explicit Memory(size_t size, int mmap_flags = 0);
    Memory(const Memory&) = delete;
    ~Memory();

    Bytes bytes() const { return bytes_; }
    Bytes bytes(size_t offset, size_t length) const { return bytes_.subspan(offset, length); }
    u64 address(size_t offset = 0) const { return reinterpret_cast<u64>(bytes_.data() + offset); }
    u64& word(size_t index) const { return reinterpret_cast<u64*>(bytes_.data())[index]; }

private:
    Bytes bytes_;
};

struct Remote {
    u64 address;
    u32 key;
};

class Region : public Memory {
public:
    Region(ibv_pd* pd, size_t size, int access = all_rights, int mmap_flags = 0);

    ibv_sge sge(size_t offset, u32 length) const { return {address(offset), length, mr->lkey}; }
    Remote remote(size_t offset = 0) const { return {address(offset), mr->rkey}; }

    Owned<ibv_mr> mr;
};

struct Work {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    ibv_sge local{};
    Remote remote{}; ///< its key is also the one to invalidate
    u64 id = 0;
    unsigned flags = IBV_SEND_SIGNALED;
    u32 immediate = 0;
    u64 operand = 0; ///< to add, or to compare with
    u64 swap = 0;
    ibv_ah* ah = nullptr;
    u32 remote_qp = 0;
    u32 remote_srq = 0; ///< XRC
};

/// Points into `work`.
ibv_send_wr request_for(Work& work);
int try_post(ibv_qp* qp, Work work);
int try_receive(ibv_qp* qp, ibv_sge sge, u64 id = 0);
int try_receive(ibv_srq* srq, ibv_sge sge, u64 id = 0);
void post(ibv_qp* qp, const Work& work, Where where = Where::current());
void receive(auto&& queue, ibv_sge sge, u64 id = 0, Where where = Where::current()) {
    EXPECT_THAT(try_receive(queue, sge, id), ==, 0, where);
}

/// Waits for the next completion, which must have that status.
ibv_wc next(ibv_cq* cq, ibv_wc_status status = IBV_WC_SUCCESS, Where where = Where::current());
/// The same through start_poll and end_poll, with the standard fields.
ibv_wc next_lazily(ibv_cq* cq, Where where = Where::current());
/// Posts, and waits on the QP's send CQ.
ibv_wc run(ibv_qp* qp, const Work& work, ibv_wc_status status = IBV_WC_SUCCESS,
           Where where = Where::current());
void expect_empty(ibv_cq* cq, Where where = Where::current());
/// Waits for a completion event, and acknowledges it.
ibv_cq* next_event(ibv_comp_channel* channel, Where where = Where::current());

/// Type 1 or 2, as the window is. Returns its new key.
u32 bind_window(ibv_qp* qp, ibv_mw* window, const ibv_mw_bind_info& info,
                ibv_wc_status status = IBV_WC_SUCCESS, Where where = Where::current());

/// `from` sends to `to`. Each has one CQ, which is the given one or else its own.
struct Link {
    static constexpr u32 size = 64 * kib;

    explicit Link(const Rig& rig, const QpOptions& options = {}, Cq from_cq = {}, Cq to_cq = {});

    /// A request that moves `length` bytes between the starts of `source` and `target`.
    Work work(ibv_wr_opcode opcode, u32 length, u64 id = 0) const;
    /// Posts a receive, and completes a send to it. The receive's completion stays in `received`.
    void deliver(u64 id, u32 length = 8, unsigned flags = 0) const;
    /// Through RESET, as after an error.
    void reconnect(const Path& path) const;

    Region source;
    Region target;
    Cq sent;
    Cq received;
    Qp from;
    Qp to;
    Owned<ibv_ah> ah; ///< UD only
};

} // namespace checks
