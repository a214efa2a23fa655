// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The Ethernet interface: its life, its offloads, and the spreading of frames over its queues. */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>

#include "netdev.h"

#define SEND_OFFLOADS (NETIF_F_IP_CSUM | NETIF_F_IPV6_CSUM | NETIF_F_TSO | NETIF_F_TSO6)
#define ALL_HASH_FIELDS 0xff

/* NAPI runs while the interface is up and present, that is, has an adapter behind it. */
static void start_queues(struct nohca_net *net)
{
	u32 i;

	for (i = 0; i < net->queue_count; i++) {
		napi_enable(&net->queues[i].napi);
		/* The first poll arms the CQ. */
		local_bh_disable();
		napi_schedule(&net->queues[i].napi);
		local_bh_enable();
	}
}

static void stop_queues(struct net_device *netdev)
{
	struct nohca_net *net = netdev_priv(netdev);
	u32 i;

	netif_tx_disable(netdev);
	for (i = 0; i < net->queue_count; i++)
		napi_disable(&net->queues[i].napi);
}

/* port.c tells the adapter of the interface's state, MAC and MTU. */
static int nohca_open(struct net_device *netdev)
{
	start_queues(netdev_priv(netdev));
	netif_tx_start_all_queues(netdev);
	return 0;
}

static int nohca_stop(struct net_device *netdev)
{
	if (netif_device_present(netdev))
		stop_queues(netdev);
	return 0;
}

static void nohca_change_rx_flags(struct net_device *netdev, int flags)
{
	struct nohca_net *net = netdev_priv(netdev);

	if (netif_device_present(netdev))
		nohca_on_port_change(net->dev);
}

/* The adapter finds TCP or UDP only right behind IP, and that behind at most one 802.1Q tag. */
static bool adapter_can_parse(const struct sk_buff *skb)
{
	bool tag_in_frame = skb->protocol == htons(ETH_P_8021Q);

	if (skb->encapsulation ||
	    skb_network_offset(skb) != (tag_in_frame ? VLAN_ETH_HLEN : ETH_HLEN))
		return false;
	if (skb_vlan_tag_present(skb) && (tag_in_frame || skb->vlan_proto != htons(ETH_P_8021Q)))
		return false;
	if (vlan_get_protocol(skb) == htons(ETH_P_IPV6))
		return skb_checksum_start_offset(skb) ==
		       skb_network_offset(skb) + sizeof(struct ipv6hdr);
	return vlan_get_protocol(skb) == htons(ETH_P_IP) &&
	       skb_checksum_start_offset(skb) == skb_network_offset(skb) + ip_hdr(skb)->ihl * 4;
}

static netdev_features_t nohca_features_check(struct sk_buff *skb, struct net_device *netdev,
					      netdev_features_t features)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL || !adapter_can_parse(skb))
		return features & ~(NETIF_F_CSUM_MASK | NETIF_F_GSO_MASK);
	/* A bridge can pass on what another interface has merged, whatever its size. */
	if (skb_is_gso(skb) && skb->len + VLAN_HLEN > netdev->tso_max_size)
		return features & ~NETIF_F_GSO_MASK;
	return features;
}

static void nohca_get_stats64(struct net_device *netdev, struct rtnl_link_stats64 *stats)
{
	struct nohca_net *net = netdev_priv(netdev);
	u32 i;

	for (i = 0; i < net->queue_count; i++) {
		const unsigned long *counts = net->queues[i].counts;

		stats->rx_packets += READ_ONCE(counts[NOHCA_RX_PACKETS]);
		stats->rx_bytes += READ_ONCE(counts[NOHCA_RX_BYTES]);
		stats->rx_errors += READ_ONCE(counts[NOHCA_RX_ERRORS]);
		stats->rx_dropped += READ_ONCE(counts[NOHCA_RX_DROPPED]);
		stats->tx_packets += READ_ONCE(counts[NOHCA_TX_PACKETS]);
		stats->tx_bytes += READ_ONCE(counts[NOHCA_TX_BYTES]);
		stats->tx_errors += READ_ONCE(counts[NOHCA_TX_ERRORS]);
		stats->tx_dropped += READ_ONCE(counts[NOHCA_TX_DROPPED]);
	}
}

static const struct net_device_ops nohca_netdev_ops = {
	.ndo_open = nohca_open,
	.ndo_stop = nohca_stop,
	.ndo_start_xmit = nohca_transmit,
	.ndo_features_check = nohca_features_check,
	.ndo_get_stats64 = nohca_get_stats64,
	.ndo_change_rx_flags = nohca_change_rx_flags,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_validate_addr = eth_validate_addr,
};

static void on_qp_event(struct nohca_listener *listener, enum nohca_event event)
{
	struct nohca_net *net = container_of(listener, struct nohca_net, qp_listener);

	netdev_dbg(net->dev->netdev, "event %d on an Ethernet QP\n", event);
}

int nohca_net_spread(struct nohca_net *net, const struct nohca_spread *spread)
{
	u32 table[NOHCA_NET_SPREAD], i;

	for (i = 0; i < NOHCA_NET_SPREAD; i++)
		table[i] = nohca_core_qp_number(net->queues[spread->queues[i]].qp);
	return nohca_core_qp_spread(net->spreader, table, NOHCA_NET_SPREAD, spread->key,
				    ALL_HASH_FIELDS);
}

static int create_spreader(struct nohca_net *net)
{
	struct nohca_qp_config config = { .type = NOHCA_QP_ETHERNET, .pd = net->pd };

	return nohca_core_qp_create(net->dev->core, &config, NULL, &net->qp_listener, &net->spreader) ?:
		       nohca_net_spread(net, &net->spread);
}

static int create_queues(struct nohca_net *net)
{
	struct nohca_core *core = net->dev->core;
	int err;
	u32 i;

	err = nohca_core_create_pd(core, NOHCA_KERNEL_CONTEXT, &net->pd);
	if (err)
		return err;
	net->has_pd = true;
	err = nohca_core_create_dma_key(core, net->pd, IB_ACCESS_LOCAL_WRITE, &net->key);
	net->has_key = !err;
	for (i = 0; !err && i < net->queue_count; i++)
		err = nohca_net_queue_create(net, i);
	return err ?: create_spreader(net);
}

static struct net_device *allocate_netdev(struct nohca_host *dev)
{
	u32 queues = min(dev->caps.completion_vectors, NOHCA_NET_QUEUES), i;
	struct net_device *netdev;
	struct nohca_net *net;

	netdev = alloc_etherdev_mq(struct_size(net, queues, queues), queues);
	if (!netdev)
		return NULL;

	SET_NETDEV_DEV(netdev, dev->bus->parent);
	netdev->netdev_ops = &nohca_netdev_ops;
	netdev->ethtool_ops = &nohca_ethtool_ops;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->max_mtu = min_t(u32, dev->caps.max_interface_mtu, SZ_32K);
	netdev->hw_features =
		NETIF_F_SG | NETIF_F_HIGHDMA | SEND_OFFLOADS | NETIF_F_RXCSUM | NETIF_F_RXHASH;
	netdev->features = netdev->vlan_features = netdev->hw_features;
	eth_hw_addr_set(netdev, dev->caps.mac);
	netif_carrier_off(netdev);

	net = netdev_priv(netdev);
	net->qp_listener.notify = on_qp_event;
	net->queue_count = queues;
	net->slot_size = ALIGN(netdev->max_mtu + VLAN_ETH_HLEN + VLAN_HLEN, 64);
	net->slots_per_chunk = NOHCA_DMA_CONTIGUOUS / net->slot_size;
	netif_set_tso_max_size(
		netdev, min_t(u32, NOHCA_MAX_SEGMENTED, NOHCA_SLOTS_PER_SEND * net->slot_size));
	for (i = 0; i < queues; i++)
		nohca_net_queue_init(netdev, i);
	for (i = 0; i < NOHCA_NET_SPREAD; i++)
		net->spread.queues[i] = ethtool_rxfh_indir_default(i, queues);
	netdev_rss_key_fill(net->spread.key, sizeof(net->spread.key));
	return netdev;
}

/* After a failure, `dev->netdev` says whether nohca_netdev_detach() has anything to do. */
int nohca_netdev_attach(struct nohca_host *dev)
{
	struct net_device *netdev;
	struct nohca_net *net;
	int err;

	if (!dev->caps.ethernet)
		return -EOPNOTSUPP;
	/* One whose registration failed late cannot be registered again. */
	if (dev->bus->own_netdev && dev->bus->own_netdev->reg_state == NETREG_UNREGISTERED) {
		free_netdev(dev->bus->own_netdev);
		dev->bus->own_netdev = NULL;
	}
	netdev = dev->bus->own_netdev ?: allocate_netdev(dev);
	if (!netdev)
		return -ENOMEM;
	dev->bus->own_netdev = netdev;
	dev->netdev = netdev;

	net = netdev_priv(netdev);
	net->dev = dev;
	err = create_queues(net);
	if (err)
		return err;
	dev->ethernet_qp = nohca_core_qp_number(net->spreader);
	if (netdev->reg_state != NETREG_REGISTERED)
		return register_netdev(netdev);

	rtnl_lock();
	if (netif_running(netdev))
		start_queues(net);
	netif_device_attach(netdev);
	rtnl_unlock();
	return 0;
}

/* The interface stays, with its addresses and whatever is stacked on it, as after a cable's loss.
 */
void nohca_netdev_detach(struct nohca_host *dev)
{
	struct net_device *netdev = dev->netdev;
	struct nohca_net *net = netdev_priv(netdev);
	bool was_active;
	u32 i;

	rtnl_lock();
	was_active = netif_device_present(netdev) && netif_running(netdev);
	netif_carrier_off(netdev);
	netif_device_detach(netdev);
	if (was_active)
		stop_queues(netdev);
	rtnl_unlock();

	nohca_core_qp_destroy(net->spreader);
	for (i = 0; i < net->queue_count; i++)
		nohca_net_queue_destroy(&net->queues[i]);
	if (net->has_key)
		nohca_core_destroy_key(dev->core, net->key);
	if (net->has_pd)
		nohca_core_destroy_pd(dev->core, net->pd);
	net->spreader = NULL;
	net->has_key = false;
	net->has_pd = false;
	net->dev = NULL;
}

void nohca_netdev_free(struct nohca_bus *bus)
{
	if (!bus->own_netdev)
		return;
	if (bus->own_netdev->reg_state == NETREG_REGISTERED)
		unregister_netdev(bus->own_netdev);
	free_netdev(bus->own_netdev);
}
