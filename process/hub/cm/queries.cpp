// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What librdmacm asks about an id: its addresses, its path, and the attributes for its QP.
#include <infiniband/sa.h>

#include "manager.hpp"

namespace nohca::process {
namespace {

constexpr u8 exactly = 2 << 6; ///< a path record's selector
constexpr u8 reversible_single_path = 0x81;
constexpr u32 rights_of_a_reader =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | 1 << 8 | 1 << 9; // and both kinds of flush

/// A sockaddr_ib, as far as librdmacm reads it.
struct IbAddress {
    sa_family_t family = AF_IB;
    be16 pkey = hw::default_pkey;
    be32 flow_label;
    hw::Gid gid;
    std::array<be64, 3> service;
};

void put_address(__kernel_sockaddr_storage& place, __u16& size, ConstBytes address) {
    size = static_cast<u16>(address.size());
    std::ranges::copy(address, bytes_of(place).begin());
}

ib_path_rec_data record_of(const Path& path) {
    const ibv_path_record record{
        .dgid = std::bit_cast<ibv_gid>(path.peer),
        .sgid = std::bit_cast<ibv_gid>(path.own),
        .flowlabel_hoplimit = htonl(path.flow_label << 8 | path.hop_limit),
        .tclass = path.traffic_class,
        .reversible_numpath = reversible_single_path,
        .pkey = hw::default_pkey,
        .mtu = static_cast<u8>(exactly | path.mtu),
        .rate = exactly,
        .packetlifetime = static_cast<u8>(exactly | (std::max<u8>(path.ack_timeout, 1) - 1))};
    ib_path_rec_data data{.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL};
    store_to(bytes_of(data.path_rec).data(), record);
    return data;
}

} // namespace

ib_uverbs_ah_attr ConnectionManager::address_vector(const Path& path) const {
    ib_uverbs_ah_attr vector{
        .grh = {.flow_label = path.flow_label,
                .sgid_index = static_cast<u8>(directory_.card_for(path.own).index_of(path.own)),
                .hop_limit = path.hop_limit,
                .traffic_class = path.traffic_class},
        .is_global = 1,
        .port_num = 1};
    std::ranges::copy(path.peer, vector.grh.dgid);
    return vector;
}

std::vector<CmIdSummary> ConnectionManager::summaries(u32 device) const {
    constexpr std::array<u8, 6> kernel_states{0, 7, 2, 4, 8, 5};
    constexpr u8 disconnect = 6;
    std::vector<CmIdSummary> all;
    for (const bool listeners : {true, false}) {
        for (const auto& [handle, id] : ids_) {
            if (!id.source.is_ip() || (id.state == Id::State::listening) != listeners ||
                (id.has_device() && directory_.number_for(id.path.own) != device))
                continue;
            const bool ended = id.connection && id.type != IBV_QPT_UD &&
                               id.connection->state >= Connection::State::dreq_received;
            all.push_back({handle, id.channel->process, id.connection ? id.connection->qp : 0,
                           id.port_space, static_cast<u8>(id.type),
                           ended ? disconnect : kernel_states[raw(id.state)], id.source,
                           id.destination});
        }
    }
    return all;
}

void ConnectionManager::query(Command& command) {
    const auto request = command.as<rdma_ucm_query>();
    const Id& id = find(command.channel, request.id);
    if (request.option == RDMA_USER_CM_QUERY_PATH) {
        const bool known =
            id.state == Id::State::route_resolved ||
            (id.connection && (id.connection->requested_here || id.type != IBV_QPT_UD));
        command.respond(bytes_of(std::array<u32, 2>{known ? 1U : 0U}));
        if (known)
            command.respond(bytes_of(record_of(id.path)));
        return;
    }
    require(request.option == RDMA_USER_CM_QUERY_ADDR || request.option == RDMA_USER_CM_QUERY_GID,
            ENOSYS);
    // Without netlink, the device has no index.
    rdma_ucm_query_addr_resp response{.ibdev_index = ~0U};
    if (id.has_device()) {
        response.node_guid = std::bit_cast<u64>(node_guid(directory_.card_for(id.path.own).mac));
        response.port_num = 1;
        response.pkey = hw::default_pkey;
    }
    if (request.option == RDMA_USER_CM_QUERY_ADDR) {
        put_address(response.src_addr, response.src_size,
                    bytes_of(id.source).first(id.source.size()));
        put_address(response.dst_addr, response.dst_size,
                    bytes_of(id.destination).first(id.destination.size()));
    } else {
        put_address(response.src_addr, response.src_size, bytes_of(IbAddress{.gid = id.path.own}));
        put_address(response.dst_addr, response.dst_size, bytes_of(IbAddress{.gid = id.path.peer}));
    }
    command.respond(bytes_of(response));
}

void ConnectionManager::describe_qp(Command& command) {
    using State = Connection::State;
    const auto request = command.as<rdma_ucm_init_qp_attr>();
    const Id& id = find(command.channel, request.id);
    require(id.has_device() && request.qp_state <= IBV_QPS_ERR);
    ib_uverbs_qp_attr attr{
        .qp_attr_mask = IBV_QP_STATE, .qp_state = request.qp_state, .port_num = 1};
    const Connection* connection = id.type == IBV_QPT_UD ? nullptr : id.connection;
    const bool requests = id.type == IBV_QPT_RC || id.type == IBV_QPT_XRC_SEND;
    const bool responds = id.type == IBV_QPT_RC || id.type == IBV_QPT_XRC_RECV;
    require(!connection || connection->state <= State::established);

    if (!connection || request.qp_state == IBV_QPS_INIT) {
        attr.qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                             (id.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
        attr.qkey = id.type == IBV_QPT_UD ? rdma_udp_qkey : 0;
        if (connection)
            attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE |
                                   (connection->responder_resources != 0 ? rights_of_a_reader : 0);
    } else if (request.qp_state == IBV_QPS_RTR && connection->state != State::req_sent) {
        attr.qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
        attr.ah_attr = address_vector(connection->path);
        attr.path_mtu = connection->path.mtu;
        attr.dest_qp_num = connection->peer_qp;
        attr.rq_psn = connection->psn;
        attr.max_dest_rd_atomic = connection->responder_resources;
    } else {
        require(request.qp_state == IBV_QPS_RTS && connection->state != State::req_sent);
        attr.qp_attr_mask |=
            IBV_QP_SQ_PSN | (requests || responds ? IBV_QP_TIMEOUT : 0) |
            (requests ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
        attr.sq_psn = connection->peer_psn;
        attr.timeout = id.ack_timeout.value_or(connection->path.ack_timeout);
        attr.retry_cnt = connection->retry_count;
        attr.rnr_retry = connection->rnr_retry;
        attr.max_rd_atomic = connection->initiator_depth;
    }
    command.respond(bytes_of(attr));
}

} // namespace nohca::process
