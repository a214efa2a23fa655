// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packets from the host's UDP layer. The softirq only queues them; the firmware reads them later.
 */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include "soft.h"

/* Of buffer memory, for each device. Beyond it, packets are dropped. */
#define NOHCA_MAX_ARRIVED SZ_16M

#define NOHCA_ARRIVAL(skb) ((struct nohca_arrival *)(skb)->cb)
static_assert(sizeof(struct nohca_arrival) <= sizeof_field(struct sk_buff, cb));

/* For a packet from this very namespace, the interface that has its destination address. */
static struct net_device *nohca_ingress(struct sk_buff *skb)
{
	if (!(skb->dev->flags & IFF_LOOPBACK))
		return skb->dev;
	return dev_get_by_index_rcu(dev_net(skb->dev),
				    ip_hdr(skb)->version == 4 ? inet_iif(skb) : IP6CB(skb)->iif);
}

static bool nohca_wire_queue(struct nohca_soft *soft, struct sk_buff *skb)
{
	bool room;

	spin_lock(&soft->arrivals.lock);
	room = soft->arrived_bytes + skb->truesize <= NOHCA_MAX_ARRIVED;
	if (room) {
		soft->arrived_bytes += skb->truesize;
		__skb_queue_tail(&soft->arrivals, skb);
	}
	spin_unlock(&soft->arrivals.lock);
	nohca_soft_kick(soft);
	return room;
}

int nohca_wire_receive(struct sock *sk, struct sk_buff *skb)
{
	struct nohca_arrival arrival = {
		.vlan = NOHCA_NO_VLAN,
		.local = skb->dev->flags & IFF_LOOPBACK,
	};
	struct net_device *netdev = nohca_ingress(skb);
	struct nohca_soft *soft;

	/* The firmware gives its own members their copy of a multicast. */
	if (!netdev || skb->pkt_type == PACKET_LOOPBACK)
		goto drop;
	if (is_vlan_dev(netdev)) {
		arrival.vlan = vlan_dev_vlan_id(netdev);
		arrival.priority = skb->priority & 7;
		netdev = vlan_dev_real_dev(netdev);
	}
	soft = nohca_wire_of(netdev);
	if (!soft)
		goto drop;

	if (skb_mac_header_was_set(skb) && skb_mac_header_len(skb) >= ETH_HLEN)
		memcpy(arrival.source_mac, eth_hdr(skb)->h_source, ETH_ALEN);
	/* The ICRC covers the IP header. */
	skb_push(skb, -skb_network_offset(skb));
	skb_dst_drop(skb);
	skb_orphan(skb);
	skb->dev = NULL;
	*NOHCA_ARRIVAL(skb) = arrival;
	if (nohca_wire_queue(soft, skb))
		return 0;
drop:
	kfree_skb(skb);
	return 0;
}

struct sk_buff *nohca_wire_take(struct nohca_soft *soft, struct nohca_arrival *arrival, void *spare)
{
	struct sk_buff *skb;

	if (skb_queue_empty_lockless(&soft->arrivals))
		return NULL;
	spin_lock_bh(&soft->arrivals.lock);
	skb = __skb_dequeue(&soft->arrivals);
	soft->arrived_bytes -= skb->truesize;
	spin_unlock_bh(&soft->arrivals.lock);

	*arrival = *NOHCA_ARRIVAL(skb);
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
