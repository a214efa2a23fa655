// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A device's life on any bus: start, registration, watchdog, death and removal. */
#include <linux/module.h>

#include "nohca.h"

struct workqueue_struct *nohca_workqueue;

/* The core's services that lead to the adapter, and its upcalls. */

uint32_t nohca_read_register(struct nohca_host *dev, uint32_t offset)
{
	return dev->bus->ops->read(dev->bus, offset);
}

void nohca_write_register(struct nohca_host *dev, uint32_t offset, uint32_t value)
{
	dev->bus->ops->write(dev->bus, offset, value);
}

void nohca_wake(struct nohca_host *dev, uint32_t wake)
{
	dev->bus->ops->wake(dev->bus, NOHCA_KERNEL_CONTEXT, wake);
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
	if (reason)
		dev_err(dev->bus->parent, "giving up on the adapter: %s\n", reason);
	if (dev->bus->ops->fence)
		dev->bus->ops->fence(dev->bus);
	WRITE_ONCE(dev->status->alive, 0);
	nohca_dispatch(dev, IB_EVENT_DEVICE_FATAL);
	nohca_on_port_change(dev);
}

void nohca_defer(struct nohca_host *dev)
{
	queue_work(nohca_workqueue, &dev->deferred);
}

void nohca_debug(struct nohca_host *dev, const char *format, ...)
{
	va_list arguments;
	struct va_format message = { format, &arguments };

	va_start(arguments, format);
	dev_dbg(dev->bus->parent, "%pV", &message);
	va_end(arguments);
}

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

void nohca_interrupt(struct nohca_host *dev, unsigned int vector)
{
	nohca_core_interrupt(dev->core, vector);
}
EXPORT_SYMBOL_GPL(nohca_interrupt);

void nohca_abandon(struct nohca_host *dev, const char *reason)
{
	nohca_core_declare_dead(dev->core, reason);
	/* A consumer that is removed before it sees a flush waits for its farewells to time out. */
	flush_work(&dev->deferred);
}
EXPORT_SYMBOL_GPL(nohca_abandon);

static void watch(struct work_struct *work)
{
	struct nohca_host *dev = container_of(work, struct nohca_host, watchdog.work);

	nohca_core_watch(dev->core);
	if (dev->caps.heartbeat && nohca_alive(dev))
		queue_delayed_work(nohca_workqueue, &dev->watchdog,
				   msecs_to_jiffies(NOHCA_WATCH_INTERVAL_MS));
}

static void run_deferred(struct work_struct *work)
{
	struct nohca_host *dev = container_of(work, struct nohca_host, deferred);

	/* Handlers raise softirqs, as they would from an interrupt. */
	local_bh_disable();
	nohca_core_run_deferred(dev->core);
	local_bh_enable();
}

/* Refreshes the status page's offset. Returns the adapter's clock, or 0. */
u64 nohca_sync_clock(struct nohca_host *dev)
{
	u64 now, offset;

	if (nohca_core_read_clock(dev->core, &now, &offset))
		return 0;
	WRITE_ONCE(dev->status->wall_clock_offset, offset);
	return now;
}

/* The two clocks drift, and the wall clock can be set. */
static void follow_clock(struct work_struct *work)
{
	struct nohca_host *dev = container_of(work, struct nohca_host, clock_work.work);

	if (atomic_read(&dev->timestamp_cqs) && nohca_sync_clock(dev))
		queue_delayed_work(nohca_workqueue, &dev->clock_work, HZ);
}

/* ib_core calls this once all consumers and objects are gone, and when nohca_add() fails. */
static void tear_down(struct ib_device *ibdev)
{
	struct nohca_host *dev = to_nohca(ibdev);
	struct nohca_bus *bus = dev->bus;

	nohca_port_close(dev);
	if (dev->netdev && !bus->netdev)
		nohca_netdev_destroy(dev);
	dev_put(bus->netdev);

	cancel_delayed_work_sync(&dev->clock_work);
	if (dev->core)
		nohca_core_stop(dev->core);
	if (dev->attached)
		bus->ops->detach(bus);
	/* Until now, an interrupt could queue any of these. */
	cancel_delayed_work_sync(&dev->watchdog);
	cancel_work_sync(&dev->port_work);
	cancel_work_sync(&dev->deferred);

	nohca_core_destroy(dev->core);
	free_page((unsigned long)dev->status);
	if (bus->ops->release)
		bus->ops->release(bus);
}

static int start(struct nohca_host *dev)
{
	struct nohca_bus *bus = dev->bus;
	int err;

	dev->status = (void *)get_zeroed_page(GFP_KERNEL);
	if (!dev->status)
		return -ENOMEM;
	dev->status->alive = 1;

	err = nohca_core_create(dev, bus->vectors, PAGE_SHIFT, &dev->core);
	if (err)
		return err;
	err = bus->ops->attach(bus, dev);
	if (err)
		return err;
	dev->attached = true;
	err = nohca_core_start(dev->core, &dev->caps);
	if (err)
		return err;
	queue_delayed_work(nohca_workqueue, &dev->watchdog, 0);

	dev->netdev = bus->netdev;
	if (!dev->netdev) {
		err = nohca_netdev_create(dev);
		if (err)
			return err;
	}
	err = nohca_port_open(dev);
	if (err)
		return err;

	nohca_set_verbs(dev);
	err = ib_register_device(&dev->ib, bus->name, bus->dma_device);
	if (err)
		return err;
	/* A change during registration reached no consumer. */
	nohca_on_port_change(dev);
	return 0;
}

struct ib_device *nohca_add(struct nohca_bus *bus)
{
	static const struct ib_device_ops life_ops = { .dealloc_driver = tear_down };
	struct nohca_host *dev = ib_alloc_device(nohca_host, ib);
	int err;

	if (!dev) {
		if (bus->ops->release)
			bus->ops->release(bus);
		return ERR_PTR(-ENOMEM);
	}
	dev->bus = bus;
	dev_hold(bus->netdev);
	INIT_DELAYED_WORK(&dev->watchdog, watch);
	INIT_DELAYED_WORK(&dev->clock_work, follow_clock);
	INIT_WORK(&dev->deferred, run_deferred);
	nohca_port_init(dev);
	ib_set_device_ops(&dev->ib, &life_ops);

	err = start(dev);
	if (err) {
		ib_dealloc_device(&dev->ib);
		return ERR_PTR(err);
	}
	return &dev->ib;
}
EXPORT_SYMBOL_GPL(nohca_add);

static int __init nohca_init(void)
{
	int err;

	nohca_workqueue = alloc_workqueue("nohca", WQ_UNBOUND, 0);
	if (!nohca_workqueue)
		return -ENOMEM;
	err = register_netdevice_notifier(&nohca_netdev_notifier);
	if (err)
		goto destroy;
	err = pci_register_driver(&nohca_pci_driver);
	if (!err)
		return 0;
	unregister_netdevice_notifier(&nohca_netdev_notifier);
destroy:
	destroy_workqueue(nohca_workqueue);
	return err;
}

static void __exit nohca_exit(void)
{
	pci_unregister_driver(&nohca_pci_driver);
	unregister_netdevice_notifier(&nohca_netdev_notifier);
	destroy_workqueue(nohca_workqueue);
}

module_init(nohca_init);
module_exit(nohca_exit);

MODULE_DESCRIPTION("RDMA and Ethernet driver for the nohca adapter");
MODULE_LICENSE("Dual BSD/GPL");
