// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: the control verbs of CQs, SRQs and QPs.
#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;
using hw::QpField;

namespace {

hw::RingShape shape_from(nohca_shape shape) {
    return {shape.depth, shape.stride};
}

CqConfig config_from(const nohca_cq_config& config) {
    return {.entries = config.entries,
            .completion_vector = config.completion_vector,
            .context = hw::ContextNum{config.context},
            .flags = Flags<hw::CqFlag>::from_bits(config.flags),
            .address = config.address,
            .shape = shape_from(config.shape)};
}

SrqConfig config_from(const nohca_srq_config& config) {
    return {.pd = hw::PdNum{config.pd},
            .capacity = {config.max_requests, config.max_sges, 0},
            .limit = config.limit,
            .xrc_domain = hw::PdNum{config.xrc_domain},
            .cq = config.cq,
            .owner = config.owner,
            .address = config.address,
            .shape = shape_from(config.shape)};
}

QpConfig config_from(const nohca_qp_config& config) {
    const nohca_qp_caps& caps = config.caps;
    return {.type = narrowed<hw::QpType>(config.type),
            .pd = hw::PdNum{config.pd},
            .send_cq = config.send_cq,
            .receive_cq = config.receive_cq,
            .srq = config.srq,
            .send = {caps.send_requests, caps.send_sges, caps.inline_bytes},
            .receive = {caps.receive_requests, caps.receive_sges, 0},
            .signal_all = config.signal_all,
            .address = config.address,
            .send_shape = shape_from(config.send),
            .receive_shape = shape_from(config.receive),
            .send_owner = config.send_owner,
            .receive_owner = config.receive_owner};
}

Result<hw::QpAttributes> attributes_from(const Device& device, const nohca_qp_attr& attr,
                                         Flags<QpField> fields) {
    // There is one port, and one P_Key.
    if ((fields.has(QpField::port) && attr.port != 1) ||
        (fields.has(QpField::pkey_index) && attr.pkey_index != 0))
        return fail(Errno::invalid);
    hw::AddressVector path{};
    if (fields.has(QpField::path))
        path = NOHCA_TRY(address_from(device, attr.path));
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
                            .notify_drained = attr.notify_drained};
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
                       .draining = from.draining != 0};
    array_to(attr.path.destination, from.path.destination);
    array_to(attr.path.destination_mac, from.path.destination_mac);
    return attr;
}

} // namespace

int nohca_core_cq_check(nohca_core* core, const nohca_cq_config* config, u64* bytes) {
    return to_c(Cq::check_user(*core, config_from(*config)), [&](u64 size) { *bytes = size; });
}

int nohca_core_cq_create(nohca_core* core, nohca_cq_config* config, const nohca_core_pages* pages,
                         void* owner, nohca_core_cq** cq) {
    const auto start = [&](Cq& made) {
        return to_c(made.create(config_from(*config), pages),
                    [&](u32 entries) { config->entries = entries; });
    };
    return create_for_c(cq, start, *core, owner);
}

void nohca_core_cq_destroy(nohca_core_cq* cq) {
    unmake(cq);
}

int nohca_core_cq_resize(nohca_core_cq* cq, const nohca_cq_config* config,
                         const nohca_core_pages* pages) {
    return to_c(cq->resize(config_from(*config), *pages));
}

u32 nohca_core_cq_number(const nohca_core_cq* cq) {
    return raw(cq->number());
}

int nohca_core_cq_moderate(nohca_core_cq* cq, u16 count, u16 period_us) {
    return to_c(cq->moderate(count, period_us));
}

int nohca_core_srq_check(nohca_core* core, const nohca_srq_config* config, u64* bytes) {
    return to_c(Srq::check_user(*core, config_from(*config)),
                [&](const queues::WorkLayout& layout) { *bytes = layout.shape.bytes(); });
}

int nohca_core_srq_create(nohca_core* core, nohca_srq_config* config, const nohca_core_pages* pages,
                          void* owner, nohca_core_srq** srq) {
    const auto start = [&](Srq& made) {
        return to_c(made.create(config_from(*config), pages), [&](queues::WorkCapacity granted) {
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

int nohca_core_srq_resize(nohca_core_srq* srq, const nohca_srq_config* config,
                          const nohca_core_pages* pages) {
    return to_c(srq->resize(config_from(*config), pages));
}

int nohca_core_srq_arm(nohca_core_srq* srq, u32 limit) {
    return to_c(srq->arm(limit));
}

int nohca_core_srq_query(nohca_core_srq* srq, u32* max_requests, u32* max_sges, u32* limit) {
    return to_c(srq->query(), [&](const Srq::Status& status) {
        *max_requests = status.capacity.requests;
        *max_sges = status.capacity.sges;
        *limit = status.limit;
    });
}

int nohca_core_qp_check(nohca_core* core, const nohca_qp_config* config, u64* bytes) {
    return to_c(Qp::check_user(*core, config_from(*config)),
                [&](const queues::QpLayout& layout) { *bytes = layout.bytes(); });
}

int nohca_core_qp_create(nohca_core* core, nohca_qp_config* config, const nohca_core_pages* pages,
                         void* owner, nohca_core_qp** qp) {
    const auto start = [&](Qp& made) {
        return to_c(made.create(config_from(*config), pages), [&](const queues::QpLayout& layout) {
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

int nohca_core_qp_modify(nohca_core_qp* qp, const nohca_qp_attr* attr, u32 mask) {
    const auto fields = Flags<QpField>::from_bits(mask);
    const auto attributes = attributes_from(qp->device(), *attr, fields);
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
