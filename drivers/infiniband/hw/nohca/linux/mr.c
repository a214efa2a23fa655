// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions of processes and of the kernel, and memory windows. */
#include <net/netlink.h>
#include <rdma/restrack.h>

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

static struct ib_mr *register_region(struct ib_pd *pd, struct nohca_region *region)
{
	struct nohca_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	region->pd = to_nohca_pd(pd)->number;
	mr->ib.iova = region->iova;
	mr->ib.length = region->length;
	return finish_mr(mr, nohca_core_mr_create(nohca_core_of(pd->device), region, &mr->user,
						  &mr->ib.lkey));
}

static struct ib_mr *nohca_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova,
				       int access, NOHCA_REG_MR_TAIL)
{
	struct nohca_region region = {
		.address = start, .length = length, .iova = iova, .access = access
	};
	int err = nohca_no_request(udata);

	return err ? ERR_PTR(err) : register_region(pd, &region);
}

static struct ib_mr *nohca_reg_dmabuf_mr(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
					 int access, NOHCA_REG_DMABUF_TAIL)
{
	struct nohca_region region = {
		.address = offset, .length = length, .iova = iova, .access = access, .dmabuf = &fd
	};

	return register_region(pd, &region);
}

static struct ib_mr *nohca_reg_dm_mr(struct ib_pd *pd, struct ib_dm *dm, struct ib_dm_mr_attr *attr,
				     struct uverbs_attr_bundle *attrs)
{
	struct nohca_region region = { .address = attr->offset,
				       .length = attr->length,
				       .access = attr->access_flags,
				       .dm = to_nohca_dm(dm)->core };

	return register_region(pd, &region);
}

static int nohca_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
			   struct ib_sge *ranges, u32 count, struct uverbs_attr_bundle *attrs)
{
	return nohca_core_advise(nohca_core_of(pd->device), to_nohca_pd(pd)->number, advice, flags,
				 (const struct nohca_sge *)ranges, count);
}

/* For `rdma statistic mr`, under the names that mlx5 has. */
static int nohca_fill_stat_mr_entry(struct sk_buff *message, struct ib_mr *mr)
{
	struct nohca_paging_counts counts;
	struct nlattr *table;

	if (!nohca_core_paging_counts(nohca_core_of(mr->device), mr->lkey, &counts))
		return 0;
	table = nla_nest_start(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	if (!table || rdma_nl_stat_hwcounter_entry(message, "page_faults", counts.faults) ||
	    rdma_nl_stat_hwcounter_entry(message, "page_invalidations", counts.invalidations) ||
	    rdma_nl_stat_hwcounter_entry(message, "page_prefetch", counts.prefetches)) {
		nla_nest_cancel(message, table);
		return -EMSGSIZE;
	}
	nla_nest_end(message, table);
	return 0;
}

static struct ib_mr *nohca_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length,
					 u64 iova, int access, struct ib_pd *pd,
					 struct ib_udata *udata)
{
	struct nohca_region region = { start, length, iova, to_nohca_pd(pd)->number, access };
	int err = nohca_no_request(udata);

	if (err)
		return ERR_PTR(err);
	err = nohca_core_mr_modify(to_nohca_mr(ibmr)->user, flags, &region);
	ibmr->iova = region.iova;
	ibmr->length = region.length;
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

	if (mr->user)
		err = nohca_core_mr_destroy(mr->user);
	else if (mr->fast)
		nohca_core_fast_region_destroy(mr->fast);
	else
		err = nohca_core_destroy_key(nohca_core_of(ibmr->device), ibmr->lkey);
	if (err)
		return err;
	kfree(mr);
	return 0;
}

const struct ib_device_ops nohca_mr_ops = {
	.reg_user_mr = nohca_reg_user_mr,
	.reg_user_mr_dmabuf = nohca_reg_dmabuf_mr,
	.reg_dm_mr = nohca_reg_dm_mr,
	.advise_mr = nohca_advise_mr,
	.fill_stat_mr_entry = nohca_fill_stat_mr_entry,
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

	return err ?: nohca_core_create_window(core, pd, mw->type, &request, &mw->rkey);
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
