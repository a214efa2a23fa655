// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What tools read in sysfs: the adapter's names, its own counters, and the standard port counters.
 */
#include <rdma/ib_pma.h>

#include "nohca.h"

#define MAX_COUNTERS 128

static ssize_t hca_type_show(struct device *device, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "nohca\n");
}

static ssize_t board_id_show(struct device *device, struct device_attribute *attr, char *text)
{
	struct nohca_host *dev = rdma_device_to_drv_device(device, struct nohca_host, ib);

	return sysfs_emit(text, "%s\n", dev->bus->netdev ? "nohca-kernel" : "nohca-pci");
}

static DEVICE_ATTR_RO(hca_type);
static DEVICE_ATTR_RO(board_id);
static struct attribute *names[] = { &dev_attr_hca_type.attr, &dev_attr_board_id.attr, NULL };
static const struct attribute_group name_group = { .attrs = names };

static nohca_stat_desc counters[MAX_COUNTERS];

static struct rdma_hw_stats *nohca_alloc_port_stats(struct ib_device *ibdev, u32 port)
{
	u32 count = nohca_core_counter_count(), i;

	if (WARN_ON(count > MAX_COUNTERS))
		return NULL;
	for (i = 0; i < count; i++)
		nohca_stat_name(counters[i]) = nohca_core_counter_name(i);
	return rdma_alloc_hw_stats_struct(counters, count, RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

/*
 * A dead adapter's counters stay as they were last read. The read during registration, whose
 * index is past the last counter, never fails: ib_core would leak the port's statistics.
 */
static int nohca_get_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port,
			   int index)
{
	struct nohca_host *dev = to_nohca(ibdev);
	int err = nohca_core_read_counters(dev->core, stats->value);

	if (err && nohca_alive(dev) && index < stats->num_counters)
		return err;
	return stats->num_counters;
}

static void put_counters(struct ib_pma_portcounters *out, const struct nohca_port_counters *in)
{
	out->link_downed_counter = in->link_downed;
	out->port_rcv_errors = cpu_to_be16(in->rcv_errors);
	out->port_xmit_discards = cpu_to_be16(in->xmit_discards);
	out->port_rcv_constraint_errors = in->rcv_constraint_errors;
	out->port_xmit_wait = cpu_to_be32(in->xmit_wait);
}

static void put_wide_counters(struct ib_pma_portcounters_ext *out,
			      const struct nohca_port_counters *in)
{
	out->port_xmit_data = cpu_to_be64(in->xmit_data);
	out->port_rcv_data = cpu_to_be64(in->rcv_data);
	out->port_xmit_packets = cpu_to_be64(in->xmit_packets);
	out->port_rcv_packets = cpu_to_be64(in->rcv_packets);
}

/*
 * ib_core reads the files in counters/ by performance MADs. It also offers each MAD that arrives
 * from the network, with its completion. Those are left alone.
 */
static int nohca_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
			     const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
			     size_t *out_size, u16 *out_pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;
	struct nohca_port_counters values;

	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		return IB_MAD_RESULT_SUCCESS;
	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		((struct ib_class_port_info *)data)->capability_mask =
			IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF | IB_PMA_CLASS_CAP_XMIT_WAIT;
	else if (nohca_core_read_port_counters(nohca_core_of(ibdev), &values))
		return IB_MAD_RESULT_FAILURE;
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		put_wide_counters(data, &values);
	else
		put_counters(data, &values);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops nohca_sysfs_ops = {
	.device_group = &name_group,
	.alloc_hw_port_stats = nohca_alloc_port_stats,
	.get_hw_stats = nohca_get_stats,
	.process_mad = nohca_process_mad,
};
