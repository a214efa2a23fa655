// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Making the netdev a member of the groups that QPs are attached to, so that IP lets them in. */
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <net/ipv6.h>

#include "soft.h"

static bool nohca_group_join(struct net_device *netdev, const struct in6_addr *group)
{
	struct in_device *ipv4 = __in_dev_get_rtnl(netdev);

	if (!ipv6_addr_v4mapped(group))
		return IS_REACHABLE(CONFIG_IPV6) && !ipv6_dev_mc_inc(netdev, group);
	if (ipv4)
		ip_mc_inc_group(ipv4, group->s6_addr32[3]);
	return ipv4;
}

static void nohca_group_leave(struct net_device *netdev, const struct in6_addr *group)
{
	struct in_device *ipv4 = __in_dev_get_rtnl(netdev);

	if (ipv6_addr_v4mapped(group) && ipv4)
		ip_mc_dec_group(ipv4, group->s6_addr32[3]);
	else if (!ipv6_addr_v4mapped(group) && IS_REACHABLE(CONFIG_IPV6))
		ipv6_dev_mc_dec(netdev, group);
}

void nohca_groups_leave_all(struct nohca_soft *soft)
{
	ASSERT_RTNL();
	while (soft->group_count)
		nohca_group_leave(soft->netdev, &soft->groups[--soft->group_count]);
	kfree(soft->groups);
	soft->groups = NULL;
}

/* Memberships are counted, so joining the new list before leaving the old one makes no gap. */
void nohca_groups_work(struct work_struct *work)
{
	struct nohca_soft *soft = container_of(work, struct nohca_soft, groups_work);
	struct in6_addr *groups =
		kcalloc(NOHCA_MAX_GROUPS, sizeof(*groups), GFP_KERNEL | __GFP_NOFAIL);
	u32 listed, joined = 0;

	rtnl_lock();
	listed = soft->netdev ? nohca_board_list_groups(soft->board, groups) : 0;
	for (u32 i = 0; i < listed; i++) {
		if (nohca_group_join(soft->netdev, &groups[i]))
			groups[joined++] = groups[i];
	}
	nohca_groups_leave_all(soft);
	if (joined) {
		soft->groups = groups;
		soft->group_count = joined;
	} else {
		kfree(groups);
	}
	rtnl_unlock();
}

/* A command must not take RTNL: its caller may hold it. */
void nohca_soft_groups_changed(struct nohca_soft *soft)
{
	schedule_work(&soft->groups_work);
}
