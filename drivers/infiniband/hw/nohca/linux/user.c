// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What comes from processes: who they are, and their requests. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/sched/signal.h>
#include <linux/user_namespace.h>

#include "nohca.h"

/* In the initial namespaces' terms, since a device is visible in all. */
struct nohca_caller nohca_current_caller(u32 context)
{
	return (struct nohca_caller){
		.context = context,
		.user = from_kuid(&init_user_ns, current_euid()),
		.process = task_tgid_nr(current),
		.privileged = ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN),
	};
}

/*
 * Pads a short request with zeroes, and refuses a tail that is not zero. Zeroes the response.
 * A kernel caller has neither.
 */
int nohca_request(struct ib_udata *udata, void *request, size_t size)
{
	int err = udata ? copy_struct_from_user(request, size, udata->inbuf, udata->inlen) : 0;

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
