// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A fabric: the processes that show the same devices, and what they and their hub say to each
// other.
#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>

#include <net/if.h>

#include <nohca/hw/diagnostics.hpp>
#include <nohca/hw/registers.hpp>

#include "adapter/os/socket.hpp"
#include "topology.hpp"

namespace nohca::process {

/// Names the fabric's directory to the preloaded library.
inline constexpr const char* fabric_variable = "NOHCA_FABRIC";
/// The nohca program, for starting a hub again that has ended.
inline constexpr const char* program_variable = "NOHCA_PROGRAM";
/// What that hub is to be told of the devices.
inline constexpr const char* devices_variable = "NOHCA_DEVICES";

// In the fabric's directory.
inline constexpr const char* hub_socket = "/hub.sock";
inline constexpr const char* control_socket = "/control.sock";
inline constexpr const char* file_tree = "/files"; ///< holds sys/ and dev/

/// A process has a slot, and with it a range of QP numbers, for each device that it has opened.
enum class Slot : u32 { hub = 0 };
inline constexpr u32 slot_shift = 14;
inline constexpr u32 slot_count = 1U << (24 - slot_shift);

constexpr Slot slot_of(hw::QpNum qp) {
    return Slot{raw(qp) >> slot_shift & (slot_count - 1)};
}

struct LocalAddress {
    hw::Gid gid;
    std::array<char, IFNAMSIZ> interface;
};

inline constexpr u32 max_addresses = 128;

/// One of the fabric's devices.
struct Card {
    std::span<const LocalAddress> gids() const { return std::span(addresses).first(address_count); }
    /// The table's size if it is not there.
    u32 index_of(const hw::Gid& gid) const {
        const std::span known = gids();
        const auto found = std::ranges::find(known, gid, &LocalAddress::gid);
        return found == known.end() ? max_addresses : found - known.begin();
    }
    bool has(const hw::Gid& gid) const { return index_of(gid) != max_addresses; }
    hw::LinkRate rate() const { return std::bit_cast<hw::LinkRate>(rate_bits.load()); }

    hw::Mac mac;
    std::atomic<u64> rate_bits;
    std::atomic<u32> address_count; ///< the table only grows
    std::array<LocalAddress, max_addresses> addresses;
    std::array<hw::Fault, hw::max_faults> faults; ///< those of kind `none` are gaps
};

/// What the hub publishes. Only it can write there.
struct Directory {
    enum class Use : u8 {
        never,
        taken,
        in_groups, ///< taken, by a process with QPs in multicast groups
        ended,
    };

    /// Null if the GID is none of the fabric's.
    const Card* owner_of(const hw::Gid& gid) const {
        for (const Card& card : std::span(cards).first(card_count)) {
            if (card.has(gid))
                return &card;
        }
        return nullptr;
    }
    bool has(const hw::Gid& gid) const { return owner_of(gid) != nullptr; }
    /// The device with that GID, or else the first.
    u32 number_for(const hw::Gid& gid) const {
        const Card* owner = owner_of(gid);
        return owner ? owner - cards.data() : 0;
    }
    const Card& card_for(const hw::Gid& gid) const { return cards[number_for(gid)]; }

    u32 mtu; ///< as of an interface
    std::atomic<bool> capturing;
    u32 card_count;
    /// The first has the machine's addresses, so only it reaches other machines.
    std::array<Card, max_devices> cards;
    /// Why the hub does not have UDP port 4791 on that address of the first device, or 0.
    std::array<std::atomic<int>, max_addresses> port_errors;
    std::atomic<u32> slots_in_groups;
    std::array<std::atomic<Use>, slot_count> slots;
};

/// The first member of a Head. Both ends are of one build, so structures travel as they are.
enum class Word : u32 {
    // Calls. Each gets an `answer`, whose value is an errno.
    hold, ///< brings a pidfd, and a Greeting: the hub stays for as long as that process
    /// Brings a device's number. The answer has a Slot and the Directory's file. Only notes follow
    /// on this socket.
    join,
    groups,     ///< the value is a Slot, and a bool says whether it is in any
    cm_channel, ///< brings the hub's end of an event channel, and its ChannelId
    cm_command, ///< a CmCall, and a command of ucma's. The answer has a CmAnswer, and its response
    cm_ids,  ///< the answer has CmIdSummaries of the device in the value, and ENOBUFS if there are
             ///< more
    counter, ///< brings the files of the counter that it names up to date
    answer,

    // Notes.
    link,     ///< brings a ring's file and socket. The value is the Slot at the other end
    frame,    ///< for the capture
    survey,   ///< asks a process to take up the Directory's faults, and to report. The value is a
              ///< serial
    report,   ///< begins a report, which replaces the last. It has the counters
    incident, ///< one also comes outside a report
    qp,
    fault,
    reported, ///< ends a report. The value is the survey's serial, or 0
};

struct Head {
    Word word;
    u32 value;
};

/// It changes whenever anything in this file or in link.hpp does.
inline constexpr u32 fabric_version = 3 << 8 | hw::interface_version;

struct Greeting {
    u32 version = fabric_version;
    u32 mtu; ///< the smallest of its interfaces
    u32 address_count;
    std::array<LocalAddress, max_addresses> addresses;
    Topology topology;
};

/// The inode of the program's end of an event channel.
enum class ChannelId : u64 {};

struct CmCall {
    ChannelId channel;
    ChannelId former; ///< of an id that migrates
    hw::Gid source;   ///< that the caller's routes choose for the destination
    u32 option; ///< the value of one that is set; or 1, to destroy an id only if no event of it
                ///< waits
    u32 process;
};

/// A channel's socket holds one byte while it has events. The caller takes it out when told to.
struct CmAnswer {
    bool channel_has_spare;
    bool former_has_spare;
    int port_error; ///< why the address that it has asked for will not be resolved, or 0
};

inline constexpr size_t max_body = 8192;
static_assert(sizeof(Greeting) <= max_body);

struct Message {
    /// False if the body is shorter than a T.
    template <class T>
    bool take(T& item) {
        if (body.size() < sizeof(T))
            return false;
        item = load_from<T>(body.data());
        body = body.subspan(sizeof(T));
        return true;
    }

    Head head;
    ConstBytes body; ///< in its Mail
    std::vector<os::Descriptor> descriptors;
};

/// A SOCK_SEQPACKET socket between a process and its hub.
class Mail {
public:
    enum class Wait : bool { no, yes };

    explicit Mail(os::Descriptor socket) : socket_(std::move(socket)) {}
    /// Throws std::system_error if no hub is there.
    static Mail to_hub(const std::string& fabric);

    int descriptor() const { return socket_.get(); }
    bool has_hung_up() const { return os::has_hung_up(socket_); }

    /// False, with errno, if the other end has gone or, without waiting, has no room.
    bool send(Wait wait, Head head, ConstBytes body = {},
              std::span<const int> descriptors = {}) const;
    /// Nothing, with errno, if the other end has gone or, without waiting, has said nothing.
    std::optional<Message> receive(Wait wait);
    /// Throws std::system_error if the hub has gone.
    Message call(Head head, ConstBytes body = {}, std::span<const int> descriptors = {});

private:
    os::Descriptor socket_;
    std::vector<std::byte> buffer_ = std::vector<std::byte>(sizeof(Head) + max_body);
};

/// The command line that starts a fabric's hub for the calling process, unless one is there.
std::vector<std::string> hub_command(std::string program, std::string fabric, std::string devices);

/// Two things in a row, as a body.
std::vector<std::byte> joined(ConstBytes first, ConstBytes second);

} // namespace nohca::process
