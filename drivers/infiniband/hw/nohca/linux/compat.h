/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The sources are written for the newest kernel. This makes older ones look like it. */
#ifndef NOHCA_COMPAT_H
#define NOHCA_COMPAT_H

#include <linux/mm.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "nohca-probes.h"

#ifdef NOHCA_HAVE_ITER_HEADER
#include <rdma/iter.h>
#endif

#ifdef NOHCA_HAVE_CREATE_CQ_BUNDLE
#define nohca_cq_request uverbs_attr_bundle
#define nohca_cq_request_udata(request) ((request) ? &(request)->driver_udata : NULL)
#else
#define nohca_cq_request ib_udata
#define nohca_cq_request_udata(request) (request)
#endif

#ifdef NOHCA_HAVE_RESIZE_USER_CQ
#define nohca_cqe_count unsigned int
#else
#define nohca_cqe_count int
#define resize_user_cq resize_cq
#endif

#ifdef NOHCA_HAVE_DMA_HANDLES
/* ib_core passes a handle only to drivers that can make one. */
#define NOHCA_REG_MR_TAIL struct ib_dmah *dmah, struct ib_udata *udata
#else
#define NOHCA_REG_MR_TAIL struct ib_udata *udata
#endif

#if defined(NOHCA_HAVE_DMA_HANDLES)
#define NOHCA_REG_DMABUF_TAIL struct ib_dmah *dmah, struct uverbs_attr_bundle *attrs
#elif defined(NOHCA_HAVE_DMABUF_BUNDLE)
#define NOHCA_REG_DMABUF_TAIL struct uverbs_attr_bundle *attrs
#else
#define NOHCA_REG_DMABUF_TAIL struct ib_udata *udata
#endif

#ifndef NOHCA_HAVE_VMAP_UNLOCKED
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

#ifndef NOHCA_HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifndef NOHCA_HAVE_VM_FLAGS_CLEAR
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#ifdef NOHCA_HAVE_TUNNEL_BY_SOCK
#define nohca_tunnel_socket(socket) ((socket)->sk)
#else
#define nohca_tunnel_socket(socket) (socket)
#endif

#ifdef NOHCA_HAVE_FLUSH
#define NOHCA_UNKNOWN_CAPS 0ULL
#else
#define NOHCA_UNKNOWN_CAPS GENMASK_ULL(40, 38) /* flush and atomic write */
#endif

/* The rest is for Linux 5.15. */

#ifndef NOHCA_HAVE_NAPI_DEFAULT_WEIGHT
#define netif_napi_add(netdev, napi, poll) netif_napi_add(netdev, napi, poll, NAPI_POLL_WEIGHT)
#endif

#ifndef NOHCA_HAVE_TSO_MAX_SIZE
#define tso_max_size gso_max_size
#define netif_set_tso_max_size netif_set_gso_max_size
#endif

#ifndef NOHCA_HAVE_KERNEL_CAP_FLAGS
#define kernel_cap_flags device_cap_flags
#define IBK_ALLOW_USER_UNREG IB_DEVICE_ALLOW_USER_UNREG
#define IBK_BLOCK_MULTICAST_LOOPBACK IB_DEVICE_BLOCK_MULTICAST_LOOPBACK
#define IBK_ON_DEMAND_PAGING IB_DEVICE_ON_DEMAND_PAGING
#endif

#ifndef NOHCA_HAVE_CORE_STATS
#define dev_core_stats_rx_dropped_inc(netdev) atomic_long_inc(&(netdev)->rx_dropped)
#endif

#ifdef NOHCA_HAVE_KERNEL_RINGPARAM
#define NOHCA_RINGPARAM_TAIL                                                    \
	struct ethtool_ringparam *rings, struct kernel_ethtool_ringparam *more, \
		struct netlink_ext_ack *ack
#else
#define NOHCA_RINGPARAM_TAIL struct ethtool_ringparam *rings
#endif

#ifdef NOHCA_HAVE_STAT_DESC
#define nohca_stat_desc struct rdma_stat_desc
#define nohca_stat_name(desc) ((desc).name)
#else
#define nohca_stat_desc const char *
#define nohca_stat_name(desc) (desc)
#endif

#ifndef DEFINE_SIMPLE_DEV_PM_OPS
#define DEFINE_SIMPLE_DEV_PM_OPS(name, on_suspend, on_resume) \
	SIMPLE_DEV_PM_OPS(name, on_suspend, on_resume)
#endif
#ifndef pm_sleep_ptr
#define pm_sleep_ptr(ops) (ops)
#endif

#endif /* NOHCA_COMPAT_H */
