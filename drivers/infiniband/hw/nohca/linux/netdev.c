// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The Ethernet interface: one kernel QP that carries whole frames.
 *
 * Frames are copied through buffers that stay mapped. Behind a guest's IOMMU a mapping costs far
 * more than a copy, and a dead adapter then holds no skb.
 */
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_vlan.h>

#include "nohca.h"

#define SEND_SLOTS 128
#define RECEIVE_SLOTS 256
#define ALL_SLOTS (SEND_SLOTS + RECEIVE_SLOTS)

struct nohca_net {
	struct nohca_host *dev;
	struct napi_struct napi;
	struct nohca_listener send_listener, receive_listener, qp_listener;

	bool has_pd, has_key;
	u32 pd, key;
	struct nohca_core_cq *send_cq, *receive_cq;
	struct nohca_core_qp *qp;

	/* The receive slots, then the send slots, packed into as few chunks as they need. */
	u32 slot_size, slots_per_chunk;
	struct nohca_dma chunks[ALL_SLOTS];

	u32 sent, reaped; /* under the transmit queue's lock */
};

/* Returns the slot's memory, and describes it to the adapter. */
static void *locate(struct nohca_net *net, u32 slot, struct nohca_sge *sge)
{
	struct nohca_dma *chunk = &net->chunks[slot / net->slots_per_chunk];
	u32 offset = slot % net->slots_per_chunk * net->slot_size;

	*sge = (struct nohca_sge){ chunk->address + offset, net->slot_size, net->key };
	return chunk->cpu + offset;
}

static bool poll_one(struct nohca_core_cq *cq, struct nohca_completion *completion)
{
	bool found;

	nohca_core_poll_begin(cq);
	found = nohca_core_poll_next(cq, completion);
	nohca_core_poll_end(cq);
	return found;
}

static void post_receive(struct nohca_net *net, u32 slot)
{
	struct nohca_sge sge;

	locate(net, slot, &sge);
	nohca_core_receive_begin(net->qp);
	nohca_core_receive_add(net->qp, slot, &sge, 1);
	nohca_core_receive_end(net->qp);
}

static void receive_frame(struct nohca_net *net, const struct nohca_completion *completion)
{
	struct net_device *netdev = net->napi.dev;
	u32 length = completion->byte_count;
	struct nohca_sge sge;
	struct sk_buff *skb;

	if (completion->status || length < ETH_HLEN || length > net->slot_size) {
		netdev->stats.rx_errors++;
		return;
	}
	skb = napi_alloc_skb(&net->napi, length);
	if (!skb) {
		netdev->stats.rx_dropped++;
		return;
	}
	skb_put_data(skb, locate(net, completion->id, &sge), length);
	skb->protocol = eth_type_trans(skb, netdev);
	netdev->stats.rx_packets++;
	netdev->stats.rx_bytes += length;
	napi_gro_receive(&net->napi, skb);
}

static int nohca_napi_poll(struct napi_struct *napi, int budget)
{
	struct nohca_net *net = container_of(napi, struct nohca_net, napi);
	struct nohca_completion completion;
	int done;

	for (done = 0; done < budget && poll_one(net->receive_cq, &completion); done++) {
		if (completion.status == NOHCA_STATUS_FLUSHED)
			continue;
		receive_frame(net, &completion);
		post_receive(net, completion.id);
	}
	if (done < budget && napi_complete_done(napi, done) &&
	    nohca_core_cq_arm(net->receive_cq, false))
		napi_schedule(napi);
	return done;
}

/* Sends are reaped by later sends, so their CQ interrupts only when the ring is full. */
static netdev_tx_t nohca_transmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct nohca_net *net = netdev_priv(netdev);
	struct nohca_completion completion;
	struct nohca_sge sge;
	struct nohca_send send = {
		.opcode = NOHCA_OP_SEND,
		.flags = IB_SEND_SIGNALED,
		.sges = &sge,
		.sge_count = 1,
	};
	void *buffer;
	int err = -EMSGSIZE;

	for (; poll_one(net->send_cq, &completion); net->reaped++)
		netdev->stats.tx_errors += !!completion.status;

	if (net->sent - net->reaped < SEND_SLOTS && skb->len <= net->slot_size) {
		buffer = locate(net, RECEIVE_SLOTS + net->sent % SEND_SLOTS, &sge);
		sge.length = skb->len;
		skb_copy_bits(skb, 0, buffer, skb->len);
		skb_tx_timestamp(skb);
		nohca_core_send_begin(net->qp);
		err = nohca_core_send_add(net->qp, &send);
		nohca_core_send_end(net->qp);
	}
	if (err) {
		netdev->stats.tx_dropped++;
	} else {
		net->sent++;
		netdev->stats.tx_packets++;
		netdev->stats.tx_bytes += skb->len;
	}
	dev_consume_skb_any(skb);

	if (net->sent - net->reaped == SEND_SLOTS) {
		netif_stop_queue(netdev);
		if (nohca_core_cq_arm(net->send_cq, false))
			netif_start_queue(netdev);
	}
	return NETDEV_TX_OK;
}

static void on_send(struct nohca_listener *listener, enum nohca_event event)
{
	netif_wake_queue(container_of(listener, struct nohca_net, send_listener)->napi.dev);
}

static void on_receive(struct nohca_listener *listener, enum nohca_event event)
{
	napi_schedule(&container_of(listener, struct nohca_net, receive_listener)->napi);
}

static void on_qp_event(struct nohca_listener *listener, enum nohca_event event)
{
	struct nohca_net *net = container_of(listener, struct nohca_net, qp_listener);

	netdev_dbg(net->napi.dev, "event %d on the Ethernet QP\n", event);
}

/* port.c tells the adapter of the interface's state, MAC and MTU. */
static int nohca_open(struct net_device *netdev)
{
	struct nohca_net *net = netdev_priv(netdev);

	napi_enable(&net->napi);
	/* The first poll arms the CQ. */
	local_bh_disable();
	napi_schedule(&net->napi);
	local_bh_enable();
	netif_start_queue(netdev);
	return 0;
}

static int nohca_stop(struct net_device *netdev)
{
	struct nohca_net *net = netdev_priv(netdev);

	netif_tx_disable(netdev);
	napi_disable(&net->napi);
	return 0;
}

static void nohca_change_rx_flags(struct net_device *netdev, int flags)
{
	struct nohca_net *net = netdev_priv(netdev);

	nohca_on_port_change(net->dev);
}

static const struct net_device_ops nohca_netdev_ops = {
	.ndo_open = nohca_open,
	.ndo_stop = nohca_stop,
	.ndo_start_xmit = nohca_transmit,
	.ndo_change_rx_flags = nohca_change_rx_flags,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_validate_addr = eth_validate_addr,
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

	link->base.speed = READ_ONCE(net->dev->speed_mbps);
	link->base.duplex = DUPLEX_FULL;
	link->base.port = PORT_OTHER;
	return 0;
}

static const struct ethtool_ops nohca_ethtool_ops = {
	.get_drvinfo = nohca_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = nohca_get_link_ksettings,
	.get_ts_info = ethtool_op_get_ts_info,
};

static int create_buffers(struct nohca_net *net, u32 max_mtu)
{
	u32 i;

	net->slot_size = ALIGN(max_mtu + VLAN_ETH_HLEN + VLAN_HLEN, 64);
	net->slots_per_chunk = NOHCA_DMA_CONTIGUOUS / net->slot_size;
	for (i = 0; i < DIV_ROUND_UP(ALL_SLOTS, net->slots_per_chunk); i++) {
		if (!nohca_dma_alloc(net->dev, net->slots_per_chunk * net->slot_size,
				     &net->chunks[i]))
			return -ENOMEM;
	}
	return 0;
}

static int create_queues(struct nohca_net *net)
{
	struct nohca_core *core = net->dev->core;
	struct nohca_cq_config send_cq = { .entries = SEND_SLOTS };
	struct nohca_cq_config receive_cq = { .entries = RECEIVE_SLOTS };
	struct nohca_qp_config qp = {
		.type = NOHCA_QP_ETHERNET,
		.caps = { SEND_SLOTS, RECEIVE_SLOTS, .send_sges = 1, .receive_sges = 1 },
	};
	struct nohca_qp_attr attr = { .port = NOHCA_PORT };
	u32 slot;
	int err;

	err = nohca_core_create_pd(core, NOHCA_KERNEL_CONTEXT, &net->pd);
	if (err)
		return err;
	net->has_pd = true;
	err = nohca_core_create_dma_key(core, net->pd, IB_ACCESS_LOCAL_WRITE, &net->key);
	if (err)
		return err;
	net->has_key = true;
	err = nohca_core_cq_create(core, &send_cq, NULL, &net->send_listener, &net->send_cq);
	if (err)
		return err;
	err = nohca_core_cq_create(core, &receive_cq, NULL, &net->receive_listener,
				   &net->receive_cq);
	if (err)
		return err;

	qp.pd = net->pd;
	qp.send_cq = net->send_cq;
	qp.receive_cq = net->receive_cq;
	err = nohca_core_qp_create(core, &qp, NULL, &net->qp_listener, &net->qp);
	for (attr.state = IB_QPS_INIT; !err && attr.state <= IB_QPS_RTS; attr.state++)
		err = nohca_core_qp_modify(
			net->qp, &attr, IB_QP_STATE | (attr.state == IB_QPS_INIT ? IB_QP_PORT : 0));
	for (slot = 0; !err && slot < RECEIVE_SLOTS; slot++)
		post_receive(net, slot);
	return err;
}

/* After a failure, `dev->netdev` says whether nohca_netdev_destroy() has anything to do. */
int nohca_netdev_create(struct nohca_host *dev)
{
	struct net_device *netdev;
	struct nohca_net *net;
	int err;

	if (!dev->caps.ethernet)
		return -EOPNOTSUPP;
	netdev = alloc_etherdev(sizeof(*net));
	if (!netdev)
		return -ENOMEM;
	dev->netdev = netdev;

	SET_NETDEV_DEV(netdev, dev->bus->parent);
	netdev->netdev_ops = &nohca_netdev_ops;
	netdev->ethtool_ops = &nohca_ethtool_ops;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->max_mtu = min_t(u32, dev->caps.max_interface_mtu, SZ_32K);
	eth_hw_addr_set(netdev, dev->caps.mac);
	netif_carrier_off(netdev);

	net = netdev_priv(netdev);
	net->dev = dev;
	net->send_listener.notify = on_send;
	net->receive_listener.notify = on_receive;
	net->qp_listener.notify = on_qp_event;
	netif_napi_add(netdev, &net->napi, nohca_napi_poll);

	err = create_buffers(net, netdev->max_mtu) ?: create_queues(net);
	if (err)
		return err;
	dev->ethernet_qp = nohca_core_qp_number(net->qp);
	return register_netdev(netdev);
}

void nohca_netdev_destroy(struct nohca_host *dev)
{
	struct nohca_net *net = netdev_priv(dev->netdev);
	u32 i;

	if (dev->netdev->reg_state == NETREG_REGISTERED)
		unregister_netdev(dev->netdev);
	nohca_core_qp_destroy(net->qp);
	nohca_core_cq_destroy(net->receive_cq);
	nohca_core_cq_destroy(net->send_cq);
	if (net->has_key)
		nohca_core_destroy_key(dev->core, net->key);
	if (net->has_pd)
		nohca_core_destroy_pd(dev->core, net->pd);
	for (i = 0; i < ALL_SLOTS && net->chunks[i].cpu; i++)
		nohca_dma_free(dev, &net->chunks[i]);
	free_netdev(dev->netdev);
}
