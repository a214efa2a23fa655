// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One of the process's adapters: the driver core on top of the process board.
#pragma once

#include <memory>
#include <set>

#include "drivers/infiniband/hw/nohca/core/api.h"
#include "process/board/board.hpp"

namespace nohca::process {

/// A command's failure, as its errno.
struct Refusal {
    int error;
};

/// For a result of the core's.
inline void require(int result) {
    if (result != 0)
        throw Refusal{-result};
}

/// What the core's events about an object go to, from within the firmware's round.
class Listener {
public:
    virtual void hear(nohca_event event) = 0;

protected:
    ~Listener() = default;
};

/// Hears of the device and its port, from the board's thread.
class DeviceListener {
public:
    virtual void hear_of_death() = 0;
    virtual void hear_of_port(bool active) = 0;

protected:
    ~DeviceListener() = default;
};

} // namespace nohca::process

struct nohca_host : nohca::Pinned {
    enum Chore : nohca::u32 { watch = 1, run_deferred = 2, look_at_port = 4 };

    /// Throws Refusal or std::system_error.
    explicit nohca_host(nohca::process::Membership membership);
    ~nohca_host();

    /// Gives the firmware the GIDs that the fabric has gained.
    void follow_addresses();
    void queue(Chore chore);
    void queue_page_fault(nohca::u32 qp);
    void announce_death(const char* reason);

    void add(nohca::process::DeviceListener& listener);
    void remove(nohca::process::DeviceListener& listener);

    nohca_core* core() const { return core_.get(); }
    bool is_alive() const { return alive_; }
    bool is_port_active() const { return alive_ && link_up_; }

    nohca::process::ProcessBoard board;
    nohca_caps caps{};

private:
    void do_chores();
    void serve_page_faults();

    std::unique_ptr<nohca_core, void (*)(nohca_core*)> core_{nullptr, nohca_core_destroy};
    nohca::u32 gids_set_ = 0;
    std::atomic<nohca::u32> chores_ = 0;
    std::atomic<bool> started_ = false;
    std::atomic<bool> alive_ = true;
    std::atomic<bool> link_up_ = true;
    std::mutex faults_lock_;
    std::vector<nohca::u32> faulted_qps_;
    std::mutex listeners_lock_;
    std::set<nohca::process::DeviceListener*> listeners_;
};
