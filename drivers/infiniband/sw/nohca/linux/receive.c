// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packets from the host's UDP layer. The softirq only queues them; the firmware reads them later.
 */
#include <linux/etherdevice.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include <drivers/infiniband/hw/nohca/linux/compat.h>

#include "soft.h"

/* From the UDP header to the word of the BTH that holds the destination QP. */
#define NOHCA_QP_OFFSET (sizeof(struct udphdr) + 4)
#define NOHCA_GSI_QP 1

#define NOHCA_ARRIVAL(skb) ((struct nohca_arrival *)(skb)->cb)
static_assert(sizeof(struct nohca_arrival) <= sizeof_field(struct sk_buff, cb));

/*
 * The netdev that a packet has come in on, which a VRF hides. For a packet from this very
 * namespace, the one that has its destination address.
 */
static struct net_device *nohca_ingress(struct sk_buff *skb)
{
	bool through_lo = skb->dev->flags & IFF_LOOPBACK;
	int index;

	if (!through_lo && !netif_is_l3_master(skb->dev))
		return skb->dev;
	if (ip_hdr(skb)->version != 4)
		index = IP6CB(skb)->iif;
	else
		index = through_lo ? inet_iif(skb) : IPCB(skb)->iif;
	return dev_get_by_index_rcu(dev_net(skb->dev), index) ?: skb->dev;
}

/* Whether this very namespace has sent it. A VRF is its own `lo`, but passes on all others too. */
static bool nohca_is_local(const struct sk_buff *skb)
{
	struct net_device *netdev = skb->dev;

	if (!netif_is_l3_master(netdev))
		return netdev->flags & IFF_LOOPBACK;
	if (ip_hdr(skb)->version == 4)
		return inet_addr_type_dev_table(dev_net(netdev), netdev, ip_hdr(skb)->saddr) ==
		       RTN_LOCAL;
	return IS_REACHABLE(CONFIG_IPV6) &&
	       ipv6_chk_addr(dev_net(netdev), &ipv6_hdr(skb)->saddr, netdev, 0);
}

/* Returns whether it is a multicast. */
static bool nohca_read_destination(const struct sk_buff *skb, struct in6_addr *gid)
{
	if (ip_hdr(skb)->version == 4) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, gid);
		return ipv4_is_multicast(ip_hdr(skb)->daddr);
	}
	*gid = ipv6_hdr(skb)->daddr;
	return ipv6_addr_is_multicast(gid);
}

void nohca_arrivals_init(struct nohca_soft *soft)
{
	u32 i;

	spin_lock_init(&soft->arrivals_lock);
	for (i = 0; i < NOHCA_ARRIVAL_QUEUES; i++)
		__skb_queue_head_init(&soft->arrivals[i].packets);
}

/* With the firmware lock, once no more can come. */
void nohca_arrivals_purge(struct nohca_soft *soft)
{
	u32 i;

	soft->waiting = 0;
	for (i = 0; i < NOHCA_ARRIVAL_QUEUES; i++)
		__skb_queue_purge(&soft->arrivals[i].packets);
}

static void nohca_wire_queue(const struct nohca_address *to, struct sk_buff *skb, u32 qp)
{
	u32 queue = qp % NOHCA_ARRIVAL_QUEUES;
	struct nohca_soft *soft = to->soft;
	struct nohca_arrivals *arrivals = &soft->arrivals[queue];
	bool room;

	if (skb) {
		NOHCA_ARRIVAL(skb)->vlan = to->vlan;
		NOHCA_ARRIVAL(skb)->priority = to->vlan != NOHCA_NO_VLAN ? skb->priority & 7 : 0;
	}
	spin_lock(&soft->arrivals_lock);
	room = skb && nohca_wire_admits(skb->truesize, arrivals->bytes, soft->arrived_bytes);
	if (room) {
		arrivals->bytes += skb->truesize;
		soft->arrived_bytes += skb->truesize;
		__skb_queue_tail(&arrivals->packets, skb);
		WRITE_ONCE(soft->waiting, soft->waiting | BIT(queue));
	} else {
		soft->overflowed++;
	}
	spin_unlock(&soft->arrivals_lock);
	nohca_soft_kick(soft);
	if (!room)
		kfree_skb(skb);
}

int nohca_wire_receive(struct sock *sk, struct sk_buff *skb)
{
	struct nohca_arrival arrival = { .local = nohca_is_local(skb) };
	struct net_device *netdev = nohca_ingress(skb);
	const struct nohca_address *to, *also;
	struct in6_addr gid;
	bool multicast = nohca_read_destination(skb, &gid);
	__be32 word = 0;
	u32 qp;

	to = nohca_address_on(netdev, &gid, NULL) ?: nohca_address_near(netdev, &gid);
	/* No nohca device has to do with this netdev, so the netdev counts it. */
	if (!to) {
		dev_core_stats_rx_dropped_inc(netdev);
		kfree_skb(skb);
		return 0;
	}
	/* A copy of a multicast that the firmware has given its members, or gets by another way. */
	if (skb->pkt_type == PACKET_LOOPBACK || (multicast && !to->takes_multicast)) {
		consume_skb(skb);
		return 0;
	}

	if (skb_mac_header_was_set(skb) && skb_mac_header_len(skb) >= ETH_HLEN)
		memcpy(arrival.source_mac, eth_hdr(skb)->h_source, ETH_ALEN);
	skb_copy_bits(skb, NOHCA_QP_OFFSET, &word, sizeof(word));
	qp = be32_to_cpu(word) & 0xffffff;
	/* The ICRC covers the IP header. */
	skb_push(skb, -skb_network_offset(skb));
	skb_dst_drop(skb);
	skb_orphan(skb);
	skb->dev = NULL;
	*NOHCA_ARRIVAL(skb) = arrival;

	/* The links on two ports of a bridge or a bond have the same GIDs. Only one has the QP. */
	for (also = to; qp != NOHCA_GSI_QP && (also = nohca_address_on(netdev, &gid, also));)
		nohca_wire_queue(also, skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN), qp);
	nohca_wire_queue(to, skb, qp);
	return 0;
}

u32 nohca_wire_waiting(struct nohca_soft *soft)
{
	return READ_ONCE(soft->waiting);
}

struct sk_buff *nohca_wire_take(struct nohca_soft *soft, u32 queue, struct nohca_arrival *arrival,
				void *spare)
{
	struct nohca_arrivals *arrivals = &soft->arrivals[queue];
	struct sk_buff *skb;
	u32 overflowed;

	spin_lock_bh(&soft->arrivals_lock);
	overflowed = soft->overflowed;
	soft->overflowed = 0;
	skb = __skb_dequeue(&arrivals->packets);
	arrivals->bytes -= skb->truesize;
	soft->arrived_bytes -= skb->truesize;
	if (skb_queue_empty(&arrivals->packets))
		WRITE_ONCE(soft->waiting, soft->waiting & ~BIT(queue));
	spin_unlock_bh(&soft->arrivals_lock);

	*arrival = *NOHCA_ARRIVAL(skb);
	arrival->overflowed = overflowed;
	/* A longer one no longer matches its own headers, and the firmware counts it as malformed.
	 */
	arrival->length = min_t(u32, skb->len, NOHCA_MAX_PACKET);
	arrival->packet = skb_header_pointer(skb, 0, arrival->length, spare);
	if (!arrival->packet)
		arrival->length = 0;
	return skb;
}

void nohca_wire_release(struct sk_buff *skb)
{
	consume_skb(skb);
}
