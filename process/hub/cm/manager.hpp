// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The fabric's connection manager: what ucma and rdma_cm are in the kernel.
#pragma once

#include <functional>

#include "ports.hpp"

namespace nohca::process {

class ConnectionManager final : Connections::Users, Pinned {
public:
    struct Result {
        int error;
        CmAnswer tokens;
        std::vector<std::byte> response;
    };

    /// Of ids and of memberships, each.
    static constexpr size_t limit = Connections::limit;

    /// `wake` is to put a token into a channel's socket.
    ConnectionManager(const Directory& directory, Connections::Wire& wire,
                      std::function<void(ChannelId)> wake, u32 seed);

    /// False if there is one of that name.
    bool open(ChannelId name);
    void close(ChannelId name);
    /// `command` is what the program has written, with its head.
    Result run(const CmCall& call, ConstBytes command);

    /// Those that have an address of that device or a wildcard, listeners first.
    std::vector<CmIdSummary> summaries(u32 device) const;
    Connections& connections() { return connections_; }
    /// With the port's values, for a datagram or a new route.
    Path path_between(const hw::Gid& own, const hw::Gid& peer) const;

private:
    struct Failure {
        int error;
    };

    struct Membership {
        Id* id;
        u32 events_reported;
    };

    /// The command that is being run.
    struct Command {
        /// Older libraries send shorter ones, and the rest counts as zeroes.
        template <class T>
        T as() const {
            T command{};
            std::ranges::copy(body.first(std::min(body.size(), sizeof(T))),
                              bytes_of(command).begin());
            return command;
        }
        void respond(ConstBytes bytes) {
            response.insert(response.end(), bytes.begin(), bytes.end());
        }

        const CmCall& call;
        Channel& channel;
        ConstBytes body;
        std::vector<std::byte> response;
        int port_error = 0;
    };

    static void require(bool condition, int error = EINVAL) {
        if (!condition)
            throw Failure{error};
    }

    // manager.cpp: ids and their events.
    void dispatch(u32 code, Command& command);
    Id& find(const Channel& channel, u32 handle);
    Id& add_id(Channel& channel, u16 port_space, ibv_qp_type type);
    void destroy(Id& id);
    /// The caller fills in the rest.
    rdma_ucm_event_resp& post(Id& id, CmEvent event, int status = 0);
    void signal(Channel& channel);
    bool has_spare_token(ChannelId name);
    void create_id(Command& command);
    void destroy_id(Command& command);
    void get_event(Command& command);
    void migrate(Command& command);
    void set_option(Command& command);

    // addressing.cpp
    void bind(Id& id, const Endpoint& address);
    void bind_address(Command& command);
    void resolve_address(Command& command);
    /// Returns an errno.
    int choose_source(Id& id, Command& command) const;
    void resolve_route(Command& command);
    void join_group(Command& command);
    void leave_group(Command& command);

    // connecting.cpp
    void listen(Command& command);
    void connect(Command& command);
    void accept(Command& command);
    void reject(Command& command);
    void notify(Command& command);
    Connection& connection_of(const Command& command, u32 handle);
    Reception hear_request(Connection& connection, const Offer& offer) override;
    void hear(Id& owner, Connections::News news, int status, const Offer& offer) override;

    // queries.cpp
    void query(Command& command);
    void describe_qp(Command& command);
    ib_uverbs_ah_attr address_vector(const Path& path) const;

    const Directory& directory_;
    std::function<void(ChannelId)> wake_;
    Connections connections_;
    Ports ports_;
    std::map<ChannelId, Channel> channels_;
    std::map<u32, Id> ids_;
    std::map<u32, Membership> memberships_;
    u32 last_handle_ = 0;
};

/// The Q_Key of all that rdma_cm sets up.
inline constexpr u32 rdma_udp_qkey = 0x01234567;

} // namespace nohca::process
