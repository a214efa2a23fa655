// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What ethtool can ask of the Ethernet interface. */
#include "netdev.h"

static const char *const count_names[NOHCA_NET_COUNTS] = {
	[NOHCA_RX_PACKETS] = "rx_packets",
	[NOHCA_RX_BYTES] = "rx_bytes",
	[NOHCA_RX_CHECKSUM_OK] = "rx_checksum_ok",
	[NOHCA_RX_ERRORS] = "rx_errors",
	[NOHCA_RX_DROPPED] = "rx_dropped",
	[NOHCA_TX_PACKETS] = "tx_packets",
	[NOHCA_TX_BYTES] = "tx_bytes",
	[NOHCA_TX_SEGMENTED] = "tx_segmented",
	[NOHCA_TX_ERRORS] = "tx_errors",
	[NOHCA_TX_DROPPED] = "tx_dropped",
};

static void nohca_get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct nohca_net *net = netdev_priv(netdev);

	strscpy(info->driver, KBUILD_MODNAME, sizeof(info->driver));
	strscpy(info->bus_info, dev_name(net->dev->bus->parent), sizeof(info->bus_info));
	nohca_firmware_version(net->dev, info->fw_version, sizeof(info->fw_version));
}

static int nohca_get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *link)
{
	struct nohca_net *net = netdev_priv(netdev);

	/* Before Linux 6.11, sysfs and bonding ask without having looked. */
	if (!netif_device_present(netdev))
		return -ENODEV;
	link->base.speed = READ_ONCE(net->dev->rate.mbps);
	link->base.duplex = DUPLEX_FULL;
	link->base.port = PORT_OTHER;
	return 0;
}

static void nohca_get_channels(struct net_device *netdev, struct ethtool_channels *channels)
{
	struct nohca_net *net = netdev_priv(netdev);

	channels->max_combined = net->queue_count;
	channels->combined_count = net->queue_count;
}

static void nohca_get_ringparam(struct net_device *netdev, NOHCA_RINGPARAM_TAIL)
{
	rings->rx_max_pending = NOHCA_RECEIVE_SLOTS;
	rings->rx_pending = NOHCA_RECEIVE_SLOTS;
	rings->tx_max_pending = NOHCA_SEND_SLOTS;
	rings->tx_pending = NOHCA_SEND_SLOTS;
}

static int nohca_get_sset_count(struct net_device *netdev, int set)
{
	struct nohca_net *net = netdev_priv(netdev);

	return set == ETH_SS_STATS ? net->queue_count * NOHCA_NET_COUNTS : -EOPNOTSUPP;
}

static void nohca_get_strings(struct net_device *netdev, u32 set, u8 *names)
{
	int count = nohca_get_sset_count(netdev, set), i;

	for (i = 0; i < count; i++)
		ethtool_sprintf(&names, "queue%d_%s", i / NOHCA_NET_COUNTS,
				count_names[i % NOHCA_NET_COUNTS]);
}

static void nohca_get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *stats,
				    u64 *values)
{
	struct nohca_net *net = netdev_priv(netdev);
	u32 i;

	for (i = 0; i < net->queue_count * NOHCA_NET_COUNTS; i++)
		values[i] =
			READ_ONCE(net->queues[i / NOHCA_NET_COUNTS].counts[i % NOHCA_NET_COUNTS]);
}

static u32 nohca_get_rx_ring_count(struct net_device *netdev)
{
	struct nohca_net *net = netdev_priv(netdev);

	return net->queue_count;
}

static u32 nohca_get_rxfh_indir_size(struct net_device *netdev)
{
	return NOHCA_NET_SPREAD;
}

static u32 nohca_get_rxfh_key_size(struct net_device *netdev)
{
	return NOHCA_HASH_KEY_BYTES;
}

static int get_spread(struct net_device *netdev, u32 *queues, u8 *key, u8 *function)
{
	struct nohca_net *net = netdev_priv(netdev);

	if (queues)
		memcpy(queues, net->spread.queues, sizeof(net->spread.queues));
	if (key)
		memcpy(key, net->spread.key, sizeof(net->spread.key));
	if (function)
		*function = ETH_RSS_HASH_TOP;
	return 0;
}

/* ethtool's core has checked the queues' numbers. */
static int set_spread(struct net_device *netdev, const u32 *queues, const u8 *key, u8 function)
{
	struct nohca_net *net = netdev_priv(netdev);
	struct nohca_spread *spread;
	int err;

	if (function != ETH_RSS_HASH_NO_CHANGE && function != ETH_RSS_HASH_TOP)
		return -EOPNOTSUPP;
	spread = kmemdup(&net->spread, sizeof(*spread), GFP_KERNEL);
	if (!spread)
		return -ENOMEM;
	if (queues)
		memcpy(spread->queues, queues, sizeof(spread->queues));
	if (key)
		memcpy(spread->key, key, sizeof(spread->key));
	err = nohca_net_spread(net, spread);
	if (!err)
		net->spread = *spread;
	kfree(spread);
	return err;
}

#ifdef NOHCA_HAVE_RXFH_PARAM
static int nohca_get_rxfh(struct net_device *netdev, struct ethtool_rxfh_param *rxfh)
{
	return get_spread(netdev, rxfh->indir, rxfh->key, &rxfh->hfunc);
}

static int nohca_set_rxfh(struct net_device *netdev, struct ethtool_rxfh_param *rxfh,
			  struct netlink_ext_ack *ack)
{
	return set_spread(netdev, rxfh->indir, rxfh->key, rxfh->hfunc);
}
#else
#define nohca_get_rxfh get_spread
#define nohca_set_rxfh set_spread
#endif

#ifndef NOHCA_HAVE_RX_RING_COUNT
static int nohca_get_rxnfc(struct net_device *netdev, struct ethtool_rxnfc *query, u32 *rules)
{
	if (query->cmd != ETHTOOL_GRXRINGS)
		return -EOPNOTSUPP;
	query->data = nohca_get_rx_ring_count(netdev);
	return 0;
}
#endif

const struct ethtool_ops nohca_ethtool_ops = {
	.get_drvinfo = nohca_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = nohca_get_link_ksettings,
	.get_channels = nohca_get_channels,
	.get_ringparam = nohca_get_ringparam,
	.get_sset_count = nohca_get_sset_count,
	.get_strings = nohca_get_strings,
	.get_ethtool_stats = nohca_get_ethtool_stats,
#ifdef NOHCA_HAVE_RX_RING_COUNT
	.get_rx_ring_count = nohca_get_rx_ring_count,
#else
	.get_rxnfc = nohca_get_rxnfc,
#endif
	.get_rxfh_indir_size = nohca_get_rxfh_indir_size,
	.get_rxfh_key_size = nohca_get_rxfh_key_size,
	.get_rxfh = nohca_get_rxfh,
	.set_rxfh = nohca_set_rxfh,
	.get_ts_info = ethtool_op_get_ts_info,
};
