// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The device and its port, PDs, XRC domains and address handles.
#include <infiniband/verbs.h>

#include "objects.hpp"

namespace nohca::process {
namespace {

constexpr u8 link_is_up = 5;
constexpr u8 link_is_disabled = 3;

struct Ah final : Object {
    Ah(Context& context, Pd& in, const nohca_path& path) : pd(&in), owner(context.opened()) {
        require(nohca_core_ah_create(context.core(), owner, &path, &vector));
    }
    ~Ah() override { nohca_core_ah_destroy(owner); }

    Used<Pd> pd;
    nohca_core_context* owner;
    nohca_address_vector vector{};
};

/// Those of this process that belong to a file, by its device and inode.
std::weak_ptr<Domain>& domain_of_file(nohca_core* core, int file) {
    static auto& domains =
        *new std::map<std::tuple<nohca_core*, dev_t, ino_t>, std::weak_ptr<Domain>>;
    struct stat status{};
    os::check(fstat(file, &status), "an XRC domain's file");
    std::erase_if(domains, [](const auto& each) { return each.second.expired(); });
    return domains[{core, status.st_dev, status.st_ino}];
}

} // namespace

void query_device(Context& context, const Call& call) {
    const nohca_caps& caps = context.host.caps;
    const auto guid = std::bit_cast<u64>(node_guid(context.host.board.card().mac));
    ib_uverbs_ex_query_device_resp response{
        .base = {.fw_ver = caps.firmware_version,
                 .node_guid = guid,
                 .sys_image_guid = guid,
                 .max_mr_size = caps.max_region_size,
                 .page_size_cap = caps.page_sizes,
                 .vendor_id = NOHCA_PCI_VENDOR,
                 .vendor_part_id = NOHCA_PCI_DEVICE,
                 .max_qp = caps.max_qps,
                 .max_qp_wr = caps.max_work_depth,
                 .device_cap_flags = static_cast<u32>(caps.flags),
                 .max_sge = caps.max_sges,
                 .max_sge_rd = caps.max_sges,
                 .max_cq = caps.max_cqs,
                 .max_cqe = caps.max_cqes,
                 .max_mr = caps.max_keys,
                 .max_pd = caps.max_pds,
                 .max_qp_rd_atom = caps.max_reads,
                 .max_res_rd_atom = caps.max_total_reads,
                 .max_qp_init_rd_atom = caps.max_reads,
                 .atomic_cap = IBV_ATOMIC_HCA,
                 .max_mw = caps.max_keys,
                 .max_mcast_grp = caps.max_groups,
                 .max_mcast_qp_attach = caps.max_group_members,
                 .max_total_mcast_qp_attach = caps.max_attachments,
                 .max_ah = caps.max_ahs,
                 .max_srq = caps.max_srqs,
                 .max_srq_wr = caps.max_work_depth,
                 .max_srq_sge = caps.max_sges,
                 .max_pkeys = 1,
                 .local_ca_ack_delay = caps.ack_delay,
                 .phys_port_cnt = 1},
        .odp_caps = {caps.odp_general, {caps.odp_reliable, caps.odp_uc, caps.odp_ud}},
        .timestamp_mask = ~u64{0},
        .hca_core_clock = caps.clock_khz,
        .device_cap_flags_ex = caps.flags,
        .tm_caps = {caps.max_rendezvous_request, caps.max_tags, caps.tag_flags, caps.max_work_depth,
                    caps.max_tag_sges},
        .cq_moderation_caps = {UINT16_MAX, UINT16_MAX},
        .max_dm_size = caps.max_device_memory,
        .xrc_odp_caps = caps.odp_reliable};
    response.response_length = call.room_for(response);
    call.respond(response);
    if (!call.driver_out.empty())
        call.respond_for_driver(nohca_ib_query_device_resp{context.sync_clock()});
}

void query_port(Context& context, const Call& call) {
    if (call.request<ib_uverbs_query_port>().port_num != 1)
        throw Refusal{EINVAL};
    const nohca_host& host = context.host;
    nohca_port_attr link{};
    const hw::LinkRate rate = host.board.card().rate();
    nohca_core_describe_port(host.core(), host.board.directory().mtu, {rate.mbps, rate.lanes},
                             &link);
    const bool active = host.is_port_active();
    call.respond(ib_uverbs_query_port_resp{
        .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = host.caps.max_message,
        .gid_tbl_len = max_addresses,
        .pkey_tbl_len = 1,
        .state = static_cast<u8>(active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN),
        .max_mtu = link.max_mtu,
        .active_mtu = link.active_mtu,
        .max_vl_num = 1,
        .active_width = link.width,
        .active_speed = link.speed,
        .phys_state = active ? link_is_up : link_is_disabled,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
        .flags = IBV_QPF_GRH_REQUIRED});
}

void alloc_pd(Context& context, const Call& call) {
    call.respond(ib_uverbs_alloc_pd_resp{context.add(std::make_unique<Pd>(context)).handle});
}

void dealloc_pd(Context& context, const Call& call) {
    context.take_out<Pd>(call.request<ib_uverbs_dealloc_pd>().pd_handle);
}

void open_xrcd(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_open_xrcd>();
    std::weak_ptr<Domain> unnamed;
    const auto file = static_cast<int>(request.fd);
    std::weak_ptr<Domain>& known = file == -1 ? unnamed : domain_of_file(context.core(), file);
    std::shared_ptr<Domain> domain = known.lock();
    if (domain && (request.oflags & O_EXCL) != 0)
        throw Refusal{EINVAL};
    if (!domain && file != -1 && (request.oflags & O_CREAT) == 0)
        refuse_sharing("only an XRC domain that this process has made can be opened");
    if (!domain)
        known = domain = std::make_shared<Domain>(context.core(), NOHCA_KERNEL_CONTEXT);
    call.respond(ib_uverbs_open_xrcd_resp{context.add(std::make_unique<Xrcd>(domain)).handle});
}

void close_xrcd(Context& context, const Call& call) {
    context.take_out<Xrcd>(call.request<ib_uverbs_close_xrcd>().xrcd_handle);
}

void create_ah(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_create_ah>();
    const nohca_path path = context.resolve(path_from(request.attr, request.attr.grh));
    const Ah& ah =
        context.add(std::make_unique<Ah>(context, context.find<Pd>(request.pd_handle), path));
    call.respond(ib_uverbs_create_ah_resp{ah.handle});
    call.respond_for_driver(ah.vector);
}

void destroy_ah(Context& context, const Call& call) {
    context.take_out<Ah>(call.request<ib_uverbs_destroy_ah>().ah_handle);
}

} // namespace nohca::process
