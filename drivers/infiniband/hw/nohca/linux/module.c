// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loading and unloading. */
#include <linux/module.h>

#include "nohca.h"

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
	err = pci_register_driver(&nohca_pci_driver);
	if (!err)
		return 0;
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
	unregister_netdevice_notifier(&nohca_netdev_notifier);
	destroy_workqueue(nohca_paging_workqueue);
	destroy_workqueue(nohca_workqueue);
}

module_init(nohca_init);
module_exit(nohca_exit);

MODULE_DESCRIPTION("RDMA and Ethernet driver for the nohca adapter");
MODULE_LICENSE("Dual BSD/GPL");
