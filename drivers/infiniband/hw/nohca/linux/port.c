// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The one port: it follows its netdev, and holds the GID table. */
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "nohca.h"

static bool port_active(struct nohca_host *dev)
{
	return nohca_alive(dev) && READ_ONCE(dev->link_up) && netif_running(dev->netdev) &&
	       netif_carrier_ok(dev->netdev);
}

static void configure(struct nohca_host *dev, bool enabled)
{
	struct net_device *netdev = dev->netdev;
	struct nohca_port_config config = {
		.enabled = enabled,
		.promiscuous = READ_ONCE(netdev->flags) & IFF_PROMISC,
		.mtu = READ_ONCE(netdev->mtu),
		.ethernet_qp = dev->ethernet_qp,
	};

	memcpy(config.mac, netdev->type == ARPHRD_ETHER ? netdev->dev_addr : dev->caps.mac,
	       ETH_ALEN);
	nohca_core_set_port(dev->core, &config);
}

/*
 * Brings adapter, carrier and consumers up to date. It needs no RTNL: whatever changes while it
 * reads the netdev is followed by another call.
 */
static void nohca_port_sync(struct nohca_host *dev)
{
	bool link_up = false, active;

	mutex_lock(&dev->port_lock);
	if (!dev->port_open)
		goto unlock;

	configure(dev, netif_running(dev->netdev));
	nohca_core_query_port(dev->core, &link_up, &dev->rate);
	WRITE_ONCE(dev->link_up, link_up);
	if (!dev->bus->netdev) {
		if (link_up && nohca_alive(dev))
			netif_carrier_on(dev->netdev);
		else
			netif_carrier_off(dev->netdev);
	}

	active = port_active(dev);
	if (active != dev->reported_active && ib_device_try_get(&dev->ib)) {
		dev->reported_active = active;
		nohca_dispatch(dev, active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
		ib_device_put(&dev->ib);
	}
unlock:
	mutex_unlock(&dev->port_lock);
}

static void sync_later(struct work_struct *work)
{
	nohca_port_sync(container_of(work, struct nohca_host, port_work));
}

static LIST_HEAD(open_ports); /* under RTNL */

static int netdev_changed(struct notifier_block *notifier, unsigned long event, void *info)
{
	struct nohca_host *dev;

	switch (event) {
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
	case NETDEV_CHANGEADDR:
		list_for_each_entry(dev, &open_ports, port_node) {
			if (dev->netdev == netdev_notifier_info_to_dev(info))
				nohca_port_sync(dev);
		}
	}
	return NOTIFY_DONE;
}

/*
 * One for the module. Removing a notifier waits for any dying namespace, which may in turn be
 * waiting for a device to let go of its netdev. It runs ahead of IPv6's, which sends the first
 * frames.
 */
struct notifier_block nohca_netdev_notifier = { .notifier_call = netdev_changed, .priority = 1 };

void nohca_port_init(struct nohca_host *dev)
{
	dev->ib.phys_port_cnt = 1;
	mutex_init(&dev->port_lock);
	INIT_WORK(&dev->port_work, sync_later);
}

int nohca_port_open(struct nohca_host *dev)
{
	rtnl_lock();
	list_add(&dev->port_node, &open_ports);
	rtnl_unlock();
	mutex_lock(&dev->port_lock);
	dev->port_open = true;
	mutex_unlock(&dev->port_lock);
	nohca_port_sync(dev);
	return ib_device_set_netdev(&dev->ib, dev->netdev, NOHCA_PORT);
}

void nohca_port_close(struct nohca_host *dev)
{
	if (!dev->port_open)
		return;
	mutex_lock(&dev->port_lock);
	dev->port_open = false;
	dev->ethernet_qp = 0;
	configure(dev, false);
	mutex_unlock(&dev->port_lock);
	rtnl_lock();
	list_del(&dev->port_node);
	rtnl_unlock();
	ib_device_set_netdev(&dev->ib, NULL, NOHCA_PORT);
}

/* It does without ib_get_eth_speed(), which would take RTNL. */
static int nohca_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct nohca_host *dev = to_nohca(ibdev);
	bool active = port_active(dev);
	struct nohca_port_attr link;

	/* A rate that is changing may be torn, and then shows as the default for a moment. */
	nohca_core_describe_port(dev->core, READ_ONCE(dev->netdev->mtu), data_race(dev->rate),
				 &link);
	attr->state = active ? IB_PORT_ACTIVE : IB_PORT_DOWN;
	attr->phys_state = active ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_DISABLED;
	attr->max_mtu = link.max_mtu;
	attr->active_mtu = link.active_mtu;
	attr->active_width = link.width;
	attr->active_speed = link.speed;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	attr->gid_tbl_len = dev->caps.max_gids;
	attr->pkey_tbl_len = 1;
	attr->max_msg_sz = dev->caps.max_message;
	attr->max_vl_num = 1;
	return 0;
}

static int nohca_port_immutable(struct ib_device *ibdev, u32 port, struct ib_port_immutable *fixed)
{
	fixed->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	if (to_nohca(ibdev)->caps.ethernet)
		fixed->core_cap_flags |= RDMA_CORE_PORT_RAW_PACKET;
	fixed->gid_tbl_len = to_nohca(ibdev)->caps.max_gids;
	fixed->pkey_tbl_len = 1;
	fixed->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer nohca_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int nohca_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static int tell_bus_of_gid(struct nohca_host *dev, u32 index, const struct nohca_bus_gid *gid)
{
	return dev->bus->ops->set_gid ? dev->bus->ops->set_gid(dev->bus, index, gid) : 0;
}

static int nohca_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct nohca_host *dev = to_nohca(attr->device);
	/* Nobody else knows the entry yet. */
	struct nohca_bus_gid gid = { attr->gid.raw, rcu_dereference_protected(attr->ndev, true) };
	u8 mac[ETH_ALEN];
	int err;

	err = rdma_read_gid_l2_fields(attr, &gid.vlan, mac);
	if (!err)
		err = tell_bus_of_gid(dev, attr->index, &gid);
	if (err)
		return err;
	err = nohca_core_set_gid(dev->core, attr->index, gid.raw, mac, gid.vlan);
	/* A dead adapter needs no GID, and ib_core would log a failure. */
	if (!err || !nohca_alive(dev))
		return 0;
	tell_bus_of_gid(dev, attr->index, NULL);
	return err;
}

static int nohca_del_gid(const struct ib_gid_attr *attr, void **context)
{
	nohca_core_clear_gid(nohca_core_of(attr->device), attr->index);
	return tell_bus_of_gid(to_nohca(attr->device), attr->index, NULL);
}

#ifdef NOHCA_HAVE_REPORT_PORT_EVENT
/* Without this, ib_core would repeat the events of nohca_port_sync(). */
static void nohca_report_port_event(struct ib_device *ibdev, struct net_device *netdev,
				    unsigned long event)
{
}
#endif

const struct ib_device_ops nohca_port_ops = {
	.query_port = nohca_query_port,
	.get_port_immutable = nohca_port_immutable,
	.get_link_layer = nohca_link_layer,
	.query_pkey = nohca_query_pkey,
	.add_gid = nohca_add_gid,
	.del_gid = nohca_del_gid,
#ifdef NOHCA_HAVE_REPORT_PORT_EVENT
	.report_port_event = nohca_report_port_event,
#endif
};
