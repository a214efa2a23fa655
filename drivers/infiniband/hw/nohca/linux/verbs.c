// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device as verbs sees it: its attributes, and which verbs it has. */
#include <net/addrconf.h>

#include "nohca.h"

void nohca_firmware_version(struct nohca_host *dev, char *text, size_t size)
{
	u64 version = dev->caps.firmware_version;

	snprintf(text, size, "%u.%u.%u", upper_32_bits(version), (u16)(version >> 16),
		 (u16)version);
}

static void nohca_get_fw_str(struct ib_device *ibdev, char *text)
{
	nohca_firmware_version(to_nohca(ibdev), text, IB_FW_VERSION_NAME_MAX);
}

static int nohca_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			      struct ib_udata *udata)
{
	struct nohca_host *dev = to_nohca(ibdev);
	const struct nohca_caps *caps = &dev->caps;
	struct nohca_ib_query_device_resp response = {};
	int err = nohca_no_request(udata);

	if (err)
		return err;
	*attr = (struct ib_device_attr){
		.fw_ver = caps->firmware_version,
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = NOHCA_PCI_VENDOR,
		.vendor_part_id = NOHCA_PCI_DEVICE,
		.device_cap_flags = caps->flags & ~NOHCA_UNKNOWN_CAPS,
		.atomic_cap = IB_ATOMIC_HCA,
		.max_mr_size = caps->max_region_size,
		.page_size_cap = caps->page_sizes,
		.max_pd = caps->max_pds,
		.max_mr = caps->max_keys,
		.max_mw = caps->max_keys,
		.max_fast_reg_page_list_len = caps->max_fast_pages,
		.max_cq = caps->max_cqs,
		.max_cqe = caps->max_cqes,
		.max_qp = caps->max_qps,
		.max_qp_wr = caps->max_work_depth,
		.max_send_sge = caps->max_sges,
		.max_recv_sge = caps->max_sges,
		.max_sge_rd = caps->max_sges,
		.max_qp_rd_atom = caps->max_reads,
		.max_qp_init_rd_atom = caps->max_reads,
		.max_res_rd_atom = caps->max_total_reads,
		.max_srq = caps->max_srqs,
		.max_srq_wr = caps->max_work_depth,
		.max_srq_sge = caps->max_sges,
		.max_mcast_grp = caps->max_groups,
		.max_mcast_qp_attach = caps->max_group_members,
		.max_total_mcast_qp_attach = caps->max_attachments,
		.max_ah = caps->max_ahs,
		.max_pkeys = 1,
		.local_ca_ack_delay = caps->ack_delay,
		.raw_packet_caps = caps->raw_packet_flags,
		.max_wq_type_rq = caps->max_wqs,
		.rss_caps.supported_qpts = caps->raw_qp_types,
		.rss_caps.max_rwq_indirection_tables = caps->max_tables,
		.rss_caps.max_rwq_indirection_table_size = caps->max_table_size,
		.cq_caps.max_cq_moderation_count = U16_MAX,
		.cq_caps.max_cq_moderation_period = U16_MAX,
		.timestamp_mask = U64_MAX,
		.hca_core_clock = caps->clock_khz,
		.max_dm_size = caps->max_device_memory,
		.odp_caps.general_caps = caps->odp_general,
		.odp_caps.per_transport_caps = { .rc_odp_caps = caps->odp_reliable,
						 .uc_odp_caps = caps->odp_uc,
						 .ud_odp_caps = caps->odp_ud,
						 .xrc_odp_caps = caps->odp_reliable },
		.tm_caps = { .max_rndv_hdr_size = caps->max_rendezvous_request,
			     .max_num_tags = caps->max_tags,
			     .flags = caps->tag_flags,
			     .max_ops = caps->max_work_depth,
			     .max_sge = caps->max_tag_sges },
	};
	attr->kernel_cap_flags |= IBK_BLOCK_MULTICAST_LOOPBACK |
				  (caps->odp_general ? IBK_ON_DEMAND_PAGING : 0) |
				  (dev->bus->user_may_remove ? IBK_ALLOW_USER_UNREG : 0);

	if (udata && udata->outlen)
		response.clock = nohca_sync_clock(dev);
	return nohca_respond(udata, &response, sizeof(response));
}

static const struct ib_device_ops nohca_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = (enum rdma_driver_id)NOHCA_DRIVER_ID,
	.uverbs_abi_ver = NOHCA_ABI_VERSION,

	.query_device = nohca_query_device,
	.get_dev_fw_str = nohca_get_fw_str,
};

void nohca_set_verbs(struct nohca_host *dev)
{
	struct ib_device *ibdev = &dev->ib;

	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->num_comp_vectors = dev->caps.completion_vectors;
	ibdev->dev.parent = dev->bus->parent;
	ibdev->driver_def = nohca_uapi;
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	addrconf_addr_eui48((u8 *)&ibdev->node_guid, dev->caps.mac);
	strscpy(ibdev->node_desc, "nohca", sizeof(ibdev->node_desc));

	ib_set_device_ops(ibdev, &nohca_device_ops);
	ib_set_device_ops(ibdev, &nohca_port_ops);
	ib_set_device_ops(ibdev, &nohca_sysfs_ops);
	ib_set_device_ops(ibdev, &nohca_context_ops);
	ib_set_device_ops(ibdev, &nohca_ah_ops);
	ib_set_device_ops(ibdev, &nohca_mr_ops);
	ib_set_device_ops(ibdev, &nohca_dm_ops);
	ib_set_device_ops(ibdev, &nohca_cq_ops);
	ib_set_device_ops(ibdev, &nohca_qp_ops);
	ib_set_device_ops(ibdev, &nohca_post_ops);
	ib_set_device_ops(ibdev, &nohca_mw_ops);
	ib_set_device_ops(ibdev, &nohca_srq_ops);
	ib_set_device_ops(ibdev, &nohca_xrcd_ops);
	if (dev->caps.ethernet) {
		ib_set_device_ops(ibdev, &nohca_flow_ops);
		ib_set_device_ops(ibdev, &nohca_wq_ops);
	}
}
