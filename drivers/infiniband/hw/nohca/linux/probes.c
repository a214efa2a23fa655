// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Compile probes, for scripts/probe-kernel.sh. Each compiles only if the kernel has the thing. */
#include <linux/dma-buf.h>
#include <linux/ethtool.h>
#include <linux/mm.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#line 1 "NOHCA_HAVE_ITER_HEADER"
#if !__has_include("rdma/iter.h")
#error
#endif

#line 1 "NOHCA_HAVE_CPUID_HEADER"
#if !__has_include("asm/cpuid/api.h")
#error
#endif

#line 1 "NOHCA_HAVE_CREATE_CQ_BUNDLE"
static_assert(__same_type(((const struct ib_device_ops *)0)->create_cq,
			  int (*)(struct ib_cq *, const struct ib_cq_init_attr *,
				  struct uverbs_attr_bundle *)));

#line 1 "NOHCA_HAVE_RESIZE_USER_CQ"
static_assert(sizeof_field(const struct ib_device_ops, resize_user_cq));

#line 1 "NOHCA_HAVE_DMA_HANDLES"
static_assert(sizeof_field(const struct ib_device_ops, alloc_dmah));

#line 1 "NOHCA_HAVE_REPORT_PORT_EVENT"
static_assert(sizeof_field(const struct ib_device_ops, report_port_event));

#line 1 "NOHCA_HAVE_UMEM_GET_VA"
static_assert(__same_type(ib_umem_get_va, ib_umem_get_va));

#line 1 "NOHCA_HAVE_VM_FLAGS_CLEAR"
static_assert(__same_type(vm_flags_clear, vm_flags_clear));

#line 1 "NOHCA_HAVE_TUNNEL_BY_SOCK"
static_assert(__same_type(udp_tunnel_sock_release, void(struct sock *)));

#line 1 "NOHCA_HAVE_FLUSH"
static_assert(IB_DEVICE_FLUSH_GLOBAL != IB_DEVICE_ATOMIC_WRITE);

#line 1 "NOHCA_HAVE_DMABUF_BUNDLE"
static_assert(__same_type(((const struct ib_device_ops *)0)->reg_user_mr_dmabuf,
			  struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int, int,
					    struct uverbs_attr_bundle *)));

#line 1 "NOHCA_HAVE_VMAP_UNLOCKED"
static_assert(__same_type(dma_buf_vmap_unlocked, dma_buf_vmap_unlocked));

#line 1 "NOHCA_HAVE_RXFH_PARAM"
static_assert(sizeof(struct ethtool_rxfh_param));

#line 1 "NOHCA_HAVE_RX_RING_COUNT"
static_assert(sizeof_field(const struct ethtool_ops, get_rx_ring_count));

#line 1 "NOHCA_HAVE_NAPI_DEFAULT_WEIGHT"
static_assert(__same_type(netif_napi_add, void(struct net_device *, struct napi_struct *,
					       int (*)(struct napi_struct *, int))));

#line 1 "NOHCA_HAVE_TSO_MAX_SIZE"
static_assert(sizeof_field(struct net_device, tso_max_size));

#line 1 "NOHCA_HAVE_KERNEL_CAP_FLAGS"
static_assert(sizeof_field(struct ib_device_attr, kernel_cap_flags));

#line 1 "NOHCA_HAVE_CORE_STATS"
static_assert(__same_type(dev_core_stats_rx_dropped_inc, dev_core_stats_rx_dropped_inc));

#line 1 "NOHCA_HAVE_KERNEL_RINGPARAM"
static_assert(sizeof(struct kernel_ethtool_ringparam));

#line 1 "NOHCA_HAVE_STAT_DESC"
static_assert(sizeof(struct rdma_stat_desc));

#line 1 "NOHCA_HAVE_PINNED_DMABUF"
static_assert(__same_type(ib_umem_dmabuf_get_pinned, ib_umem_dmabuf_get_pinned) &&
	      __same_type(dma_buf_vmap, int(struct dma_buf *, struct iosys_map *)));
