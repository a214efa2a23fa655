// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loading and unloading. */
#include <linux/module.h>

#include "nohca.h"

static int watch_for_removal(struct ib_device *ibdev)
{
	return ibdev->ops.driver_id == (enum rdma_driver_id)NOHCA_DRIVER_ID ? 0 : -EOPNOTSUPP;
}

/*
 * ib_uverbs takes a program's objects away newest first, so an MR can go while its QP still works,
 * and the program would see an access error that it did not cause. Clients too are removed newest
 * first, so this one is in time to have every request flushed instead.
 */
static void before_removal(struct ib_device *ibdev, void *unused)
{
	nohca_core_fail_user_qps(nohca_core_of(ibdev));
}

static struct ib_client removal_client = {
	.name = KBUILD_MODNAME,
	.add = watch_for_removal,
	.remove = before_removal,
};

static int __init nohca_init(void)
{
	int err = -ENOMEM;

	nohca_workqueue = alloc_workqueue("nohca", WQ_UNBOUND, 0);
	if (!nohca_workqueue)
		return -ENOMEM;
	nohca_paging_workqueue = alloc_workqueue("nohca_paging", WQ_UNBOUND, 0);
	if (!nohca_paging_workqueue)
		goto destroy;
	err = register_netdevice_notifier(&nohca_netdev_notifier);
	if (err)
		goto destroy_paging;
	err = ib_register_client(&removal_client);
	if (err)
		goto unregister_notifier;
	err = pci_register_driver(&nohca_pci_driver);
	if (!err)
		return 0;
	ib_unregister_client(&removal_client);
unregister_notifier:
	unregister_netdevice_notifier(&nohca_netdev_notifier);
destroy_paging:
	destroy_workqueue(nohca_paging_workqueue);
destroy:
	destroy_workqueue(nohca_workqueue);
	return err;
}

static void __exit nohca_exit(void)
{
	pci_unregister_driver(&nohca_pci_driver);
	ib_unregister_client(&removal_client);
	unregister_netdevice_notifier(&nohca_netdev_notifier);
	destroy_workqueue(nohca_paging_workqueue);
	destroy_workqueue(nohca_workqueue);
}

module_init(nohca_init);
module_exit(nohca_exit);

MODULE_DESCRIPTION("RDMA and Ethernet driver for the nohca adapter");
MODULE_LICENSE("Dual BSD/GPL");
