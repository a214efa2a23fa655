// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* `rdma link add`, and the three ways in which a link ends: by command, with its netdev, at rmmod.
 */
#include <linux/etherdevice.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <linux/sched/mm.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>

#include "soft.h"

#define NOHCA_SOFT_MAX_VECTORS 32U

static struct workqueue_struct *nohca_removals;

/* The driver has let go of the board, or never had it. */
static void nohca_link_free(struct nohca_soft *soft)
{
	if (soft->thread)
		nohca_thread_stop(soft);
	cancel_work_sync(&soft->groups_work);
	if (soft->board)
		nohca_board_destroy(soft->board);
	kfree(soft);
}

static void nohca_link_remove_work(struct work_struct *work)
{
	struct nohca_soft *soft = container_of(work, struct nohca_soft, remove_work);

	/* If `rdma link delete` has begun this already, it waits for that to finish. */
	ib_unregister_device(soft->ibdev);
	put_device(&soft->ibdev->dev);
	nohca_link_free(soft);
}

/*
 * Closing the wire is what ends a link, and it happens once. The rest takes RTNL itself and may
 * wait for consumers, so it is left to a work item, or to nohca_newlink() if that is still running.
 */
static void nohca_link_end(struct nohca_soft *soft)
{
	ASSERT_RTNL();
	if (!soft->netdev)
		return;
	nohca_wire_close(soft);
	if (soft->ibdev)
		queue_work(nohca_removals, &soft->remove_work);
}

void nohca_link_released(struct nohca_bus *bus)
{
	rtnl_lock();
	to_soft(bus)->released = true;
	nohca_link_end(to_soft(bus));
	rtnl_unlock();
}

static int nohca_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct netdev_notifier_changeupper_info *change = info;
	struct nohca_soft *soft = nohca_wire_of(netdev);

	if (event == NETDEV_CHANGEUPPER && netif_is_l3_master(change->upper_dev))
		nohca_addresses_moved();
	/* A move to another namespace looks the same. */
	if (event == NETDEV_UNREGISTER) {
		nohca_wires_forget(netdev);
		if (soft)
			nohca_link_end(soft);
	}
	return NOTIFY_DONE;
}

static struct notifier_block nohca_link_notifier = { .notifier_call = nohca_netdev_event };
static struct pernet_operations nohca_namespace_ops = { .exit = nohca_listeners_leave };

static struct nohca_soft *nohca_link_alloc(const char *name, struct net_device *netdev)
{
	struct nohca_soft *soft = kzalloc(sizeof(*soft), GFP_KERNEL);

	if (!soft)
		return ERR_PTR(-ENOMEM);
	soft->bus = (struct nohca_bus){
		.ops = &nohca_soft_ops,
		.name = name,
		.vectors = min(num_online_cpus(), NOHCA_SOFT_MAX_VECTORS),
		.netdev = netdev,
		.user_may_remove = true,
	};
	mutex_init(&soft->commands);
	mutex_init(&soft->firmware);
	/* Tells lockdep that reclaim can wait for a command: see nohca_soft_alloc(). */
	fs_reclaim_acquire(GFP_KERNEL);
	might_lock(&soft->commands);
	fs_reclaim_release(GFP_KERNEL);
	spin_lock_init(&soft->wakes_lock);
	INIT_KFIFO(soft->wakes);
	nohca_arrivals_init(soft);
	INIT_WORK(&soft->groups_work, nohca_groups_work);
	INIT_WORK(&soft->remove_work, nohca_link_remove_work);
	return soft;
}

static int nohca_link_start(struct nohca_soft *soft, const char *name, struct net_device *netdev)
{
	struct ib_device *ibdev;
	u8 mac[ETH_ALEN];
	int err;

	/* The node GUID is made of it. */
	if (netdev->type == ARPHRD_ETHER)
		memcpy(mac, netdev->dev_addr, ETH_ALEN);
	else
		eth_random_addr(mac);
	soft->board = nohca_board_create(soft, mac);
	if (!soft->board)
		return -ENOMEM;
	err = nohca_thread_start(soft, name);
	if (err)
		return err;
	rtnl_lock();
	err = nohca_wire_open(soft, netdev);
	rtnl_unlock();
	if (err)
		return err;

	ibdev = nohca_add(&soft->bus);
	if (IS_ERR(ibdev))
		return PTR_ERR(ibdev);

	/* While it was being added, the link may have been deleted again, or lost its netdev. */
	rtnl_lock();
	if (soft->released) {
		err = -ENODEV;
	} else {
		soft->ibdev = ibdev;
		if (!soft->netdev)
			queue_work(nohca_removals, &soft->remove_work);
	}
	rtnl_unlock();
	if (err)
		put_device(&ibdev->dev);
	return err;
}

static int nohca_newlink(const char *name, struct net_device *netdev)
{
	struct nohca_soft *soft;
	int err;

	if (is_vlan_dev(netdev)) {
		netdev_info(netdev, "nohca: add the link on %s, where this VLAN appears as GIDs\n",
			    vlan_dev_real_dev(netdev)->name);
		return -EINVAL;
	}
	soft = nohca_link_alloc(name, netdev);
	if (IS_ERR(soft))
		return PTR_ERR(soft);
	err = nohca_link_start(soft, name, netdev);
	if (err)
		nohca_link_free(soft);
	return err;
}

static struct rdma_link_ops nohca_link_ops = { .type = "nohca", .newlink = nohca_newlink };

static int __init nohca_soft_init(void)
{
	int err;

	nohca_copy_init();
	nohca_removals = alloc_workqueue("nohca_removals", WQ_UNBOUND, 0);
	if (!nohca_removals)
		return -ENOMEM;
	err = register_pernet_subsys(&nohca_namespace_ops);
	if (err)
		goto destroy_workqueue;
	err = register_netdevice_notifier(&nohca_link_notifier);
	if (err)
		goto unregister_pernet;
	rdma_link_register(&nohca_link_ops);
	return 0;

unregister_pernet:
	unregister_pernet_subsys(&nohca_namespace_ops);
destroy_workqueue:
	destroy_workqueue(nohca_removals);
	return err;
}

static void __exit nohca_soft_exit(void)
{
	rdma_link_unregister(&nohca_link_ops);
	/* This replays NETDEV_UNREGISTER for every netdev, which ends every link. */
	unregister_netdevice_notifier(&nohca_link_notifier);
	destroy_workqueue(nohca_removals);
	unregister_pernet_subsys(&nohca_namespace_ops);
}

module_init(nohca_soft_init);
module_exit(nohca_soft_exit);

MODULE_ALIAS_RDMA_LINK("nohca");
MODULE_DESCRIPTION("The nohca RDMA adapter, in software, on any network interface");
MODULE_LICENSE("Dual BSD/GPL");
