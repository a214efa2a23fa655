// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What comes from processes: their requests, and their memory. */
#include "nohca.h"

/* Pads a short request with zeroes, and refuses a tail that is not zero. Zeroes the response. */
int nohca_request(struct ib_udata *udata, void *request, size_t size)
{
	int err = copy_struct_from_user(request, size, udata->inbuf, udata->inlen);

	if (err)
		return err == -E2BIG ? -EOPNOTSUPP : err;
	return nohca_respond(udata, NULL, 0);
}

/* Fills the whole of the caller's buffer. A kernel caller has none. */
int nohca_respond(struct ib_udata *udata, const void *response, size_t size)
{
	if (!udata)
		return 0;
	size = min(size, udata->outlen);
	if (size && copy_to_user(udata->outbuf, response, size))
		return -EFAULT;
	if (udata->outlen > size && clear_user(udata->outbuf + size, udata->outlen - size))
		return -EFAULT;
	return 0;
}

/* The same, for a verb with no request of the driver's. */
int nohca_no_request(struct ib_udata *udata)
{
	if (udata && udata->inlen && !ib_is_udata_cleared(udata, 0, udata->inlen))
		return -EOPNOTSUPP;
	return nohca_respond(udata, NULL, 0);
}

/* Lists pinned memory, seen at `iova`, in the largest pages that it allows. */
int nohca_list_pages(struct ib_umem *umem, u64 iova, struct nohca_core_pages **pages)
{
	struct nohca_host *dev = to_nohca(umem->ibdev);
	unsigned long size = ib_umem_find_best_pgsz(umem, dev->caps.page_sizes, iova);
	struct ib_block_iter block;
	int err;

	if (!size)
		return -EINVAL;
	err = nohca_core_pages_create(dev->core, umem->length, iova & (size - 1), __ffs(size),
				      pages);
	if (err)
		return err;
	rdma_umem_for_each_dma_block(umem, &block, size)
		nohca_core_pages_add(*pages, rdma_block_iter_dma_address(&block));
	return 0;
}

/*
 * Follow it with nohca_unpin_ring(), also after a failure. To keep the memory pinned, take `umem`
 * out of `ring` first.
 */
int nohca_pin_ring(struct ib_device *ibdev, u64 address, u64 bytes, struct nohca_pinned *ring)
{
	struct ib_umem *umem;

	if (!bytes)
		return nohca_core_pages_create(nohca_core_of(ibdev), 0, 0, PAGE_SHIFT,
					       &ring->pages);
	umem = ib_umem_get_va(ibdev, address, bytes, IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	ring->umem = umem;
	return nohca_list_pages(umem, address, &ring->pages);
}

void nohca_unpin_ring(struct nohca_pinned *ring)
{
	nohca_core_pages_destroy(ring->pages);
	ib_umem_release(ring->umem);
}
