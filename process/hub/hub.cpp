// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the hub does for the messages of the fabric's processes.
#include "hub.hpp"

namespace nohca::process {
namespace {

constexpr u32 messages_per_turn = 256;
/// Another fabric may give the port up.
constexpr Time port_retry = 1000 * firmware::millisecond;

bool answer(Client& client, int error, ConstBytes body = {},
            std::vector<os::Descriptor> descriptors = {}) {
    return client.tell({Word::answer, static_cast<u32>(error)}, body, std::move(descriptors));
}

} // namespace

Hub::Hub(const std::string& fabric, const Greeting& first)
    : fabric_(fabric), register_(fabric, first),
      gsi_(directory_, ledgers_, [this](const Burst& datagram) { observe(datagram); }),
      manager_(
          directory_, gsi_,
          [this](ChannelId name) {
              send(channels_.at(name).descriptor.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
          },
          std::random_device()()),
      gateway_(directory_, slots_, ledgers_.front(), poller_,
               [this](const Burst& packet) {
                   observe(packet);
                   if (packet.destination_qp == hw::QpNum::gsi)
                       gsi_.take(packet);
               }),
      control_(os::Address::of_path(fabric + control_socket, SOCK_SEQPACKET), poller_,
               [this](const control::Request& request, control::Passed passed) {
                   return control(request, std::move(passed));
               }),
      listener_(os::Address::of_path(fabric + hub_socket, SOCK_SEQPACKET)),
      listening_(poller_, listener_.descriptor(), [this](u32) { accept(); }) {}

Hub::~Hub() {
    // Peers on other machines are to hear of it.
    for (const auto& [name, tie] : channels_)
        manager_.close(name);
    if (capture_)
        capture_->await_end();
}

void Hub::hold_for(os::Descriptor pidfd, const Greeting& greeting) {
    register_.add_addresses(greeting);
    open_ports_at_ = gateway_.open_ports() ? firmware::never : gsi_.now() + port_retry;
    const int number = pidfd.get();
    holders_.try_emplace(
        number, std::move(pidfd), poller_,
        [this, number](u32) {
            if (os::is_readable(number))
                holders_.erase(number);
        },
        EPOLLIN);
}

void Hub::turn(Time patience) {
    const Time due = std::min(manager_.connections().next_deadline(), open_ports_at_);
    poller_.dispatch(std::min(due - std::min(due, gsi_.now()), patience));
    manager_.connections().run_timers();
    gsi_.deliver(manager_);
    if (gsi_.now() >= open_ports_at_)
        open_ports_at_ = gateway_.open_ports() ? firmware::never : gsi_.now() + port_retry;
    if (capture_)
        capture_->flush();
}

bool Hub::has_living_user() const {
    return std::ranges::any_of(holders_,
                               [](const auto& each) { return !os::is_readable(each.first); }) ||
           std::ranges::any_of(clients_,
                               [](const auto& each) { return !each.second.mail.has_hung_up(); }) ||
           std::ranges::any_of(channels_, [](const auto& each) {
               return !os::has_hung_up(each.second.descriptor);
           });
}

void Hub::accept() {
    // A command that starts after the last has ended must not find its faults, however slow the hub
    // is.
    if (!has_living_user())
        return;
    if (os::Descriptor socket = listener_.accept()) {
        const Ledger::Source source{++last_source_};
        clients_.try_emplace(
            source, std::move(socket), poller_, [this](Client& client) { hear(client); }, source);
    }
}

bool Hub::hear(Client& client) {
    for (u32 count = 0; count < messages_per_turn; ++count) {
        std::optional<Message> message = client.mail.receive(Mail::Wait::no);
        if (!message && os::try_later())
            break;
        bool good = false;
        try {
            good = message && obey(client, *message);
        } catch (const std::system_error& failure) {
            good = answer(client, failure.code().value());
        }
        if (!good) {
            drop(client);
            return false;
        }
    }
    return true;
}

void Hub::drop(Client& client) {
    slots_.take_back(client);
    gateway_.forget(client.slot);
    ledgers_[client.device].close(client.source);
    clients_.erase(client.source);
}

bool Hub::obey(Client& client, Message& message) {
    const bool is_member = client.slot != Slot::hub;
    const Slot named{message.head.value};
    switch (u8 in_groups = 0; message.head.word) {
    case Word::hold:
        return hold(client, message);
    case Word::join:
        return !is_member && join(client, message);
    case Word::groups:
        if (message.take(in_groups))
            slots_.set_in_groups(named, in_groups != 0);
        return answer(client, 0);
    case Word::cm_channel:
        return open_channel(client, message);
    case Word::cm_command:
        return run_cm_command(client, message);
    case Word::cm_ids: {
        const std::vector<CmIdSummary> all = manager_.summaries(message.head.value);
        const size_t count = std::min(all.size(), max_body / sizeof(CmIdSummary));
        return answer(client, count == all.size() ? 0 : ENOBUFS,
                      std::as_bytes(std::span(all).first(count)));
    }
    case Word::counter:
        return !is_member && refresh_counter(client, message);
    case Word::link:
        // If nobody takes the link, its writer finds the socket closed.
        if (Client* reader = slots_.holder(named); reader && is_member)
            reader->tell({Word::link, raw(client.slot)}, {}, std::move(message.descriptors));
        return is_member;
    case Word::frame:
        if (directory_.capturing)
            capture_->observe(message.body);
        return is_member;
    default:
        if (message.head.word == Word::reported && message.head.value == client.survey)
            client.survey = 0;
        return is_member && ledgers_[client.device].take(client.source, message, gsi_.now());
    }
}

bool Hub::hold(Client& client, Message& message) {
    Greeting greeting{};
    if (!message.take(greeting) || greeting.version != fabric_version)
        return answer(client, EPROTO);
    if (greeting.address_count > max_addresses || greeting.topology.count > max_devices ||
        message.descriptors.empty())
        return false;
    if (greeting.topology.count != 0 && greeting.topology != register_.topology())
        return answer(client, EEXIST);
    hold_for(std::move(message.descriptors[0]), greeting);
    return answer(client, 0);
}

bool Hub::refresh_counter(Client& client, const Message& message) {
    survey();
    const std::string_view name(reinterpret_cast<const char*>(message.body.data()),
                                message.body.size());
    for (u32 device = 0; device < ledgers_.size(); ++device)
        register_.files().show_counter(device, name, ledgers_[device].totals());
    return answer(client, 0);
}

bool Hub::join(Client& client, Message& message) {
    if (message.head.value != fabric_version)
        return answer(client, EPROTO);
    u32 device = 0;
    if (!message.take(device) || device >= ledgers_.size())
        return answer(client, ENOENT);
    std::vector<os::Descriptor> passed;
    passed.emplace_back(os::check(fcntl(register_.file().get(), F_DUPFD_CLOEXEC, 0), "dup"));
    if (!slots_.give(client))
        return answer(client, EUSERS);
    client.device = device;
    return answer(client, 0, bytes_of(client.slot), std::move(passed));
}

bool Hub::open_channel(Client& client, Message& message) {
    ChannelId name{};
    if (!message.take(name) || channels_.contains(name))
        return false;
    if (message.descriptors.empty())
        return answer(client, EMFILE);
    channels_.try_emplace(
        name, std::move(message.descriptors[0]), poller_,
        [this, name](u32) {
            if (!os::has_hung_up(channels_.at(name).descriptor))
                return;
            manager_.close(name);
            channels_.erase(ChannelId{name});
        },
        EPOLLRDHUP);
    manager_.open(name);
    return answer(client, 0);
}

bool Hub::run_cm_command(Client& client, Message& message) {
    CmCall call{};
    if (!message.take(call))
        return false;
    const ConnectionManager::Result result = manager_.run(call, message.body);
    const bool answered =
        answer(client, result.error, joined(bytes_of(result.tokens), result.response));
    gsi_.deliver(manager_);
    return answered;
}

} // namespace nohca::process
