// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The hub's end of its sockets to the fabric's processes, and who has which slot.
#pragma once

#include <deque>
#include <list>

#include "adapter/os/poller.hpp"
#include "ledger.hpp"

namespace nohca::process {

/// The hub never waits for one.
class Client : Pinned {
public:
    Client(os::Descriptor socket, os::Poller& poller, std::function<void(Client&)> on_input,
           Ledger::Source source);

    /// What finds no room waits here. False if too much does.
    bool tell(Head head, ConstBytes body = {}, std::vector<os::Descriptor> descriptors = {});

    Mail mail;
    const Ledger::Source source;
    Slot slot = Slot::hub; ///< until it has joined
    u32 device = 0;
    u32 survey = 0; ///< the serial of one that it has yet to answer

private:
    struct Note {
        Head head;
        std::vector<std::byte> body;
        std::vector<os::Descriptor> descriptors;
    };

    void flush();

    std::deque<Note> backlog_;
    os::Watch watch_;
};

class Slots {
public:
    explicit Slots(Directory& directory) : directory_(directory) {}

    /// The one that has been free for longest, so that a late packet finds nobody. False if none
    /// is.
    bool give(Client& client);
    /// They are given in turn, from 1.
    Slot latest() const { return Slot{last_}; }
    void take_back(Client& client);
    void set_in_groups(Slot slot, bool in_groups);
    /// Null if nobody has it.
    Client* holder(Slot slot) const {
        return raw(slot) < slot_count ? holders_[raw(slot)] : nullptr;
    }

private:
    Directory& directory_;
    std::array<Client*, slot_count> holders_{};
    u32 last_ = 0;
};

} // namespace nohca::process
