// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The names of states, statuses, rights and the like. For the provider and the nohca program.
#pragma once

#include <nohca/hw/diagnostics.hpp>

namespace nohca::words {

/// Any value may come from an adapter or a process, so none is out of range.
template <size_t size>
constexpr const char* pick(const std::array<const char*, size>& names, u64 index) {
    return index < size && names[index] ? names[index] : "unknown";
}

constexpr const char* name_of(hw::QpState state) {
    return pick(std::array{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}, raw(state));
}

constexpr const char* name_of(hw::QpType type) {
    constexpr std::array<const char*, 11> names{nullptr, "GSI",      "RC",         "UC",
                                                "UD",    nullptr,    nullptr,      nullptr,
                                                "raw",   "XRC send", "XRC receive"};
    return type == hw::QpType::tag_list ? "tag list" : pick(names, raw(type));
}

/// By value, as enum ibv_wc_status has them after IBV_WC_.
inline constexpr std::array status_names{"SUCCESS",
                                         "LOC_LEN_ERR",
                                         "LOC_QP_OP_ERR",
                                         "LOC_EEC_OP_ERR",
                                         "LOC_PROT_ERR",
                                         "WR_FLUSH_ERR",
                                         "MW_BIND_ERR",
                                         "BAD_RESP_ERR",
                                         "LOC_ACCESS_ERR",
                                         "REM_INV_REQ_ERR",
                                         "REM_ACCESS_ERR",
                                         "REM_OP_ERR",
                                         "RETRY_EXC_ERR",
                                         "RNR_RETRY_EXC_ERR",
                                         "LOC_RDD_VIOL_ERR",
                                         "REM_INV_RD_REQ_ERR",
                                         "REM_ABORT_ERR",
                                         "INV_EECN_ERR",
                                         "INV_EEC_STATE_ERR",
                                         "FATAL_ERR",
                                         "RESP_TIMEOUT_ERR",
                                         "GENERAL_ERR",
                                         "TM_ERR",
                                         "TM_RNDV_INCOMPLETE"};
static_assert(status_names.size() == raw(hw::CompletionStatus::rendezvous_incomplete) + 1);

constexpr const char* name_of(hw::CompletionStatus status) {
    return pick(status_names, raw(status));
}

/// By value, as `nohca fault` takes them.
inline constexpr std::array fault_names{
    "none",     "loss",       "delay",           "reorder",   "duplicate",
    "corrupt",  "rate",       "partition",       "link-down", "fail-request",
    "rnr",      "cq-overrun", "mailbox-timeout", "fatal",     "fail-late",
    "ack-loss", "shuffle",    "slow-paging"};
static_assert(fault_names.size() == raw(hw::last_fault) + 1);

constexpr const char* name_of(hw::FaultKind kind) {
    return pick(fault_names, raw(kind));
}

constexpr const char* name_of(hw::Stall stall) {
    return pick(std::array{"none", "answer", "window", "wire", "rnr", "page-fault", "rate-limit",
                           "congestion"},
                raw(stall));
}

constexpr const char* name_of(hw::ArmKind kind) {
    return pick(std::array{"no", "solicited", "yes"}, raw(kind));
}

/// What the reason in a connection manager's REJ means, where rdma_cm and ib_cm give it.
constexpr const char* reject_reason(u32 reason) {
    switch (reason) {
    case 1:
        return "no QP is available";
    case 3:
    case 27:
        return "resources are lacking";
    case 4:
        return "the other end has given up waiting, or its program has ended";
    case 6:
        return "the connection is not known";
    case 8:
        return "nothing listens on that port";
    case 10:
        return "that QP is still known from an earlier connection";
    case 12:
        return "the port does not have the GID";
    case 26:
        return "the path MTU is not supported";
    case 28:
        return "the program has called rdma_reject, or has destroyed its id or its listener";
    default:
        return "see enum ib_cm_rej_reason";
    }
}

constexpr const char* name_of(hw::Action action) {
    switch (action) {
    case hw::Action::answer:
        return "answer";
    case hw::Action::packet:
        return "packet";
    case hw::Action::post_send:
        return "ibv_post_send";
    case hw::Action::post_receive:
        return "ibv_post_recv";
    case hw::Action::modify_qp:
        return "ibv_modify_qp";
    case hw::Action::create_ah:
        return "ibv_create_ah";
    case hw::Action::register_region:
        return "ibv_reg_mr";
    case hw::Action::reregister_region:
        return "ibv_rereg_mr";
    case hw::Action::create_cq:
        return "ibv_create_cq";
    case hw::Action::resize_cq:
        return "ibv_resize_cq";
    case hw::Action::create_qp:
        return "ibv_create_qp";
    case hw::Action::create_srq:
        return "ibv_create_srq";
    case hw::Action::modify_srq:
        return "ibv_modify_srq";
    case hw::Action::create_wq:
        return "ibv_create_wq";
    case hw::Action::connect:
        return "connect";
    case hw::Action::disconnect:
        return "disconnect";
    }
    return pick(std::array{"write", "write", "send", "send", "read", "compare-and-swap",
                           "fetch-and-add", "local invalidate", "window bind", "send",
                           "fast registration", "flush", "atomic write", "indirect key",
                           "segmented send", "tag addition", "tag deletion", "tag sync"},
                raw(action));
}

constexpr const char* name_of(hw::Detail detail) {
    return pick(
        std::array{"no reason is given", "it does not know the command", "no such object exists",
                   "a size is out of range", "the memory is badly described, or out of its reach",
                   "the flags do not go together", "the QP cannot make that move",
                   "an attribute is out of range",
                   "the source GID is missing, or of the other IP version", "it is out of memory",
                   "it has as many as it can hold", "the object is still in use",
                   "an object belongs to another context", "only the kernel may do that",
                   "it cannot reach the memory. Behind an IOMMU, a guest can have 65,535 DMA "
                   "mappings: register less, or use huge pages"},
        raw(detail));
}

/// What a command does, to follow "refused to".
constexpr const char* name_of(hw::Opcode opcode) {
    using enum hw::Opcode;
    struct Name {
        hw::Opcode opcode;
        const char* text;
    };
    constexpr auto names = std::to_array<Name>({
        {set_port, "configure the port"},
        {set_gid, "set a GID"},
        {create_context, "open a context"},
        {destroy_context, "close a context"},
        {create_pd, "allocate a PD"},
        {destroy_pd, "free a PD"},
        {create_key, "make a region or a window"},
        {destroy_key, "destroy a region or a window"},
        {replace_region, "register a region again"},
        {create_cq, "create a CQ"},
        {destroy_cq, "destroy a CQ"},
        {resize_cq, "resize a CQ"},
        {create_srq, "create an SRQ"},
        {destroy_srq, "destroy an SRQ"},
        {resize_srq, "resize an SRQ"},
        {arm_srq, "arm an SRQ"},
        {create_qp, "create a QP"},
        {destroy_qp, "destroy a QP"},
        {modify_qp, "modify a QP"},
        {attach_multicast, "join a multicast group"},
        {detach_multicast, "leave a multicast group"},
        {create_rule, "create a flow"},
        {destroy_rule, "destroy a flow"},
        {spread_qp, "set up RSS"},
        {set_fault, "set a fault"},
        {clear_fault, "clear a fault"},
        {set_link_rate, "set the link's rate"},
    });
    for (const Name& name : names) {
        if (name.opcode == opcode)
            return name.text;
    }
    return "run a command";
}

/// By bit.
inline constexpr std::array<const char*, 9> access_names{
    "local write", "remote write", "remote read", "remote atomic", "window bind",
    "zero-based",  nullptr,        nullptr,       "flush"};

/// By bit, as enum ibv_qp_attr_mask has them.
inline constexpr std::array qp_field_names{"IBV_QP_STATE",
                                           "IBV_QP_CUR_STATE",
                                           "IBV_QP_EN_SQD_ASYNC_NOTIFY",
                                           "IBV_QP_ACCESS_FLAGS",
                                           "IBV_QP_PKEY_INDEX",
                                           "IBV_QP_PORT",
                                           "IBV_QP_QKEY",
                                           "IBV_QP_AV",
                                           "IBV_QP_PATH_MTU",
                                           "IBV_QP_TIMEOUT",
                                           "IBV_QP_RETRY_CNT",
                                           "IBV_QP_RNR_RETRY",
                                           "IBV_QP_RQ_PSN",
                                           "IBV_QP_MAX_QP_RD_ATOMIC",
                                           "IBV_QP_ALT_PATH",
                                           "IBV_QP_MIN_RNR_TIMER",
                                           "IBV_QP_SQ_PSN",
                                           "IBV_QP_MAX_DEST_RD_ATOMIC",
                                           "IBV_QP_PATH_MIG_STATE",
                                           "IBV_QP_CAP",
                                           "IBV_QP_DEST_QPN"};

} // namespace nohca::words
