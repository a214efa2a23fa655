// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RDMA_VERBS_IOCTL. Most methods are left out, and libibverbs then wraps a write() command in one.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "entry.hpp"
#include "objects.hpp"
#include "state.hpp"

namespace nohca::process {
namespace {

constexpr u32 method_of(u32 object, u32 method) {
    return object << 16 | method;
}

ib_uverbs_gid_entry gid_entry(const Card& card, u32 index) {
    const LocalAddress& address = card.addresses[index];
    // The interface may be one of another container.
    const u32 interface = if_nametoindex(address.interface.data());
    ib_uverbs_gid_entry entry{.gid_index = index,
                              .port_num = 1,
                              .gid_type = IB_UVERBS_GID_TYPE_ROCE_V2,
                              .netdev_ifindex = interface};
    store_to(bytes_of(entry.gid).data(), address.gid);
    return entry;
}

void query_gid(const Card& card, const Attributes& attributes) {
    const u64 index = attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
    if (attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_PORT) != 1 || index >= max_addresses ||
        attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS) != 0)
        throw Refusal{EINVAL};
    if (index >= card.address_count)
        throw Refusal{ENODATA};
    Call::fill(attributes.out(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY),
               bytes_of(gid_entry(card, index)));
}

void query_gid_table(const Card& card, const Attributes& attributes) {
    const u64 count = card.address_count;
    const u64 stride = attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
    const Bytes entries = attributes.out(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
    if (stride == 0 || entries.size() / stride < count ||
        attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS) != 0)
        throw Refusal{EINVAL};
    for (u32 index = 0; index < count; ++index)
        Call::fill(entries.subspan(index * stride, stride), bytes_of(gid_entry(card, index)));
    Call::fill(attributes.out(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES), bytes_of(count));
}

/// Only after this form of the command does libibverbs pass on IBV_ACCESS_RELAXED_ORDERING.
void get_context(Context& context, const Attributes& attributes) {
    ib_uverbs_get_context_resp response{};
    context.run(IB_USER_VERBS_CMD_GET_CONTEXT, {{},
                                                attributes.in(UVERBS_ATTR_UHW_IN),
                                                bytes_of(response),
                                                attributes.out(UVERBS_ATTR_UHW_OUT)});
    Call::fill(attributes.out(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS),
               bytes_of(response.num_comp_vectors));
    Call::fill(attributes.out(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT),
               bytes_of(u64{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS}));
}

/// About this process alone. It is the process's own memory, so there is nothing to keep from it.
void diagnose(Context& context, const Attributes& attributes) {
    std::array<std::byte, NOHCA_DIAGNOSE_BYTES> payload{};
    Call::fill(payload, attributes.in(NOHCA_IB_ATTR_DIAGNOSE_COMMAND));
    const nohca_caller caller{context.number(), geteuid(), static_cast<u32>(getpid()), true};
    require(nohca_core_diagnose(context.core(), &caller,
                                attributes.number(NOHCA_IB_ATTR_DIAGNOSE_OPCODE), payload.data()));
    Call::fill(attributes.out(NOHCA_IB_ATTR_DIAGNOSE_REPLY), payload);
}

bool needs_no_other_object(const ib_uverbs_ioctl_hdr& call, const Attributes& attributes) {
    return call.object_id == UVERBS_OBJECT_DM ||
           (method_of(call.object_id, call.method_id) ==
                method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE) &&
            attributes.number(UVERBS_ATTR_WRITE_CMD) == query_device_command);
}

void run_method(Context& context, u32 method, const Attributes& attributes) {
    switch (method) {
    case method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE):
        return context.run(attributes.number(UVERBS_ATTR_WRITE_CMD),
                           {attributes.in(UVERBS_ATTR_CORE_IN), attributes.in(UVERBS_ATTR_UHW_IN),
                            attributes.out(UVERBS_ATTR_CORE_OUT),
                            attributes.out(UVERBS_ATTR_UHW_OUT)});
    case method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT):
        return get_context(context, attributes);
    case method_of(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC):
        context.opened();
        return attributes.give(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                               context.async_events()->descriptor());
    case method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY):
        return query_gid(context.host.board.card(), attributes);
    case method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE):
        return query_gid_table(context.host.board.card(), attributes);
    case method_of(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT):
        refuse_sharing("a device cannot be imported");
    case method_of(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR):
        return reg_dmabuf_mr(context, attributes);
    case method_of(UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG):
        return reg_dm_mr(context, attributes);
    case method_of(UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR):
        return advise_mr(context, attributes);
    case method_of(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC):
        return alloc_dm(context, attributes);
    case method_of(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE):
        return free_dm(context, attributes);
    case method_of(UVERBS_OBJECT_DM, NOHCA_IB_METHOD_DM_COPY):
        return copy_dm(context, attributes);
    case method_of(NOHCA_IB_OBJECT_DIAGNOSTICS, NOHCA_IB_METHOD_DIAGNOSE):
        return diagnose(context, attributes);
    default:
        throw Refusal{EPROTONOSUPPORT};
    }
}

} // namespace

std::optional<int> call_uverbs(int descriptor, ib_uverbs_ioctl_hdr& call) {
    const u32 method = method_of(call.object_id, call.method_id);
    const bool wakes =
        method == method_of(NOHCA_IB_OBJECT_DOORBELL, NOHCA_IB_METHOD_WAKE) && call.num_attrs == 1;
    return guarded([&]() -> std::optional<int> {
        State& state = State::get();
        Context* context = wakes ? state.known_context(descriptor) : nullptr;
        if (!context) [[unlikely]] {
            const std::scoped_lock lock(state.verbs_lock);
            context = needs_no_other_object(call, Attributes(call))
                          ? state.context_or_stand_in(descriptor)
                          : state.context_for(descriptor);
            if (!context)
                return std::nullopt;
            if (!wakes)
                run_method(*context, method, Attributes(call));
        }
        if (wakes)
            context->wake(hw::Wake{static_cast<u32>(call.attrs[0].data)});
        return 0;
    });
}

} // namespace nohca::process
