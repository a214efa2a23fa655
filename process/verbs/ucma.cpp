// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// /dev/infiniband/rdma_cm. The hub runs its commands: this adds what only the caller's process
// knows.
#include <rdma/rdma_user_cm.h>

#include "entry.hpp"
#include "process/preload/descriptors.hpp"
#include "state.hpp"

namespace nohca::process {
namespace {

template <class T>
T command_in(ConstBytes body) {
    T command{};
    Call::fill(bytes_of(command), body);
    return command;
}

/// Where the program wants the response.
std::byte* response_of(u32 command, ConstBytes body) {
    // In each of the others that has one, it comes first.
    const u64 address = command == RDMA_USER_CM_CMD_CREATE_ID
                            ? command_in<rdma_ucm_create_id>(body).response
                            : command_in<u64>(body);
    return std::bit_cast<std::byte*>(address);
}

hw::Gid source_for(const rdma_ucm_resolve_addr& command) {
    const auto destination = command_in<Endpoint>(bytes_of(command.dst_addr));
    if (!destination.is_ip())
        throw Refusal{EAFNOSUPPORT};
    if (destination.is_wildcard())
        return destination.family() == AF_INET ? ipv4_loopback : ipv6_loopback;
    // The hub tells whether that is a failure: a group, or another container's address, needs no
    // route.
    return source_towards(destination.gid()).value_or(hw::Gid{});
}

u32 option_in(const rdma_ucm_set_option& command) {
    if (command.optlen == sizeof(u8))
        return *std::bit_cast<const u8*>(command.optval);
    return command.optlen == sizeof(u32)
               ? load_from<u32>(std::bit_cast<const std::byte*>(command.optval))
               : 0;
}

/// Only each time that their number has doubled, since it looks at every descriptor.
void forget_closed_channels(State& state) {
    if (state.cm_channels.size() < 2 * state.cm_channels_kept + 64)
        return;
    std::set<ChannelId> open;
    for (int descriptor = 0; descriptor < role_limit(); ++descriptor) {
        if (role_of(descriptor) != Role::other)
            open.insert(state.cm_channels.extract(ChannelId{identity_of(descriptor)}));
    }
    state.cm_channels = std::move(open);
    state.cm_channels_kept = state.cm_channels.size();
}

void take_token(int channel) {
    char token = 0;
    recv(channel, &token, sizeof(token), MSG_DONTWAIT);
}

} // namespace

int open_ucma() {
    return guarded([] {
        State& state = State::get();
        auto [programs, hubs] = os::packet_pair();
        os::check(fcntl(programs.get(), F_SETFL, 0), "fcntl");
        const int descriptor = programs.get();
        const ChannelId channel{identity_of(descriptor)};

        const std::scoped_lock lock(state.hub_lock);
        require(-static_cast<int>(
            state.call_hub({Word::cm_channel}, bytes_of(channel), std::array{hubs.get()})
                .head.value));
        forget_closed_channels(state);
        state.cm_channels.insert(channel);
        set_role(descriptor, Role::ucma);
        programs.release();
        return descriptor;
    });
}

bool looks_like_ucma(const void* bytes, size_t length) {
    constexpr u32 commands = 32;
    if (length < sizeof(rdma_ucm_cmd_hdr) || length > 512 || !bytes)
        return false;
    const auto head = load_from<rdma_ucm_cmd_hdr>(static_cast<const std::byte*>(bytes));
    // What programs write to an eventfd has no body.
    return head.cmd < commands && head.in != 0 && sizeof(head) + head.in == length;
}

std::optional<int> call_ucma(int descriptor, ConstBytes command, Unread unread) {
    const auto head = load_from<rdma_ucm_cmd_hdr>(command.data());
    const ConstBytes body = command.subspan(sizeof(head));
    return guarded([&]() -> std::optional<int> {
        State& state = State::get();
        CmCall call{.channel = ChannelId{identity_of(descriptor)},
                    .process = static_cast<u32>(getpid())};
        const std::scoped_lock lock(state.hub_lock);
        if (!state.cm_channels.contains(call.channel))
            return std::nullopt;

        int former = -1;
        if (head.cmd == RDMA_USER_CM_CMD_RESOLVE_ADDR) {
            call.source = source_for(command_in<rdma_ucm_resolve_addr>(body));
        } else if (head.cmd == RDMA_USER_CM_CMD_SET_OPTION) {
            call.option = option_in(command_in<rdma_ucm_set_option>(body));
        } else if (head.cmd == RDMA_USER_CM_CMD_DESTROY_ID) {
            call.option = unread == Unread::refuse ? 1 : 0;
        } else if (head.cmd == RDMA_USER_CM_CMD_MIGRATE_ID) {
            former = static_cast<int>(command_in<rdma_ucm_migrate_id>(body).fd);
            call.former = ChannelId{identity_of(former)};
        }

        Message answer = state.call_hub({Word::cm_command}, joined(bytes_of(call), command));
        CmAnswer tokens{};
        answer.take(tokens);
        if (tokens.port_error != 0)
            explain_port_error(tokens.port_error);
        if (tokens.channel_has_spare)
            take_token(descriptor);
        if (tokens.former_has_spare)
            take_token(former);
        if (!answer.body.empty())
            Call::fill({response_of(head.cmd, body), head.out}, answer.body);
        return -static_cast<int>(answer.head.value);
    });
}

} // namespace nohca::process
