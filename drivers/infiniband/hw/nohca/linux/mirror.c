// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The core's services for memory that is paged on demand, on an MMU interval notifier and HMM.
 *
 * ib_umem_odp is the usual way. But it keeps an entry for every page of a region, used or not, and
 * leaves implicit regions to the driver, so the core's sparse table stands in its place.
 */
#include <linux/dma-mapping.h>
#include <linux/hmm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "nohca.h"

#define page_in(fetched) pfn_to_page((fetched) >> NOHCA_PAGE_FLAG_BITS)

bool nohca_can_mirror(void)
{
	return IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING);
}

bool nohca_map_page(struct nohca_host *dev, unsigned long page, u64 *address)
{
	struct device *device = dev->bus->dma_device;

	if (!device) {
		*address = (uintptr_t)page_address(page_in(page));
		return true;
	}
	*address = dma_map_page(device, page_in(page), 0, PAGE_SIZE, DMA_BIDIRECTIONAL);
	return !dma_mapping_error(device, *address);
}

void nohca_unmap_page(struct nohca_host *dev, unsigned long page, u64 address)
{
	if (dev->bus->dma_device)
		dma_unmap_page(dev->bus->dma_device, address, PAGE_SIZE, DMA_BIDIRECTIONAL);
	/* No PTE shows the adapter's writes. Whoever invalidates may hold the page's lock. */
	if (page & NOHCA_PAGE_WRITABLE)
		set_page_dirty(compound_head(page_in(page)));
}

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING

struct nohca_mirror {
	struct mmu_interval_notifier notifier;
	struct nohca_core_paged *paged;
};

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	/* The OOM reaper then leaves the range to the process's exit. */
	if (!mmu_notifier_range_blockable(range))
		return false;
	/* A fault that takes the core's lock after this call does finds itself stale. */
	mmu_interval_set_seq(notifier, sequence);
	nohca_core_invalidate(container_of(notifier, struct nohca_mirror, notifier)->paged,
			      range->start, range->end);
	return true;
}

int nohca_mirror_create(struct nohca_host *dev, u64 address, u64 length,
			struct nohca_core_paged *paged, struct nohca_mirror **mirror)
{
	static const struct mmu_interval_notifier_ops ops = { .invalidate = invalidate };
	struct nohca_mirror *made;
	int err;

	if (address > ULONG_MAX)
		return -EINVAL;
	made = kzalloc(sizeof(*made), GFP_KERNEL_ACCOUNT);
	if (!made)
		return -ENOMEM;
	made->paged = paged;
	err = mmu_interval_notifier_insert(&made->notifier, current->mm, address,
					   min_t(u64, length, ULONG_MAX - address), &ops);
	if (err)
		kfree(made);
	else
		*mirror = made;
	return err;
}

void nohca_mirror_destroy(struct nohca_mirror *mirror)
{
	mmu_interval_notifier_remove(&mirror->notifier);
	kfree(mirror);
}

int nohca_mirror_fetch(struct nohca_mirror *mirror, u64 address, u32 count, enum nohca_fetch fetch,
		       unsigned long *pages, unsigned long *stamp)
{
	static const unsigned long requests[] = {
		[NOHCA_FETCH_READ] = HMM_PFN_REQ_FAULT,
		[NOHCA_FETCH_WRITE] = HMM_PFN_REQ_FAULT | HMM_PFN_REQ_WRITE,
		[NOHCA_FETCH_RESIDENT] = 0,
	};
	u64 end = address + ((u64)count << PAGE_SHIFT);
	struct mm_struct *mm = mirror->notifier.mm;
	struct hmm_range range = { .notifier = &mirror->notifier,
				   .start = address,
				   .end = end,
				   .hmm_pfns = pages,
				   .default_flags = requests[fetch] };
	int err;
	u32 i;

	cond_resched();
	if (fatal_signal_pending(current))
		return -EINTR;
	if (end > ULONG_MAX || !mmget_not_zero(mm))
		return -EFAULT;
	memset(pages, 0, count * sizeof(*pages));
	*stamp = range.notifier_seq = mmu_interval_read_begin(&mirror->notifier);
	mmap_read_lock(mm);
	err = hmm_range_fault(&range);
	mmap_read_unlock(mm);
	mmput(mm);
	if (err)
		return err == -EBUSY ? -EAGAIN : -EFAULT;

	for (i = 0; i < count; i++)
		pages[i] = !(pages[i] & HMM_PFN_VALID) ?
				   0 :
				   (pages[i] & ~HMM_PFN_FLAGS) << NOHCA_PAGE_FLAG_BITS |
					   NOHCA_PAGE_PRESENT |
					   (pages[i] & HMM_PFN_WRITE ? NOHCA_PAGE_WRITABLE : 0);
	return 0;
}

bool nohca_mirror_is_stale(struct nohca_mirror *mirror, unsigned long stamp)
{
	return mmu_interval_read_retry(&mirror->notifier, stamp);
}

#else

int nohca_mirror_create(struct nohca_host *dev, u64 address, u64 length,
			struct nohca_core_paged *paged, struct nohca_mirror **mirror)
{
	return -EOPNOTSUPP;
}

void nohca_mirror_destroy(struct nohca_mirror *mirror)
{
}

int nohca_mirror_fetch(struct nohca_mirror *mirror, u64 address, u32 count, enum nohca_fetch fetch,
		       unsigned long *pages, unsigned long *stamp)
{
	return -EFAULT;
}

bool nohca_mirror_is_stale(struct nohca_mirror *mirror, unsigned long stamp)
{
	return true;
}

#endif
