/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kernel's side of each object, and what the files in this directory share. */
#ifndef NOHCA_H
#define NOHCA_H

#include <linux/netdevice.h>

#include "../core/api.h"
#include "bus.h"
#include "compat.h"

#define NOHCA_PORT 1

struct nohca_host {
	struct ib_device ib;
	struct nohca_bus *bus;
	struct nohca_core *core;
	struct nohca_caps caps;
	struct nohca_ib_status *status; /* the page that processes map */
	bool attached; /* to the bus */

	struct delayed_work watchdog;
	struct work_struct deferred;
	struct delayed_work clock_work;
	atomic_t timestamp_cqs; /* clock_work runs while there are any */

	struct net_device *netdev;
	struct list_head port_node;
	struct work_struct port_work;
	struct mutex port_lock; /* inside RTNL; guards the rest */
	u32 ethernet_qp;
	struct nohca_link_rate rate;
	bool link_up; /* as the adapter says */
	bool port_open; /* between nohca_port_open() and nohca_port_close() */
	bool reported_active;
};

/* Embedded in whatever gets the events of a core object. */
struct nohca_listener {
	void (*notify)(struct nohca_listener *listener, enum nohca_event event);
};

struct nohca_context {
	struct ib_ucontext ib;
	struct nohca_core_context *core;
	u32 number;
	struct rdma_user_mmap_entry *status, *doorbell;
};

struct nohca_pd {
	struct ib_pd ib;
	u32 number;
};

/* To the adapter, a PD of the kernel's. */
struct nohca_xrcd {
	struct ib_xrcd ib;
	u32 number;
};

struct nohca_ah {
	struct ib_ah ib;
	struct nohca_core_context *context; /* NULL for the kernel */
	struct nohca_path path;
	struct nohca_address_vector vector;
};

struct nohca_mr {
	struct ib_mr ib;
	/* A DMA MR has neither. */
	struct nohca_core_mr *user;
	struct nohca_core_fast_region *fast;
};

struct nohca_dm {
	struct ib_dm ib;
	struct nohca_core_dm *core;
};

/* The driver's part of a window is its key, which ib_core holds. */
struct nohca_mw {
	struct ib_mw ib;
};

struct nohca_cq {
	struct ib_cq ib;
	struct nohca_core_cq *core;
	struct nohca_listener listener;
};

struct nohca_srq {
	struct ib_srq ib;
	struct nohca_core_srq *core;
	struct nohca_listener listener;
};

struct nohca_qp {
	struct ib_qp ib;
	struct nohca_core_qp *core;
	struct nohca_listener listener;
	struct ib_qp_cap cap;
	enum ib_sig_type sig_type;
	struct work_struct page_fault;
};

#define to_nohca(object) container_of(object, struct nohca_host, ib)
#define to_nohca_context(object) container_of(object, struct nohca_context, ib)
#define to_nohca_pd(object) container_of(object, struct nohca_pd, ib)
#define to_nohca_xrcd(object) container_of(object, struct nohca_xrcd, ib)
#define to_nohca_ah(object) container_of(object, struct nohca_ah, ib)
#define to_nohca_mr(object) container_of(object, struct nohca_mr, ib)
#define to_nohca_dm(object) container_of(object, struct nohca_dm, ib)
#define to_nohca_cq(object) container_of(object, struct nohca_cq, ib)
#define to_nohca_srq(object) container_of(object, struct nohca_srq, ib)
#define to_nohca_qp(object) container_of(object, struct nohca_qp, ib)

static inline struct nohca_core *nohca_core_of(struct ib_device *ibdev)
{
	return to_nohca(ibdev)->core;
}

static inline bool nohca_alive(const struct nohca_host *dev)
{
	return READ_ONCE(dev->status->alive);
}

/* Each file's verbs. nohca_set_verbs() installs those that the adapter's features allow. */
extern const struct ib_device_ops nohca_ah_ops, nohca_context_ops, nohca_cq_ops, nohca_dm_ops,
	nohca_flow_ops, nohca_sysfs_ops, nohca_mr_ops, nohca_mw_ops, nohca_port_ops, nohca_post_ops,
	nohca_qp_ops, nohca_srq_ops, nohca_wq_ops, nohca_xrcd_ops;
extern const struct uapi_definition nohca_uapi[], nohca_dm_uapi[];

/* ah.c */
void nohca_path_from_attr(struct nohca_path *path, const struct rdma_ah_attr *attr);
void nohca_path_to_attr(const struct nohca_path *path, struct rdma_ah_attr *attr);
int nohca_path_find_mac(struct nohca_host *dev, struct nohca_path *path,
			const struct rdma_ah_attr *attr);

/* clock.c */
void nohca_clock_init(struct nohca_host *dev);
void nohca_clock_get(struct nohca_host *dev);
void nohca_clock_put(struct nohca_host *dev);
u64 nohca_sync_clock(struct nohca_host *dev);

/* context.c */
struct nohca_core_context *nohca_core_context_of(struct ib_udata *udata);
u32 nohca_context_number(struct ib_udata *udata);

/* events.c */
extern struct workqueue_struct *nohca_workqueue, *nohca_paging_workqueue;
void nohca_dispatch(struct nohca_host *dev, enum ib_event_type type);

/* netdev.c */
int nohca_netdev_attach(struct nohca_host *dev);
void nohca_netdev_detach(struct nohca_host *dev);
void nohca_netdev_free(struct nohca_bus *bus);

/* pci.c */
extern struct pci_driver nohca_pci_driver;

/* port.c */
extern struct notifier_block nohca_netdev_notifier;
void nohca_port_init(struct nohca_host *dev);
int nohca_port_open(struct nohca_host *dev);
void nohca_port_close(struct nohca_host *dev);

/* user.c */
struct nohca_caller nohca_current_caller(u32 context);
int nohca_request(struct ib_udata *udata, void *request, size_t size);
int nohca_respond(struct ib_udata *udata, const void *response, size_t size);
int nohca_no_request(struct ib_udata *udata);

/* verbs.c */
void nohca_set_verbs(struct nohca_host *dev);
void nohca_firmware_version(struct nohca_host *dev, char *text, size_t size);

#endif /* NOHCA_H */
