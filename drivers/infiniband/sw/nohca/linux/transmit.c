// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finished packets into the host's IP layer, which routes them and finds the neighbour. */
#include <net/addrconf.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/l3mdev.h>
#include <net/route.h>
#include <net/sock.h>

#include "soft.h"

/* A next hop that has not answered for this long is taken to be gone. */
#define NOHCA_NEIGHBOUR_PATIENCE (HZ / 4)
/* A shorter one is not worth the pages that it would keep from being freed. */
#define NOHCA_LONG_PACKET 1024

u32 nohca_wire_backlog(struct nohca_soft *soft, u32 lane)
{
	return soft->netdev ? sk_wmem_alloc_get(soft->lanes[lane]->sk) : 0;
}

static struct dst_entry *nohca_route_ipv4(struct net_device *netdev, const struct nohca_flow *flow,
					  __be32 source, __be32 destination, bool *local)
{
	struct net *net = dev_net(netdev);
	struct flowi4 key = {};
	struct rtable *route;

	/* A local address is reached through `lo` or the VRF, which any other interface rules out.
	 */
	*local = inet_addr_type_dev_table(net, netdev, destination) == RTN_LOCAL;
	flowi4_init_output(&key, *local ? l3mdev_master_ifindex_rcu(netdev) : netdev->ifindex, 0,
			   flow->traffic_class & ~INET_ECN_MASK, RT_SCOPE_UNIVERSE, IPPROTO_UDP, 0,
			   destination, source, htons(NOHCA_UDP_PORT), htons(flow->udp_source_port),
			   sock_net_uid(net, NULL));
	route = ip_route_output_key(net, &key);
	return IS_ERR(route) ? NULL : &route->dst;
}

static struct dst_entry *nohca_route_ipv6(struct net_device *netdev, const struct nohca_flow *flow,
					  struct flowi6 *key, bool *local)
{
	struct net *net = dev_net(netdev);
	struct dst_entry *route;

	if (!IS_REACHABLE(CONFIG_IPV6) || !ipv6_mod_enabled())
		return NULL;
	*local = ipv6_chk_addr(net, &key->daddr, netdev, 0);
	if (*local && !__ipv6_addr_needs_scope_id(__ipv6_addr_type(&key->daddr)))
		key->flowi6_oif = l3mdev_master_ifindex_rcu(netdev);
	else
		key->flowi6_oif = netdev->ifindex;
	key->flowi6_proto = IPPROTO_UDP;
	key->flowlabel = ip6_make_flowinfo(flow->traffic_class, 0);
	key->fl6_sport = htons(flow->udp_source_port);
	key->fl6_dport = htons(NOHCA_UDP_PORT);
	route = ip6_dst_lookup_flow(net, NULL, key, NULL);
	return IS_ERR(route) ? NULL : route;
}

static enum nohca_next_hop nohca_next_hop(const struct dst_entry *route, const void *destination)
{
	struct neighbour *next_hop = dst_neigh_lookup(route, destination);
	enum nohca_next_hop result = NOHCA_NEXT_HOP_SOUGHT;
	u8 state;

	if (!next_hop)
		return result;
	state = READ_ONCE(next_hop->nud_state);
	if (state & NUD_VALID)
		result = NOHCA_NEXT_HOP_KNOWN;
	else if (state == NUD_INCOMPLETE &&
		 time_after(jiffies, READ_ONCE(next_hop->updated) + NOHCA_NEIGHBOUR_PATIENCE))
		result = NOHCA_NEXT_HOP_SILENT;
	neigh_release(next_hop);
	return result;
}

static bool nohca_find_way(struct nohca_soft *soft, const struct nohca_flow *flow,
			   struct nohca_way *way)
{
	const struct nohca_address *source = nohca_address_of(soft, flow);
	struct flowi6 key = {};
	__be32 *ipv4 = &key.daddr.s6_addr32[3];
	bool is_ipv4;

	if (!source)
		return false;
	memcpy(&key.saddr, flow->source, sizeof(key.saddr));
	memcpy(&key.daddr, flow->destination, sizeof(key.daddr));
	is_ipv4 = ipv6_addr_v4mapped(&key.daddr);
	way->net = dev_net(source->netdev);
	way->route = is_ipv4 ? nohca_route_ipv4(source->netdev, flow, key.saddr.s6_addr32[3], *ipv4,
						&way->local) :
			       nohca_route_ipv6(source->netdev, flow, &key, &way->local);
	if (!way->route)
		return false;
	way->mtu = dst_mtu(way->route);
	way->next_hop = nohca_next_hop(way->route, is_ipv4 ? ipv4 : key.daddr.s6_addr32);
	return true;
}

bool nohca_wire_begin(struct nohca_soft *soft, const struct nohca_flow *flow, struct nohca_way *way)
{
	if (!soft->netdev)
		return false;
	rcu_read_lock();
	if (!nohca_find_way(soft, flow, way)) {
		rcu_read_unlock();
		return false;
	}
	/* A peer on this host then receives the whole burst in one softirq. */
	local_bh_disable();
	__release(RCU); /* only for sparse, which cannot follow the lock to nohca_wire_end() */
	return true;
}

void nohca_wire_end(const struct nohca_way *way)
{
	__acquire(RCU);
	local_bh_enable();
	rcu_read_unlock();
	dst_release(way->route);
}

/* kmalloc() would round a full packet up to twice its size, and most kernels then clear all that.
 */
static struct sk_buff *nohca_alloc_in_pages(unsigned int size)
{
	unsigned int whole = SKB_DATA_ALIGN(size) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	void *memory = netdev_alloc_frag(whole);
	struct sk_buff *skb = memory ? build_skb(memory, whole) : NULL;

	if (memory && !skb)
		skb_free_frag(memory);
	return skb;
}

struct sk_buff *nohca_wire_frame(const struct nohca_way *way, u32 size, void **bytes)
{
	struct net_device *netdev = READ_ONCE(way->route->dev);
	unsigned int headroom = LL_RESERVED_SPACE(netdev) + NET_IP_ALIGN;
	unsigned int room = headroom + size + netdev->needed_tailroom;
	struct sk_buff *skb = size >= NOHCA_LONG_PACKET ? nohca_alloc_in_pages(room) : NULL;

	/* Memory may be too scattered for a run of pages. */
	if (!skb)
		skb = alloc_skb(room, GFP_ATOMIC | __GFP_NOWARN);
	if (skb) {
		skb_reserve(skb, headroom);
		*bytes = skb_put(skb, size);
	}
	return skb;
}

int nohca_wire_send(struct nohca_soft *soft, const struct nohca_way *way, struct sk_buff *skb,
		    const struct nohca_flow *flow, u32 link_header, u32 lane)
{
	struct sock *sk = soft->lanes[lane]->sk;
	int result;

	__skb_pull(skb, link_header);
	skb_reset_network_header(skb);
	skb_dst_set(skb, dst_clone(way->route));
	skb_set_owner_w(skb, sk);
	skb->priority = flow->priority;

	if (ip_hdr(skb)->version == 4) {
		skb_set_transport_header(skb, sizeof(struct iphdr));
		result = ip_local_out(way->net, sk, skb);
	} else {
		skb_set_transport_header(skb, sizeof(struct ipv6hdr));
		result = ip6_local_out(way->net, sk, skb);
	}
	return result > 0 ? net_xmit_errno(result) : result;
}
