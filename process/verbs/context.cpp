// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A context's start and end, its event files, and the table of commands.
#include <cstdio>
#include <cstring>

#include <infiniband/verbs.h>

#include "objects.hpp"
#include "process/preload/descriptors.hpp"

namespace nohca::process {
namespace {

constexpr u32 extended(u32 command) {
    return IB_USER_VERBS_CMD_FLAG_EXTENDED | command;
}

constexpr auto handlers = std::to_array<std::pair<u32, Handler*>>({
    {IB_USER_VERBS_CMD_REG_MR, reg_mr},
    {IB_USER_VERBS_CMD_DEREG_MR, dereg_mr},
    {IB_USER_VERBS_CMD_REREG_MR, rereg_mr},
    {IB_USER_VERBS_CMD_ALLOC_MW, alloc_mw},
    {IB_USER_VERBS_CMD_DEALLOC_MW, dealloc_mw},
    {IB_USER_VERBS_CMD_QUERY_DEVICE, query_device},
    {query_device_command, query_device},
    {IB_USER_VERBS_CMD_QUERY_PORT, query_port},
    {IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd},
    {IB_USER_VERBS_CMD_DEALLOC_PD, dealloc_pd},
    {IB_USER_VERBS_CMD_OPEN_XRCD, open_xrcd},
    {IB_USER_VERBS_CMD_CLOSE_XRCD, close_xrcd},
    {IB_USER_VERBS_CMD_CREATE_AH, create_ah},
    {IB_USER_VERBS_CMD_DESTROY_AH, destroy_ah},
    {IB_USER_VERBS_CMD_CREATE_CQ, create_cq},
    {extended(IB_USER_VERBS_EX_CMD_CREATE_CQ), create_cq_ex},
    {IB_USER_VERBS_CMD_RESIZE_CQ, resize_cq},
    {extended(IB_USER_VERBS_EX_CMD_MODIFY_CQ), modify_cq},
    {IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, req_notify_cq},
    {IB_USER_VERBS_CMD_DESTROY_CQ, destroy_cq},
    {IB_USER_VERBS_CMD_CREATE_SRQ, create_srq},
    {IB_USER_VERBS_CMD_CREATE_XSRQ, create_xsrq},
    {IB_USER_VERBS_CMD_MODIFY_SRQ, modify_srq},
    {IB_USER_VERBS_CMD_QUERY_SRQ, query_srq},
    {IB_USER_VERBS_CMD_DESTROY_SRQ, destroy_srq},
    {IB_USER_VERBS_CMD_CREATE_QP, create_qp},
    {extended(IB_USER_VERBS_EX_CMD_CREATE_QP), create_qp_ex},
    {IB_USER_VERBS_CMD_OPEN_QP, open_qp},
    {IB_USER_VERBS_CMD_MODIFY_QP, modify_qp},
    {extended(IB_USER_VERBS_EX_CMD_MODIFY_QP), modify_qp_ex},
    {IB_USER_VERBS_CMD_QUERY_QP, query_qp},
    {IB_USER_VERBS_CMD_DESTROY_QP, destroy_qp},
    {IB_USER_VERBS_CMD_ATTACH_MCAST, attach_mcast},
    {IB_USER_VERBS_CMD_DETACH_MCAST, detach_mcast},
});

} // namespace

Context::Context(nohca_host& adapter, const os::Descriptor& status, u32 first_handle)
    : host(adapter), status_(status), next_handle_(first_handle) {}

Context::~Context() {
    host.remove(*this);
    // Newer objects use older ones, but for a re-registered MR's PD and a bound MW's MR.
    for (size_t before = 0; std::exchange(before, objects_.size()) != objects_.size();) {
        for (auto next = objects_.end(); next != objects_.begin();) {
            Object& object = *(--next)->second;
            try {
                if (object.users == 0) {
                    object.let_go();
                    next = objects_.erase(next);
                }
            } catch (const Refusal&) {
                continue;
            }
        }
    }
    nohca_core_context_destroy(core_context_);
}

void Context::run(u32 command, const Call& call) {
    host.follow_addresses();
    if (command == IB_USER_VERBS_CMD_GET_CONTEXT)
        return open(call);
    if (command != query_device_command)
        opened();
    if (command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL)
        return create_channel(call);
    const auto* found = std::ranges::find(handlers, command, &std::pair<u32, Handler*>::first);
    if (found == handlers.end())
        throw Refusal{EOPNOTSUPP};
    found->second(*this, call);
}

nohca_core_context* Context::opened() const {
    if (!core_context_)
        throw Refusal{EINVAL};
    return core_context_;
}

void Context::open(const Call& call) {
    if (core_context_ || call.core_out.size() < sizeof(ib_uverbs_get_context_resp))
        throw Refusal{EINVAL};
    require(nohca_core_context_create(core(), geteuid(), getpid(), &core_context_));
    doorbell_ = u64{number()} * getpagesize();
    async_events_ = std::make_shared<EventFile>(host.board, sizeof(ib_uverbs_async_event_desc));
    status_->alive = 1;
    host.add(*this);
    if (!host.is_alive())
        status_->alive = 0;
    sync_clock();

    nohca_ib_alloc_ucontext_resp response{};
    nohca_core_context_describe(core_context_, &response);
    response.flags = NOHCA_IB_CONTEXT_WAKE_BY_CALL | NOHCA_IB_CONTEXT_POLL_BY_CALL;
    call.respond(ib_uverbs_get_context_resp{static_cast<u32>(async_events_->descriptor()),
                                            host.caps.completion_vectors});
    call.respond_for_driver(response);
}

u64 Context::sync_clock() {
    u64 now = 0;
    u64 wall_offset = 0;
    if (nohca_core_read_clock(core(), &now, &wall_offset) == 0)
        status_->wall_clock_offset = wall_offset;
    return now;
}

void Context::create_channel(const Call& call) {
    std::erase_if(channels_, [](const auto& each) { return each->is_closed(); });
    channels_.push_back(std::make_shared<EventFile>(host.board, sizeof(ib_uverbs_comp_event_desc)));
    call.respond(
        ib_uverbs_create_comp_channel_resp{static_cast<u32>(channels_.back()->descriptor())});
}

std::shared_ptr<EventFile> Context::channel(int descriptor) const {
    const auto found = std::ranges::find(channels_, identity_of(descriptor), &EventFile::identity);
    if (found == channels_.end())
        throw Refusal{EBADF};
    return *found;
}

nohca_path Context::resolve(nohca_path path) const {
    const Directory& directory = host.board.directory();
    const Card& card = host.board.card();
    if (!path.has_grh || path.source_index >= max_addresses)
        throw Refusal{EINVAL};
    if (path.source_index >= card.address_count)
        throw Refusal{ENODATA};
    const hw::Gid& source = card.addresses[path.source_index].gid;
    const auto destination = std::bit_cast<hw::Gid>(path.destination);
    if (hw::is_ipv4(source) != hw::is_ipv4(destination))
        throw Refusal{EINVAL};
    if (!directory.has(destination) && !is_group(destination)) {
        if (is_loopback(source) || source == link_local_gid(card.mac) || is_loopback(destination))
            throw Refusal{ENETUNREACH};
        if (const Result<hw::Gid> route = source_towards(destination); !route)
            throw Refusal{raw(route.error())};
        if (const int error = directory.port_errors[path.source_index]) {
            explain_port_error(error);
            throw Refusal{error};
        }
    }
    // For another machine the kernel finds the next hop, and only a capture shows this.
    std::ranges::copy(directory.card_for(destination).mac, path.destination_mac);
    path.hop_limit = route_hop_limit;
    return path;
}

void Context::hear_of_death() {
    __atomic_store_n(&status_->alive, 0, __ATOMIC_SEQ_CST);
    async_events_->add({.event_type = IBV_EVENT_DEVICE_FATAL});
}

void Context::hear_of_port(bool active) {
    async_events_->add(
        {.element = 1, .event_type = active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
}

void explain_port_error(int error) {
    std::fprintf(stderr,
                 "nohca: this fabric cannot reach other machines without UDP port 4791: %s\n",
                 std::strerror(error));
}

void refuse_sharing(const char* what) {
    static const char* said = nullptr;
    if (std::exchange(said, what) != what)
        std::fprintf(stderr,
                     "nohca: %s, since under nohca run each process has an adapter of its own\n",
                     what);
    throw Refusal{EOPNOTSUPP};
}

} // namespace nohca::process
