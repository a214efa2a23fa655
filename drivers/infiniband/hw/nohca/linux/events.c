// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The core's upcalls, and the workqueues on which the driver acts on them. */
#include "nohca.h"

struct workqueue_struct *nohca_workqueue;
/* Page faults can take long and be many, and must not keep the watchdog waiting. */
struct workqueue_struct *nohca_paging_workqueue;

/* Tells consumers of the device or its port, if it is registered. */
void nohca_dispatch(struct nohca_host *dev, enum ib_event_type type)
{
	struct ib_event event = { .device = &dev->ib, .event = type };

	if (!ib_device_try_get(&dev->ib))
		return;
	event.element.port_num = NOHCA_PORT;
	ib_dispatch_event(&event);
	ib_device_put(&dev->ib);
}

void nohca_on_event(struct nohca_host *dev, void *owner, uint8_t type)
{
	struct nohca_listener *listener = owner;

	listener->notify(listener, type);
}

void nohca_on_port_change(struct nohca_host *dev)
{
	queue_work(nohca_workqueue, &dev->port_work);
}

void nohca_on_failure(struct nohca_host *dev)
{
	mod_delayed_work(nohca_workqueue, &dev->watchdog, 0);
}

void nohca_on_death(struct nohca_host *dev, const char *reason)
{
	if (reason && dev->bus->parent)
		dev_err(dev->bus->parent, "giving up on the adapter: %s\n", reason);
	else if (reason)
		netdev_err(dev->bus->netdev, "nohca: giving up on the adapter: %s\n", reason);
	if (dev->bus->ops->fence)
		dev->bus->ops->fence(dev->bus);
	WRITE_ONCE(dev->status->alive, 0);
	nohca_dispatch(dev, IB_EVENT_DEVICE_FATAL);
	nohca_on_port_change(dev);
	if (dev->bus->ops->died)
		dev->bus->ops->died(dev->bus, nohca_core_fell_silent(dev->core));
}

void nohca_defer(struct nohca_host *dev)
{
	queue_work(nohca_workqueue, &dev->deferred);
}
