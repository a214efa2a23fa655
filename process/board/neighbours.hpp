// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The process board's wire: links to and from the fabric's other processes.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "adapter/os/poller.hpp"
#include "firmware/device.hpp"
#include "process/common/fabric.hpp"
#include "process/common/link.hpp"

namespace nohca::process {

using firmware::Time;

/// The board holds its lock around each call, and around the poller's handlers.
class Neighbours : Pinned {
public:
    Neighbours(firmware::Device& device, const Directory& directory, const Mail& hub,
               os::Poller& poller, Slot own)
        : device_(device), directory_(directory), hub_(hub), poller_(poller), own_(own) {}

    /// Returns how many packets it took, lost ones included.
    u32 send(const Burst& burst, Time now);
    /// To each other process that has members of any group.
    void send_to_groups(const Burst& datagram);
    /// Lost if there is no room.
    void tell(Slot to, const hw::Incident& incident, hw::QpNum sender);
    bool is_behind(Slot slot);

    void accept(Slot from, const os::Descriptor& file, os::Descriptor socket);
    /// Gives the device one round's worth of arrivals. False if there were none.
    bool take_input(firmware::Budget& budget, Time now);
    /// Ends a round: shows the readers what it has sent.
    void publish();

    /// Asks to be woken. False if there is work already.
    bool fall_asleep();
    /// Says that somebody will look soon.
    void stay_awake();
    Time next_deadline() const;

private:
    struct Outgoing {
        Outgoing(Neighbours& owner, Slot slot, const os::Descriptor& file, os::Descriptor socket);

        Outlet outlet;
        os::Watch watch;
        u32 reader_at = 0;
        Time reader_moved_at = 0; ///< or when it was last found with nothing to do
        u32 idle_looks = 0;       ///< since then
        bool awaited = false;     ///< it is in `awaited_`
        bool refused = false;     ///< the device is owed a resume
    };

    struct Incoming {
        Incoming(Slot slot, const os::Descriptor& file, os::Descriptor socket, os::Poller& poller);

        Slot from;
        Inlet inlet;
        os::Watch watch;
        bool ended = false; ///< what is in the ring still counts
    };

    /// Null if no process has the slot.
    Outgoing* link_to(Slot slot);
    void note_written(Outgoing& link);
    void close_link(Slot slot);
    void follow_readers(Time now);
    bool take_from(Incoming& link, firmware::Budget& budget);
    void deliver(Incoming& link, const Inlet::Record& record, firmware::Budget& budget);

    firmware::Device& device_;
    const Directory& directory_;
    const Mail& hub_;
    os::Poller& poller_;
    Slot own_;

    std::array<std::unique_ptr<Outgoing>, slot_count> outgoing_;
    std::vector<Outgoing*>
        awaited_; ///< links with records that their reader has not been seen to take
    Time followed_at_ = 0;
    bool unpublished_ = false;
    bool asleep_ = true;
    std::list<Incoming> incoming_;
};

} // namespace nohca::process
