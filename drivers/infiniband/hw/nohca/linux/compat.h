/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The sources are written for the newest kernel. This makes older ones look like it. */
#ifndef NOHCA_COMPAT_H
#define NOHCA_COMPAT_H

#include <linux/mm.h>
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

#endif /* NOHCA_COMPAT_H */
