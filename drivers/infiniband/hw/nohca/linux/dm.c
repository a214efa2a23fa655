// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory, and the driver's own method that copies to and from it. */
#include "nohca.h"

#define UVERBS_MODULE_NAME nohca
#include <rdma/uverbs_named_ioctl.h>

static struct ib_dm *nohca_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
				    struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct nohca_dm *dm = kzalloc(sizeof(*dm), GFP_KERNEL_ACCOUNT);
	int err;

	if (!dm)
		return ERR_PTR(-ENOMEM);
	err = nohca_core_dm_create(nohca_core_of(ibdev), attr->length, attr->alignment, &dm->core);
	if (!err)
		return &dm->ib;
	kfree(dm);
	return ERR_PTR(err);
}

static int nohca_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct nohca_dm *dm = to_nohca_dm(ibdm);

	nohca_core_dm_destroy(dm->core);
	kfree(dm);
	return 0;
}

const struct ib_device_ops nohca_dm_ops = {
	.alloc_dm = nohca_alloc_dm,
	.dealloc_dm = nohca_dealloc_dm,
};

static int UVERBS_HANDLER(NOHCA_IB_METHOD_DM_COPY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *dm = uverbs_attr_get_obj(attrs, NOHCA_IB_ATTR_DM_COPY_HANDLE);
	struct nohca_ib_dm_copy copy;
	void __user *buffer;
	void *bytes;
	int err = uverbs_copy_from(&copy, attrs, NOHCA_IB_ATTR_DM_COPY_REQUEST);

	if (!err)
		err = nohca_core_dm_locate(to_nohca_dm(dm)->core, &copy, &bytes);
	if (err)
		return err;
	buffer = u64_to_user_ptr(copy.address);
	if (copy.to_device ? copy_from_user(bytes, buffer, copy.length) :
			     copy_to_user(buffer, bytes, copy.length))
		return -EFAULT;
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(
	NOHCA_IB_METHOD_DM_COPY,
	UVERBS_ATTR_IDR(NOHCA_IB_ATTR_DM_COPY_HANDLE, UVERBS_OBJECT_DM, UVERBS_ACCESS_READ,
			UA_MANDATORY),
	UVERBS_ATTR_PTR_IN(NOHCA_IB_ATTR_DM_COPY_REQUEST,
			   UVERBS_ATTR_STRUCT(struct nohca_ib_dm_copy, reserved), UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(UVERBS_OBJECT_DM, &UVERBS_METHOD(NOHCA_IB_METHOD_DM_COPY));

const struct uapi_definition nohca_dm_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(UVERBS_OBJECT_DM),
	{},
};
