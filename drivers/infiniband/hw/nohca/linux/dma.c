// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The core's DMA memory. Large rings are made of single pages, which fragmentation spares. */
#include <linux/dma-mapping.h>
#include <linux/vmalloc.h>

#include "nohca.h"

#define NOHCA_GFP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)

static void unmap_pages(struct device *device, u64 *pages, size_t count)
{
	while (count--)
		dma_unmap_page(device, pages[count], PAGE_SIZE, DMA_BIDIRECTIONAL);
	kvfree(pages);
}

/* Like a process's rings, these are never synced: RDMA needs DMA that is coherent. */
static u64 *map_pages(struct device *device, void *memory, size_t count)
{
	u64 *pages = kvcalloc(count, sizeof(*pages), NOHCA_GFP);
	size_t i;

	for (i = 0; pages && i < count; i++) {
		pages[i] = dma_map_page(device, vmalloc_to_page(memory + i * PAGE_SIZE), 0,
					PAGE_SIZE, DMA_BIDIRECTIONAL);
		if (dma_mapping_error(device, pages[i])) {
			unmap_pages(device, pages, i);
			return NULL;
		}
	}
	return pages;
}

bool nohca_dma_alloc(struct nohca_host *dev, size_t size, struct nohca_dma *dma)
{
	struct device *device = dev->bus->dma_device;
	dma_addr_t address;

	dma->size = size;
	if (!device) {
		/* Whole pages from kmalloc are aligned as pages. */
		dma->cpu = kvmalloc(PAGE_ALIGN(size), NOHCA_GFP);
		dma->address = (uintptr_t)dma->cpu;
	} else if (size <= NOHCA_DMA_CONTIGUOUS) {
		dma->cpu = dma_alloc_coherent(device, size, &address, GFP_KERNEL | __GFP_NOWARN);
		dma->address = address;
	} else {
		dma->cpu = __vmalloc(size, NOHCA_GFP);
		if (!dma->cpu)
			return false;
		dma->pages = map_pages(device, dma->cpu, DIV_ROUND_UP(size, PAGE_SIZE));
		if (!dma->pages) {
			vfree(dma->cpu);
			return false;
		}
	}
	return dma->cpu;
}

void nohca_dma_free(struct nohca_host *dev, const struct nohca_dma *dma)
{
	struct device *device = dev->bus->dma_device;

	if (!device) {
		kvfree(dma->cpu);
	} else if (!dma->pages) {
		dma_free_coherent(device, dma->size, dma->cpu, dma->address);
	} else {
		unmap_pages(device, dma->pages, DIV_ROUND_UP(dma->size, PAGE_SIZE));
		vfree(dma->cpu);
	}
}
