// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: the control verbs of CQs, SRQs and QPs.
#include "api.hpp"
#include "steering.hpp"

using namespace nohca;
using namespace nohca::driver;
using hw::QpField;

namespace {

// A QP's creation flags, as in verbs.
constexpr u32 blocks_own_multicast = 1 << 1;
constexpr u32 strips_vlan = 1 << 9;

CqConfig config_from(const nohca_cq_config& config) {
    return {.entries = config.entries,
            .completion_vector = config.completion_vector,
            .context = hw::ContextNum{config.context},
            .flags = Flags<CqOption>::from_bits(config.flags)};
}

SrqConfig config_from(const nohca_srq_config& config) {
    return {.type = narrowed<SrqType>(config.type),
            .pd = hw::PdNum{config.pd},
            .capacity = {config.max_requests, config.max_sges, 0},
            .xrc_domain = hw::PdNum{config.xrc_domain},
            .cq = config.cq,
            .max_tags = config.max_tags};
}

QpConfig config_from(const nohca_qp_config& config) {
    const auto type = narrowed<hw::QpType>(config.type);
    const nohca_qp_caps caps = type == hw::QpType::xrc_receive ? nohca_qp_caps{} : config.caps;
    return {.type = type,
            .pd = hw::PdNum{config.pd},
            .send_cq = config.send_cq,
            .receive_cq = config.receive_cq,
            .srq = config.srq,
            .send = {caps.send_requests, caps.send_sges, caps.inline_bytes},
            .receive = {caps.receive_requests, caps.receive_sges, 0},
            .signal_all = config.signal_all,
            .blocks_own_multicast = (config.flags & blocks_own_multicast) != 0};
}

Result<queues::QpLayout> create_qp(Qp& qp, const nohca_qp_config& config,
                                   const nohca_ib_create_qp* request) {
    if ((config.flags & ~(blocks_own_multicast | strips_vlan)) != 0 || (config.table && !request))
        return fail(Errno::unsupported);
    // An XRC receive QP has no rings, and so an empty request.
    if (request && config.type == raw(hw::QpType::xrc_receive) && is_zero(bytes_of(*request)))
        request = nullptr;

    const queues::QpLayout layout = NOHCA_TRY(qp.create(config_from(config), request));
    if ((config.flags & strips_vlan) != 0)
        NOHCA_TRY(strip_vlan(qp, true));
    if (config.table && request)
        NOHCA_TRY(spread(qp, {config.table, config.table_size}, std::to_array(request->hash_key),
                         request->hash_fields));
    return layout;
}

Result<hw::QpAttributes> attributes_from(const Device& device, const nohca_qp_attr& attr,
                                         Flags<QpField> fields, const nohca_ib_modify_qp& request) {
    if (!is_zero(bytes_of(request.reserved)))
        return fail(Errno::unsupported);
    // There is one port, and one P_Key.
    if ((fields.has(QpField::port) && attr.port != 1) ||
        (fields.has(QpField::pkey_index) && attr.pkey_index != 0))
        return fail(Errno::invalid);
    hw::AddressVector path{};
    if (fields.has(QpField::path)) {
        path = NOHCA_TRY(address_from(device, attr.path));
        if (hw::replaces_route_hop_limit(request.hop_limit))
            path.hop_limit = request.hop_limit;
    }
    return hw::QpAttributes{.path = path,
                            .remote_qp = hw::QpNum{attr.remote_qp},
                            .qkey = attr.qkey,
                            .send_psn = hw::Psn{attr.send_psn & hw::psn_mask},
                            .receive_psn = hw::Psn{attr.receive_psn & hw::psn_mask},
                            .access = Flags<hw::Access>::from_bits(static_cast<u16>(attr.access)) &
                                      hw::known_access,
                            .state = narrowed<hw::QpState>(attr.state),
                            .current_state = narrowed<hw::QpState>(attr.current_state),
                            .path_mtu = narrowed<hw::Mtu>(attr.path_mtu),
                            .timeout = attr.timeout,
                            .retry_count = attr.retry_count,
                            .rnr_retry = attr.rnr_retry,
                            .min_rnr_timer = attr.min_rnr_timer,
                            .max_reads_out = attr.max_reads_out,
                            .max_reads_in = attr.max_reads_in,
                            .notify_drained = attr.notify_drained,
                            .rate_limit = attr.rate_limit,
                            .max_burst = request.max_burst};
}

nohca_qp_attr attributes_for_c(const hw::QpAttributes& from) {
    nohca_qp_attr attr{.path = {.has_grh = from.path.destination != hw::Gid{},
                                .source_index = from.path.source_index,
                                .traffic_class = from.path.traffic_class,
                                .hop_limit = from.path.hop_limit,
                                .service_level = from.path.service_level,
                                .flow_label = from.path.flow_label},
                       .state = raw(from.state),
                       .current_state = raw(from.current_state),
                       .path_mtu = raw(from.path_mtu),
                       .access = from.access.get().bits(),
                       .port = 1,
                       .remote_qp = raw(from.remote_qp.get()),
                       .qkey = from.qkey,
                       .send_psn = raw(from.send_psn.get()),
                       .receive_psn = raw(from.receive_psn.get()),
                       .timeout = from.timeout,
                       .retry_count = from.retry_count,
                       .rnr_retry = from.rnr_retry,
                       .min_rnr_timer = from.min_rnr_timer,
                       .max_reads_out = from.max_reads_out,
                       .max_reads_in = from.max_reads_in,
                       .notify_drained = from.notify_drained != 0,
                       .draining = from.draining != 0,
                       .rate_limit = from.rate_limit};
    array_to(attr.path.destination, from.path.destination);
    array_to(attr.path.destination_mac, from.path.destination_mac);
    return attr;
}

} // namespace

int nohca_core_cq_create(nohca_core* core, nohca_cq_config* config,
                         const nohca_ib_create_cq* request, void* owner, nohca_core_cq** cq) {
    const auto start = [&](Cq& made) {
        return to_c(made.create(config_from(*config), request),
                    [&](u32 entries) { config->entries = entries; });
    };
    return create_for_c(cq, start, *core, owner);
}

void nohca_core_cq_destroy(nohca_core_cq* cq) {
    unmake(cq);
}

int nohca_core_cq_resize(nohca_core_cq* cq, u32* entries, const nohca_ib_resize* request) {
    return to_c(cq->resize(*entries, request), [&](u32 granted) { *entries = granted; });
}

bool nohca_core_cq_has_timestamps(const nohca_core_cq* cq) {
    return cq->flags().has(hw::CqFlag::timestamps);
}

u32 nohca_core_cq_number(const nohca_core_cq* cq) {
    return raw(cq->number());
}

int nohca_core_cq_moderate(nohca_core_cq* cq, u16 count, u16 period_us) {
    return to_c(cq->moderate(count, period_us));
}

int nohca_core_srq_create(nohca_core* core, nohca_srq_config* config,
                          const nohca_ib_create_srq* request, void* owner, nohca_core_srq** srq) {
    const auto start = [&](Srq& made) {
        return to_c(made.create(config_from(*config), request), [&](queues::WorkCapacity granted) {
            config->max_requests = granted.requests;
            config->max_sges = granted.sges;
        });
    };
    return create_for_c(srq, start, *core, owner);
}

void nohca_core_srq_destroy(nohca_core_srq* srq) {
    unmake(srq);
}

u32 nohca_core_srq_number(const nohca_core_srq* srq) {
    return raw(srq->number());
}

int nohca_core_srq_modify(nohca_core_srq* srq, u32 mask, u32 max_requests, u32 limit,
                          const nohca_ib_resize* request) {
    return to_c(srq->modify(Flags<SrqField>::from_bits(mask), max_requests, limit, request));
}

int nohca_core_srq_query(nohca_core_srq* srq, u32* max_requests, u32* max_sges, u32* limit) {
    return to_c(srq->query(), [&](const Srq::Status& status) {
        *max_requests = status.capacity.requests;
        *max_sges = status.capacity.sges;
        *limit = status.limit;
    });
}

int nohca_core_qp_create(nohca_core* core, nohca_qp_config* config,
                         const nohca_ib_create_qp* request, void* owner, nohca_core_qp** qp) {
    const auto start = [&](Qp& made) {
        return to_c(create_qp(made, *config, request), [&](const queues::QpLayout& layout) {
            config->caps = {.send_requests = layout.send.granted.requests,
                            .receive_requests = layout.receive.granted.requests,
                            .send_sges = layout.send.granted.sges,
                            .receive_sges = layout.receive.granted.sges,
                            .inline_bytes = layout.send.granted.inline_bytes};
        });
    };
    return create_for_c(qp, start, *core, owner);
}

void nohca_core_qp_destroy(nohca_core_qp* qp) {
    unmake(qp);
}

u32 nohca_core_qp_number(const nohca_core_qp* qp) {
    return raw(qp->number());
}

int nohca_core_qp_modify(nohca_core_qp* qp, const nohca_qp_attr* attr, u32 mask,
                         const nohca_ib_modify_qp* request) {
    const auto fields = Flags<QpField>::from_bits(mask);
    const auto attributes =
        attributes_from(qp->device(), *attr, fields, request ? *request : nohca_ib_modify_qp{});
    return attributes ? to_c(qp->modify(fields, *attributes)) : to_c(attributes);
}

int nohca_core_qp_query(nohca_core_qp* qp, nohca_qp_attr* attr) {
    return to_c(qp->query(), [&](const hw::QpAttributes& now) { *attr = attributes_for_c(now); });
}

int nohca_core_qp_attach(nohca_core_qp* qp, const u8* group) {
    return to_c(qp->attach(array_from<hw::Gid>(group)));
}

int nohca_core_qp_detach(nohca_core_qp* qp, const u8* group) {
    return to_c(qp->detach(array_from<hw::Gid>(group)));
}
