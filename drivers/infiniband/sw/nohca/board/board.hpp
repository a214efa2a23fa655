// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The board inside the kernel: who runs the firmware, when, and for how long.
#pragma once

#include "seam.h"
#include "watch_policy.hpp"

namespace nohca::soft {

/// Three kinds of caller run firmware, each under the firmware lock and on a budget: the device's
/// thread, a process that wakes one of its queues, and whoever posts a mailbox command.
class KernelBoard : public firmware::Board, Pinned {
public:
    KernelBoard(nohca_soft* soft, const hw::Mac& mac)
        : soft_(soft),
          device_(
              *this,
              {.mac = mac, .ethernet = false, .heartbeat = false, .entropy = nohca_soft_random()}) {
    }

    u32 read_register(u32 offset);
    void write_register(u32 offset, u32 value);
    void wake(u64 doorbell, hw::Wake wake);
    Time run_thread();
    u32 list_groups(std::span<hw::Gid> into);

private:
    friend class firmware::Board;

    class Locked : Pinned {
    public:
        Locked(KernelBoard& board, enum nohca_soft_lock which) : soft_(board.soft_), which_(which) {
            nohca_soft_lock(soft_, which_);
        }
        ~Locked() { nohca_soft_unlock(soft_, which_); }

    private:
        nohca_soft* soft_;
        enum nohca_soft_lock which_;
    };

    /// How often a full wire is looked at again.
    static constexpr Time wire_retry = 200 * firmware::microsecond;

    bool spins() const { return watch_.time != 0 && !watch_.dozes; }
    void begin();
    Activity round();
    Activity run_budget(u32 rounds, bool& found_work);
    void run_inline(u32 rounds);
    Time next_deadline() const { return std::min(device_.next_deadline(), retry_wire_at_); }
    Time next_run(Activity activity) const;
    bool take_wakes();

    // In wire.cpp
    u32 send(const firmware::Burst& burst);
    bool take_packets();

    nohca_soft* soft_;
    Time now_ = 0;
    Time thread_wakes_at_ = 0; ///< 0 while the thread is not asleep
    Time retry_wire_at_ = firmware::never;
    Time doze_ends_at_ = firmware::never;
    Watch watch_;
    u32 raised_vectors_ = 0;
    WatchPolicy policy_;
    std::array<std::byte, NOHCA_MAX_PACKET> spare_packet_;
    firmware::Device device_;
};

} // namespace nohca::soft
