// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What processes and other machines say to a fabric's hub. It is the real one, with its sockets, in
// a network namespace of its own.
#include <filesystem>

#include <sched.h>
#include <sys/eventfd.h>

#include "process/hub/hub.hpp"
#include "target.hpp"
#include "tests/sim/board/basics.hpp"

namespace nohca::fuzz {
namespace {

using namespace process;
using Buffer = std::vector<std::byte>;

constexpr ChannelId first_channel{1};
constexpr ChannelId second_channel{2};
constexpr u16 port = 7471;

struct HubMessage {
    Word word;
    u32 value;
    Buffer body;
    u32 sockets = 0; ///< how many it brings
};

Buffer body_of(const auto& item) {
    return joined(bytes_of(item), {});
}

HubMessage cm_command(u32 code, const auto& command, ChannelId channel = first_channel) {
    const CmCall call{
        .channel = channel, .former = first_channel, .source = ipv4_loopback, .option = 1};
    return {Word::cm_command, 0,
            joined(joined(bytes_of(call), bytes_of(rdma_ucm_cmd_hdr{code, sizeof(command)})),
                   bytes_of(command))};
}

__kernel_sockaddr_storage stored(const hw::Gid& address) {
    __kernel_sockaddr_storage storage{};
    store_to(bytes_of(storage).data(), Endpoint::of(address, port));
    return storage;
}

/// Ids are numbered from 1: here a listener, its client, and the one that comes of the request.
std::vector<HubMessage> up_to_a_request(u16 port_space) {
    const rdma_ucm_create_id create{.uid = 7, .ps = port_space};
    return {
        {Word::cm_channel, 0, body_of(first_channel), 1},
        {Word::cm_channel, 0, body_of(second_channel), 1},
        cm_command(RDMA_USER_CM_CMD_CREATE_ID, create),
        cm_command(RDMA_USER_CM_CMD_CREATE_ID, create),
        cm_command(RDMA_USER_CM_CMD_BIND, rdma_ucm_bind{.id = 1, .addr = stored(ipv4_loopback)}),
        cm_command(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{1, 2}),
        cm_command(RDMA_USER_CM_CMD_RESOLVE_ADDR,
                   rdma_ucm_resolve_addr{.id = 2, .dst_addr = stored(ipv4_loopback)}),
        cm_command(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{2, 1}),
        cm_command(RDMA_USER_CM_CMD_CONNECT,
                   rdma_ucm_connect{.conn_param = {.qp_num = 5, .valid = 1}, .id = 2})};
}

std::vector<HubMessage> cm_samples() {
    std::vector<HubMessage> all = up_to_a_request(RDMA_PS_TCP);
    all.push_back(cm_command(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}));
    all.push_back(cm_command(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}, second_channel));
    constexpr hw::Gid group{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 0, 0, 1};
    for (const u32 id : {3, 2, 1, 4}) {
        all.insert(
            all.end(),
            {cm_command(RDMA_USER_CM_CMD_ACCEPT,
                        rdma_ucm_accept{
                            .uid = 9, .conn_param = {.qp_num = 6, .valid = id == 3}, .id = id}),
             cm_command(RDMA_USER_CM_CMD_INIT_QP_ATTR,
                        rdma_ucm_init_qp_attr{.id = id, .qp_state = id}),
             cm_command(RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{.id = id, .option = id - 1}),
             cm_command(RDMA_USER_CM_CMD_NOTIFY, rdma_ucm_notify{id, IBV_EVENT_COMM_EST}),
             cm_command(RDMA_USER_CM_CMD_SET_OPTION,
                        rdma_ucm_set_option{.id = id, .optname = id - 1, .optlen = 1}),
             cm_command(RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{id}),
             cm_command(RDMA_USER_CM_CMD_REJECT, rdma_ucm_reject{.id = id, .private_data_len = 8}),
             cm_command(RDMA_USER_CM_CMD_BIND,
                        rdma_ucm_bind{.id = id, .addr = stored(ipv6_loopback)}),
             cm_command(RDMA_USER_CM_CMD_JOIN_MCAST,
                        rdma_ucm_join_mcast{.id = id, .addr = stored(group)}),
             cm_command(RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{.id = id + 2}),
             cm_command(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.id = id}, second_channel),
             cm_command(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = id})});
    }
    return all;
}

std::vector<HubMessage> other_samples() {
    const hw::Incident incident{.sequence = 1, .kind = hw::IncidentKind::request_failed};
    return {{Word::join, fabric_version, body_of(u32{0})},
            {Word::hold, 0, body_of(Greeting{.address_count = 1}), 1},
            {Word::groups, 1, body_of(true)},
            {Word::link, 1, {}, 2},
            {Word::frame, 0, Buffer(64)},
            {Word::report, 0, body_of(Ledger::Counters{})},
            {Word::incident, 0, body_of(incident)},
            {Word::qp, 0, body_of(hw::QpSummary{})},
            {Word::fault, 0, body_of(hw::Fault{})},
            {Word::reported, 1},
            {Word::cm_ids}};
}

class HubRig : Pinned {
public:
    HubRig() {
        // An edit can make any address, and the hub sends datagrams.
        if (unshare(CLONE_NEWNET) < 0)
            os::check(unshare(CLONE_NEWUSER | CLONE_NEWNET), "a network namespace");
        if (!mkdtemp(fabric_.data()))
            os::throw_errno(fabric_);
    }
    ~HubRig() {
        end();
        std::filesystem::remove_all(fabric_);
    }

    void begin() {
        const Greeting greeting{.mtu = 1500};
        hub_.emplace(fabric_, greeting).hold_for(os::Descriptor(eventfd(0, EFD_CLOEXEC)), greeting);
    }
    void end() {
        clients_ = {};
        kept_.clear();
        hub_.reset();
    }

    void say(size_t who, const HubMessage& message, const Edits& edits = {}) {
        std::optional<Mail>& client = clients_[who];
        if (!client) {
            client = Mail::to_hub(fabric_);
            hub_->turn(0);
        }
        Buffer bytes = joined(bytes_of(Head{message.word, message.value}), message.body);
        edits.apply(Bytes(bytes).first(std::min<size_t>(bytes.size(), 400)),
                    {1, 2, 3, 4, RDMA_PS_UDP, RDMA_PS_IB, AF_INET6});
        const auto head = load_from<Head>(bytes.data());
        // A survey waits for the fuzzer's own answer.
        if (head.word == Word::counter)
            return;
        std::vector<os::Descriptor> theirs;
        std::vector<int> numbers;
        for (u32 count = 0; count < message.sockets; ++count) {
            auto [one, other] = os::packet_pair();
            kept_.push_back(std::move(one));
            numbers.push_back(theirs.emplace_back(std::move(other)).get());
        }
        client->send(Mail::Wait::no, head, ConstBytes(bytes).subspan(sizeof(head)), numbers);
        hub_->turn(0);
        while (client->receive(Mail::Wait::no)) {
        }
        if (!os::try_later())
            client.reset();
    }

    /// Closes one of the clients' sockets, or one that they have passed the other end of.
    void hang_up(size_t which) {
        if (which < clients_.size())
            clients_[which].reset();
        else if (which - clients_.size() < kept_.size())
            kept_[which - clients_.size()] = {};
        hub_->turn(0);
    }

private:
    /// Each input makes and removes the hub's files, which a disk is too slow for.
    std::string fabric_ = "/dev/shm/fuzzed-fabric-XXXXXX";
    std::optional<Hub> hub_;
    std::array<std::optional<Mail>, 2> clients_;
    std::vector<os::Descriptor> kept_;
};

/// The connection manager alone, whose datagrams go through the fuzzer, under its clock.
class CmRig final : public Connections::Wire {
public:
    CmRig() {
        directory_.mtu = 1500;
        directory_.card_count = 1;
        Card& card = directory_.cards[0];
        card.addresses[0].gid = ipv4_loopback;
        card.addresses[1].gid = ipv6_loopback;
        card.address_count = 2;
    }

    void begin() {
        sent_.clear();
        manager_.emplace(directory_, *this, [](ChannelId) {}, 1);
        manager_->open(first_channel);
        manager_->open(second_channel);
    }

    void end() {
        manager_->close(first_channel);
        manager_->close(second_channel);
        for (u32 round = 0; round <= cm_retries + 2; ++round)
            wait(duration_of(24));
        if (manager_->connections().size() != 0)
            sim::complain("a connection has outlived its id and its timers");
    }

    void say(const HubMessage& message, const Edits& edits = {}) {
        if (message.word != Word::cm_command)
            return;
        Buffer command(message.body.begin() + sizeof(CmCall), message.body.end());
        edits.apply(command, {1, 2, 3, 4, RDMA_PS_UDP, RDMA_PS_IB, AF_INET6});
        manager_->run(load_from<CmCall>(message.body.data()), command);
    }

    /// With 0, the latest. It can come again.
    void deliver(size_t age, const Edits& edits) {
        if (age >= sent_.size())
            return;
        auto [path, mad] = sent_[sent_.size() - 1 - age];
        edits.apply(bytes_of(mad), {});
        manager_->connections().receive(manager_->path_between(path.peer, path.own), mad);
    }

    void wait(Time duration) {
        now_ += duration;
        manager_->connections().run_timers();
    }

private:
    bool transmit(const Path& path, const cm::Mad& mad, u32 /*process*/) override {
        sent_.emplace_back(path, mad);
        return false;
    }
    Time now() const override { return now_; }

    Directory directory_{};
    std::optional<ConnectionManager> manager_;
    std::vector<std::pair<Path, cm::Mad>> sent_;
    Time now_ = 0;
};

Move requests(const std::function<void(const HubMessage&)>& say) {
    return {2, [say](size_t sample, const Edits&) {
                std::ranges::for_each(up_to_a_request(sample == 0 ? RDMA_PS_TCP : RDMA_PS_UDP),
                                      say);
            }};
}

} // namespace

Target hub() {
    static HubRig rig;
    const auto says = [](size_t who, const std::vector<HubMessage>& samples) {
        return Move{samples.size(), [who, samples](size_t sample, const Edits& edits) {
                        rig.say(who, samples[sample], edits);
                    }};
    };
    return {[] { rig.begin(); },
            {requests([](const HubMessage& message) { rig.say(0, message); }),
             says(0, cm_samples()),
             says(0, other_samples()),
             says(1, other_samples()),
             {6, [](size_t sample, const Edits&) { rig.hang_up(sample); }}},
            [] { rig.end(); }};
}

Target connections() {
    static CmRig rig;
    static const std::vector<HubMessage> samples = cm_samples();
    return {[] { rig.begin(); },
            {requests([](const HubMessage& message) { rig.say(message); }),
             {samples.size(),
              [](size_t sample, const Edits& edits) { rig.say(samples[sample], edits); }},
             {4, [](size_t sample, const Edits& edits) { rig.deliver(sample, edits); }},
             {1, [](size_t, const Edits&) { rig.deliver(0, {}); }},
             {3, [](size_t sample, const Edits&) { rig.wait(duration_of(17 + 3 * sample)); }}},
            [] { rig.end(); }};
}

} // namespace nohca::fuzz
