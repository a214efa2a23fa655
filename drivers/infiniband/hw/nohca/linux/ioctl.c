// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The driver's own uverbs methods: the wake-up call, and diagnostics. */
#include "nohca.h"

#define UVERBS_MODULE_NAME nohca
#include <rdma/uverbs_named_ioctl.h>

static_assert(NOHCA_IB_DIAGNOSE_BYTES == NOHCA_DIAGNOSE_BYTES);

static int UVERBS_HANDLER(NOHCA_IB_METHOD_WAKE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibcontext = ib_uverbs_get_ucontext(attrs);
	struct nohca_bus *bus;
	u32 value;
	int err;

	if (IS_ERR(ibcontext))
		return PTR_ERR(ibcontext);
	bus = to_nohca(ibcontext->device)->bus;
	if (bus->doorbells)
		return -EOPNOTSUPP;
	err = uverbs_copy_from(&value, attrs, NOHCA_IB_ATTR_WAKE_VALUE);
	if (!err)
		bus->ops->wake(bus, to_nohca_context(ibcontext)->number, value);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(NOHCA_IB_METHOD_WAKE,
			    UVERBS_ATTR_PTR_IN(NOHCA_IB_ATTR_WAKE_VALUE, UVERBS_ATTR_TYPE(u32),
					       UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(NOHCA_IB_OBJECT_DOORBELL, &UVERBS_METHOD(NOHCA_IB_METHOD_WAKE));

static int UVERBS_HANDLER(NOHCA_IB_METHOD_DIAGNOSE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibcontext = ib_uverbs_get_ucontext(attrs);
	u8 payload[NOHCA_DIAGNOSE_BYTES];
	struct nohca_caller caller;
	u32 opcode;
	int err;

	if (IS_ERR(ibcontext))
		return PTR_ERR(ibcontext);
	err = uverbs_copy_from(&opcode, attrs, NOHCA_IB_ATTR_DIAGNOSE_OPCODE);
	if (!err)
		err = uverbs_copy_from_or_zero(&payload, attrs, NOHCA_IB_ATTR_DIAGNOSE_COMMAND);
	if (err)
		return err;

	caller = nohca_current_caller(to_nohca_context(ibcontext)->number);
	err = nohca_core_diagnose(nohca_core_of(ibcontext->device), &caller, opcode, payload);
	return err ?: uverbs_copy_to(attrs, NOHCA_IB_ATTR_DIAGNOSE_REPLY, payload, sizeof(payload));
}

DECLARE_UVERBS_NAMED_METHOD(
	NOHCA_IB_METHOD_DIAGNOSE,
	UVERBS_ATTR_PTR_IN(NOHCA_IB_ATTR_DIAGNOSE_OPCODE, UVERBS_ATTR_TYPE(u32), UA_MANDATORY),
	UVERBS_ATTR_PTR_IN(NOHCA_IB_ATTR_DIAGNOSE_COMMAND,
			   UVERBS_ATTR_SIZE(0, NOHCA_DIAGNOSE_BYTES), UA_MANDATORY),
	UVERBS_ATTR_PTR_OUT(NOHCA_IB_ATTR_DIAGNOSE_REPLY, UVERBS_ATTR_SIZE(0, NOHCA_DIAGNOSE_BYTES),
			    UA_MANDATORY));
DECLARE_UVERBS_GLOBAL_METHODS(NOHCA_IB_OBJECT_DIAGNOSTICS,
			      &UVERBS_METHOD(NOHCA_IB_METHOD_DIAGNOSE));

ADD_UVERBS_ATTRIBUTES_SIMPLE(nohca_query_context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
			     UVERBS_ATTR_PTR_OUT(NOHCA_IB_ATTR_QUERY_CONTEXT_RESP,
						 UVERBS_ATTR_MIN_SIZE(0), UA_MANDATORY));

const struct uapi_definition nohca_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &nohca_query_context),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(NOHCA_IB_OBJECT_DOORBELL),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(NOHCA_IB_OBJECT_DIAGNOSTICS),
	UAPI_DEF_CHAIN(nohca_dm_uapi),
	{},
};
