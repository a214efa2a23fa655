// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Joining a device to its netdev, and parting them. */
#include <linux/rtnetlink.h>
#include <net/ipv6.h>

#include "soft.h"

/* Every device that has a netdev, under RTNL. */
static LIST_HEAD(nohca_wires);

struct nohca_soft *nohca_wire_of(const struct net_device *netdev)
{
	struct nohca_soft *soft;

	list_for_each_entry(soft, &nohca_wires, node) {
		if (soft->netdev == netdev)
			return soft;
	}
	return NULL;
}

/* Any netdev is being unregistered, or is leaving its namespace. */
void nohca_wires_forget(struct net_device *netdev)
{
	struct nohca_soft *soft;

	list_for_each_entry(soft, &nohca_wires, node)
		nohca_groups_leave_on(soft, netdev);
}

static void nohca_lanes_close(struct nohca_soft *soft, unsigned int count)
{
	while (count)
		sock_release(soft->lanes[--count]);
}

/*
 * A lane only counts the packets that it owns. One of them, waiting in some queue, can keep it
 * beyond the end of the netdev's namespace. So it lives in the namespace that never ends.
 */
static int nohca_lanes_open(struct nohca_soft *soft)
{
	/* An IPv6 socket may own packets of both versions. */
	int family = IS_REACHABLE(CONFIG_IPV6) && ipv6_mod_enabled() ? AF_INET6 : AF_INET;
	unsigned int lane;
	int err;

	for (lane = 0; lane < NOHCA_LANES; lane++) {
		err = sock_create_kern(&init_net, family, SOCK_DGRAM, IPPROTO_UDP,
				       &soft->lanes[lane]);
		if (err) {
			nohca_lanes_close(soft, lane);
			return err;
		}
	}
	return 0;
}

int nohca_wire_open(struct nohca_soft *soft, struct net_device *netdev)
{
	int err;

	ASSERT_RTNL();
	if (netdev->reg_state != NETREG_REGISTERED)
		return -ENODEV;
	if (nohca_wire_of(netdev)) {
		netdev_info(netdev, "nohca: this interface has a nohca link already\n");
		return -EEXIST;
	}

	err = nohca_lanes_open(soft);
	if (err)
		return err;
	err = nohca_addresses_open(soft, netdev);
	if (err) {
		nohca_lanes_close(soft, NOHCA_LANES);
		return err;
	}

	mutex_lock(&soft->firmware);
	soft->netdev = netdev;
	mutex_unlock(&soft->firmware);
	list_add(&soft->node, &nohca_wires);
	return 0;
}

/* Runs at the latest when the netdev is unregistered or leaves its namespace. */
void nohca_wire_close(struct nohca_soft *soft)
{
	ASSERT_RTNL();
	list_del(&soft->node);
	nohca_addresses_close(soft);
	nohca_groups_leave_all(soft);

	mutex_lock(&soft->firmware);
	soft->netdev = NULL;
	nohca_arrivals_purge(soft);
	mutex_unlock(&soft->firmware);

	nohca_lanes_close(soft, NOHCA_LANES);
}
