// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions of processes and of the kernel, and memory windows. */
#include "nohca.h"

static struct ib_mr *finish_mr(struct nohca_mr *mr, int err)
{
	if (err) {
		kfree(mr);
		return ERR_PTR(err);
	}
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;
}

/*
 * Gives `mr` a key for `region`, in place of the one that it has if it has memory. With `repin` the
 * memory is pinned anew from `start`. A failure leaves `mr` as it was.
 */
static int register_region(struct ib_device *ibdev, struct nohca_mr *mr,
			   struct nohca_region *region, u64 start, bool repin)
{
	struct nohca_core *core = nohca_core_of(ibdev);
	struct nohca_core_pages *pages = NULL;
	struct ib_umem *umem = mr->umem;
	int err;

	region->iova_is_virtual = region->iova == start;
	err = nohca_core_check_region(core, region);
	if (err)
		return err;
	if (repin) {
		umem = ib_umem_get_va(ibdev, start, region->length, region->access);
		if (IS_ERR(umem))
			return PTR_ERR(umem);
	}

	err = nohca_list_pages(umem, region->iova, &pages);
	if (!err && mr->umem)
		err = nohca_core_replace_region(core, region, pages, &mr->ib.lkey);
	else if (!err)
		err = nohca_core_create_region(core, region, pages, &mr->ib.lkey);
	nohca_core_pages_destroy(pages);

	if (!err) {
		swap(mr->umem, umem);
		mr->access = region->access;
		mr->ib.rkey = mr->ib.lkey;
		mr->ib.iova = region->iova;
		mr->ib.length = region->length;
	}
	if (repin)
		ib_umem_release(umem);
	return err;
}

static struct ib_mr *nohca_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova,
				       int access, NOHCA_REG_MR_TAIL)
{
	struct nohca_region region = { iova, length, to_nohca_pd(pd)->number, access };
	int err = nohca_no_request(udata);
	struct nohca_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	return finish_mr(mr, register_region(pd->device, mr, &region, start, true));
}

static struct ib_mr *nohca_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length,
					 u64 iova, int access, struct ib_pd *pd,
					 struct ib_udata *udata)
{
	struct nohca_mr *mr = to_nohca_mr(ibmr);
	bool moves = flags & IB_MR_REREG_TRANS;
	struct nohca_region region = {
		.iova = moves ? iova : ibmr->iova,
		.length = moves ? length : ibmr->length,
		.pd = to_nohca_pd(pd)->number,
		.access = flags & IB_MR_REREG_ACCESS ? access : mr->access,
	};
	/* Pages that were pinned for reading may be the zero page, or a file's. */
	bool repin = moves || (ib_access_writable(region.access) && !mr->umem->writable);
	int err = nohca_no_request(udata);

	if (!moves)
		start = mr->umem->address;
	if (!err)
		err = register_region(ibmr->device, mr, &region, start, repin);
	/* NULL tells ib_core that the region was changed in place. */
	return err ? ERR_PTR(err) : NULL;
}

static struct ib_mr *nohca_get_dma_mr(struct ib_pd *pd, int access)
{
	struct nohca_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	return finish_mr(mr,
			 nohca_core_create_dma_key(nohca_core_of(pd->device),
						   to_nohca_pd(pd)->number, access, &mr->ib.lkey));
}

static struct ib_mr *nohca_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	struct nohca_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	return finish_mr(mr, nohca_core_fast_region_create(nohca_core_of(pd->device),
							   to_nohca_pd(pd)->number, max_pages,
							   &mr->fast, &mr->ib.lkey));
}

static int add_page(struct ib_mr *ibmr, u64 address)
{
	return nohca_core_fast_region_add(to_nohca_mr(ibmr)->fast, address);
}

static int nohca_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count,
			   unsigned int *offset)
{
	struct nohca_mr *mr = to_nohca_mr(ibmr);

	if (!mr->fast)
		return -EINVAL;
	nohca_core_fast_region_clear(mr->fast);
	return ib_sg_to_pages(ibmr, sg, count, offset, add_page);
}

static int nohca_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct nohca_mr *mr = to_nohca_mr(ibmr);
	int err = 0;

	if (mr->fast)
		nohca_core_fast_region_destroy(mr->fast);
	else
		err = nohca_core_destroy_key(nohca_core_of(ibmr->device), ibmr->lkey);
	if (err)
		return err;
	ib_umem_release(mr->umem);
	kfree(mr);
	return 0;
}

const struct ib_device_ops nohca_mr_ops = {
	.reg_user_mr = nohca_reg_user_mr,
	.rereg_user_mr = nohca_rereg_user_mr,
	.get_dma_mr = nohca_get_dma_mr,
	.alloc_mr = nohca_alloc_mr,
	.map_mr_sg = nohca_map_mr_sg,
	.dereg_mr = nohca_dereg_mr,
};

static int nohca_alloc_mw(struct ib_mw *mw, struct ib_udata *udata)
{
	struct nohca_core *core = nohca_core_of(mw->device);
	u32 pd = to_nohca_pd(mw->pd)->number;
	struct nohca_ib_alloc_mw request;
	int err = nohca_request(udata, &request, sizeof(request));

	if (err)
		return err;
	if (request.comp_mask)
		return -EOPNOTSUPP;
	if (!request.max_ranges)
		return nohca_core_create_window(core, pd, mw->type, &mw->rkey);
	if (mw->type != IB_MW_TYPE_2)
		return -EINVAL;
	return nohca_core_create_indirect_key(core, pd, request.max_ranges, &mw->rkey);
}

static int nohca_dealloc_mw(struct ib_mw *mw)
{
	return nohca_core_destroy_key(nohca_core_of(mw->device), mw->rkey);
}

const struct ib_device_ops nohca_mw_ops = {
	.alloc_mw = nohca_alloc_mw,
	.dealloc_mw = nohca_dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, nohca_mw, ib),
};
