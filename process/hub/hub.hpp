// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The hub: one process for each fabric, which holds what must outlive any other.
#pragma once

#include "adapter/capture.hpp"
#include "adapter/control/service.hpp"
#include "gateway.hpp"
#include "gsi.hpp"
#include "register.hpp"

namespace nohca::process {

class Hub : Pinned {
public:
    /// The caller has locked the directory. Throws std::system_error.
    Hub(const std::string& fabric, const Greeting& first);
    ~Hub();

    /// The hub stays for as long as that process.
    void hold_for(os::Descriptor pidfd, const Greeting& greeting);
    bool is_needed() const { return !holders_.empty() || !clients_.empty() || !channels_.empty(); }
    /// Waits for something to do, but no longer than that.
    void turn(Time patience);

    os::Poller& poller() { return poller_; }

private:
    /// A descriptor that matters only until its other end has gone.
    struct Tie {
        Tie(os::Descriptor tied, os::Poller& poller, os::Watch::Handler on_end, u32 events)
            : descriptor(std::move(tied)),
              watch(poller, descriptor.get(), std::move(on_end), events) {}

        os::Descriptor descriptor;
        os::Watch watch;
    };

    bool has_living_user() const;
    void accept();
    /// False if the client has gone, and has been destroyed.
    bool hear(Client& client);
    /// False for a message that makes no sense.
    bool obey(Client& client, Message& message);
    bool hold(Client& client, Message& message);
    bool join(Client& client, Message& message);
    bool refresh_counter(Client& client, const Message& message);
    bool open_channel(Client& client, Message& message);
    bool run_cm_command(Client& client, Message& message);
    void drop(Client& client);

    // In control.cpp.
    control::Reply control(const control::Request& request, control::Passed passed);
    control::Reply overview();
    hw::Answer diagnose(u32 device, const hw::Request& command);
    void survey();
    void observe(const Burst& packet);

    std::string fabric_;
    os::Poller poller_;
    Register register_;
    Directory& directory_ = register_.directory();
    std::deque<Ledger> ledgers_{directory_.cards.begin(),
                                directory_.cards.begin() + directory_.card_count};
    Slots slots_{directory_};
    std::optional<adapter::Capture> capture_;
    Gsi gsi_;
    ConnectionManager manager_;
    Gateway gateway_;
    Time open_ports_at_ = 0;

    std::map<int, Tie> holders_;
    std::map<ChannelId, Tie> channels_;
    std::map<Ledger::Source, Client> clients_;
    u64 last_source_ = 0;
    u32 last_survey_ = 0;

    // Last, so that they go first: nobody is to find a hub that is leaving.
    control::Service control_;
    os::Listener listener_;
    os::Watch listening_;
};

} // namespace nohca::process
