/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One adapter inside the kernel, and what the files of its glue call in each other. */
#ifndef NOHCA_SOFT_H
#define NOHCA_SOFT_H

#include <linux/in6.h>
#include <linux/kfifo.h>
#include <linux/mutex.h>
#include <linux/netdevice.h>
#include <linux/workqueue.h>

#include <drivers/infiniband/hw/nohca/linux/bus.h>

#include "../board/seam.h"

struct nohca_memberships;

/* A GID, and the netdev that has it. Read under RCU. */
struct nohca_address {
	struct hlist_node node;
	struct in6_addr gid;
	struct nohca_soft *soft;
	struct net_device *netdev;
	u16 vlan;
	bool takes_multicast;
	struct rcu_head rcu;
};

#define NOHCA_PORT_ADDRESS NOHCA_MAX_GIDS /* the index of the entry for the link's own netdev */

struct nohca_soft {
	struct nohca_bus bus;
	struct nohca_board *board;
	struct mutex commands;
	struct mutex firmware;
	struct nohca_host *driver; /* takes the interrupts; under `firmware` */

	struct task_struct *thread;
	bool kicked;

	spinlock_t wakes_lock; /* for those who put; the firmware lock's holder takes */
	DECLARE_KFIFO(wakes, u32, 512);
	bool wakes_overflowed;

	/*
	 * The wire: changed under RTNL, and `netdev` also under the firmware lock. The device is on
	 * the list, and has addresses, exactly while `netdev` is set.
	 */
	struct net_device *netdev;
	struct list_head node;
	struct nohca_address __rcu *addresses[NOHCA_MAX_GIDS + 1]; /* by GID index */
	struct socket *lanes[NOHCA_LANES]; /* never bound: they count the bytes on their way out */

	spinlock_t arrivals_lock; /* guards these four */
	struct nohca_arrivals {
		struct sk_buff_head packets;
		u32 bytes;
	} arrivals[NOHCA_ARRIVAL_QUEUES];
	u32 arrived_bytes;
	u32 waiting;
	u32 overflowed; /* packets that found no room, and that the firmware has not heard of */

	struct work_struct groups_work;
	struct nohca_memberships *memberships; /* under RTNL */

	/* Under RTNL. `ibdev` holds a reference, and is set once the link is complete. */
	struct ib_device *ibdev;
	bool released;
	struct work_struct remove_work;
};

static inline struct nohca_soft *to_soft(struct nohca_bus *bus)
{
	return container_of(bus, struct nohca_soft, bus);
}

/* addresses.c. Its lock is taken inside RTNL and ib_core's GID table lock. */
extern struct mutex nohca_addresses_lock;
int nohca_addresses_open(struct nohca_soft *soft, struct net_device *netdev);
void nohca_addresses_close(struct nohca_soft *soft);
void nohca_addresses_moved(void);
int nohca_address_set(struct nohca_bus *bus, u32 index, const struct nohca_bus_gid *gid);
/* These need RCU. */
const struct nohca_address *nohca_address_of(struct nohca_soft *soft,
					     const struct nohca_flow *flow);
const struct nohca_address *nohca_address_on(const struct net_device *netdev,
					     const struct in6_addr *gid,
					     const struct nohca_address *after);
const struct nohca_address *nohca_address_near(const struct net_device *netdev,
					       const struct in6_addr *gid);

/* listeners.c: all but the last need nohca_addresses_lock. */
void nohca_listeners_unmark(void);
int nohca_listeners_need(struct net_device *netdev);
void nohca_listeners_sweep(void);
void nohca_listeners_leave(struct net *net);

/* bus.c */
extern const struct nohca_bus_ops nohca_soft_ops;

/* copy.c */
void nohca_copy_init(void);

/* link.c */
void nohca_link_released(struct nohca_bus *bus);

/* thread.c */
int nohca_thread_start(struct nohca_soft *soft, const char *name);
void nohca_thread_stop(struct nohca_soft *soft);
void nohca_thread_wake_queue(struct nohca_soft *soft, u32 wake);

/* wire.c: these need RTNL. */
struct nohca_soft *nohca_wire_of(const struct net_device *netdev);
void nohca_wires_forget(struct net_device *netdev);
int nohca_wire_open(struct nohca_soft *soft, struct net_device *netdev);
void nohca_wire_close(struct nohca_soft *soft);

/* receive.c */
void nohca_arrivals_init(struct nohca_soft *soft);
void nohca_arrivals_purge(struct nohca_soft *soft);
int nohca_wire_receive(struct sock *sk, struct sk_buff *skb);

/* multicast.c */
void nohca_groups_work(struct work_struct *work);
void nohca_groups_leave_all(struct nohca_soft *soft);
void nohca_groups_leave_on(struct nohca_soft *soft, struct net_device *netdev);

#endif /* NOHCA_SOFT_H */
