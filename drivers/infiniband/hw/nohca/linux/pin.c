// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The core's services for memory that stays in place: a process's own, or a dma-buf's. */
#include <linux/capability.h>
#include <linux/dma-buf.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/user_namespace.h>

#include "nohca.h"

struct nohca_pinned {
	struct ib_umem *umem;
	/* In its place, for a bus whose DMA addresses are the kernel's: nothing can attach. */
	struct dma_buf *buffer;
	void *mapped;
	u64 offset, length;
};

/* ib_umem gives the same errnos for other reasons. */
static bool is_over_memlock(long err, u64 address, u64 length)
{
	u64 pages = PFN_UP(address + length) - PFN_DOWN(address);

	return (err == -ENOMEM || err == -EPERM) &&
	       atomic64_read(&current->mm->pinned_vm) + pages > PFN_DOWN(rlimit(RLIMIT_MEMLOCK)) &&
	       !ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK);
}

#ifdef NOHCA_HAVE_PINNED_DMABUF
static void unmap_dmabuf(struct dma_buf *buffer, void *mapped)
{
	struct iosys_map map = IOSYS_MAP_INIT_VADDR(mapped);

	dma_buf_vunmap_unlocked(buffer, &map);
}
#else
static void unmap_dmabuf(struct dma_buf *buffer, void *mapped)
{
}
#endif

static void release(struct nohca_pinned *pinned)
{
	ib_umem_release(pinned->umem);
	if (pinned->buffer) {
		unmap_dmabuf(pinned->buffer, pinned->mapped);
		dma_buf_put(pinned->buffer);
	}
}

static int keep(struct nohca_pinned *made, struct nohca_pinned **pinned)
{
	*pinned = kmemdup(made, sizeof(*made), GFP_KERNEL_ACCOUNT);
	if (!*pinned)
		release(made);
	return *pinned ? 0 : -ENOMEM;
}

int nohca_pin(struct nohca_host *dev, u64 address, u64 length, bool writable,
	      struct nohca_pinned **pinned)
{
	struct nohca_pinned made = {
		.umem = ib_umem_get_va(&dev->ib, address, length,
				       writable ? IB_ACCESS_LOCAL_WRITE : 0),
	};
	int err = PTR_ERR_OR_ZERO(made.umem);

	if (err)
		return is_over_memlock(err, address, length) ? -NOHCA_MEMLOCK_ERRNO : err;
	return keep(&made, pinned);
}

#ifdef NOHCA_HAVE_PINNED_DMABUF
static int map_dmabuf(int fd, struct nohca_pinned *made)
{
	struct dma_buf *buffer = dma_buf_get(fd);
	struct iosys_map map;
	int err = -EINVAL;

	if (IS_ERR(buffer))
		return PTR_ERR(buffer);
	if (made->length && made->offset < buffer->size &&
	    made->length <= buffer->size - made->offset)
		err = dma_buf_vmap_unlocked(buffer, &map);
	if (!err && map.is_iomem) {
		dma_buf_vunmap_unlocked(buffer, &map);
		err = -EOPNOTSUPP;
	}
	if (err) {
		dma_buf_put(buffer);
		return err;
	}
	made->buffer = buffer;
	made->mapped = map.vaddr;
	return 0;
}

int nohca_pin_dmabuf(struct nohca_host *dev, int fd, u64 offset, u64 length, bool writable,
		     struct nohca_pinned **pinned)
{
	struct nohca_pinned made = { .offset = offset, .length = length };
	struct ib_umem_dmabuf *attached;

	if (!dev->bus->dma_device)
		return map_dmabuf(fd, &made) ?: keep(&made, pinned);
	if (offset > ULONG_MAX || length > SIZE_MAX)
		return -EINVAL;
	attached = ib_umem_dmabuf_get_pinned(&dev->ib, offset, length, fd,
					     writable ? IB_ACCESS_LOCAL_WRITE : 0);
	if (IS_ERR(attached))
		return PTR_ERR(attached);
	made.umem = &attached->umem;
	return keep(&made, pinned);
}
#else
int nohca_pin_dmabuf(struct nohca_host *dev, int fd, u64 offset, u64 length, bool writable,
		     struct nohca_pinned **pinned)
{
	return -EOPNOTSUPP;
}
#endif

void nohca_unpin(struct nohca_pinned *pinned)
{
	release(pinned);
	kfree(pinned);
}

static int list_mapped(const struct nohca_pinned *pinned, struct nohca_core_pages *pages)
{
	uintptr_t start = (uintptr_t)pinned->mapped + pinned->offset, page;
	int err =
		nohca_core_pages_reserve(pages, pinned->length, offset_in_page(start), PAGE_SHIFT);

	for (page = start & PAGE_MASK; !err && page < start + pinned->length; page += PAGE_SIZE)
		nohca_core_pages_add(pages, page);
	return err;
}

int nohca_list_pages(struct nohca_pinned *pinned, u64 iova, u64 page_sizes,
		     struct nohca_core_pages *pages)
{
	struct ib_umem *umem = pinned->umem;
	struct ib_block_iter block;
	unsigned long size;
	int err;

	if (!umem)
		return list_mapped(pinned, pages);
	size = ib_umem_find_best_pgsz(umem, page_sizes, iova);
	if (!size)
		return -EINVAL;
	err = nohca_core_pages_reserve(pages, umem->length, iova & (size - 1), __ffs(size));
	if (err)
		return err;
	rdma_umem_for_each_dma_block(umem, &block, size)
		nohca_core_pages_add(pages, rdma_block_iter_dma_address(&block));
	return 0;
}

/* MODULE_IMPORT_NS(), whose argument is a string only since Linux 6.13. */
MODULE_INFO(import_ns, "DMA_BUF");
