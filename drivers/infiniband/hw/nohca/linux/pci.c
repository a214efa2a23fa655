// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The PCI bus: BARs, interrupts, hot plug, reset, suspend, and the return of a lost adapter. */
#include <linux/interrupt.h>
#include <linux/module.h>

#include "nohca.h"

#define DEFAULT_NAME "nohca%d"
#define LOOK_INTERVAL (HZ / 4)
#define LONGEST_LOOK_INTERVAL (60 * HZ)

struct nohca_vector {
	struct nohca_pci *pci;
	char name[32];
};

struct nohca_pci {
	struct nohca_bus bus;
	struct pci_dev *pdev;
	void __iomem *registers;
	void __iomem *doorbell; /* the kernel's own */
	struct nohca_host *dev; /* NULL while there is no RDMA device */
	char last_name[IB_DEVICE_NAME_MAX];
	struct pci_saved_state *config; /* as it was at the probe */

	struct delayed_work lookout; /* runs while the adapter is dead or missing */
	unsigned long look_interval;
	bool fell_silent;

	struct nohca_vector vectors[NOHCA_MAX_VECTORS];
};

#define to_pci(object) container_of(object, struct nohca_pci, bus)

static u32 read_register(struct nohca_bus *bus, u32 offset)
{
	return readl(to_pci(bus)->registers + offset);
}

static void write_register(struct nohca_bus *bus, u32 offset, u32 value)
{
	writel(value, to_pci(bus)->registers + offset);
}

static void ring_doorbell(struct nohca_bus *bus, u32 context, u32 value)
{
	writel(value, to_pci(bus)->doorbell);
}

static irqreturn_t handle_irq(int irq, void *data)
{
	struct nohca_vector *vector = data;
	struct nohca_pci *pci = vector->pci;

	/* The line is shared, and the read lowers it. A device that is gone reads as all ones. */
	if (!pci_dev_msi_enabled(pci->pdev) &&
	    read_register(&pci->bus, NOHCA_REGISTER_INTERRUPT_STATUS) != 1)
		return IRQ_NONE;
	nohca_interrupt(pci->dev, vector - pci->vectors);
	return IRQ_HANDLED;
}

static void free_irqs(struct nohca_pci *pci, unsigned int count)
{
	while (count--)
		free_irq(pci_irq_vector(pci->pdev, count), &pci->vectors[count]);
	pci->dev = NULL;
}

static int attach(struct nohca_bus *bus, struct nohca_host *dev)
{
	struct nohca_pci *pci = to_pci(bus);
	struct pci_dev *pdev = pci->pdev;
	unsigned int i;

	pci->dev = dev;
	for (i = 0; i < bus->vectors; i++) {
		struct nohca_vector *vector = &pci->vectors[i];
		int err;

		vector->pci = pci;
		snprintf(vector->name, sizeof(vector->name), "nohca-%u@%s", i, pci_name(pdev));
		err = request_irq(pci_irq_vector(pdev, i), handle_irq,
				  pci_dev_msi_enabled(pdev) ? 0 : IRQF_SHARED, vector->name,
				  vector);
		if (err) {
			free_irqs(pci, i);
			return err;
		}
	}
	return 0;
}

static void detach(struct nohca_bus *bus)
{
	free_irqs(to_pci(bus), bus->vectors);
}

static void release(struct nohca_bus *bus)
{
	pci_free_irq_vectors(to_pci(bus)->pdev);
}

/* The work removes the RDMA device, which waits for its users: so not while they are frozen. */
static void look_after(struct nohca_pci *pci, unsigned long delay)
{
	queue_delayed_work(system_freezable_wq, &pci->lookout, delay);
}

static void died(struct nohca_bus *bus, bool fell_silent)
{
	WRITE_ONCE(to_pci(bus)->fell_silent, fell_silent);
	look_after(to_pci(bus), LOOK_INTERVAL);
}

static const struct nohca_bus_ops pci_bus_ops = {
	.read = read_register,
	.write = write_register,
	.wake = ring_doorbell,
	.attach = attach,
	.detach = detach,
	.died = died,
	.release = release,
};

static int add_device(struct nohca_pci *pci)
{
	/* One vector for the mailbox and asynchronous events, and one for each CPU's CQs. */
	unsigned int wanted = min_t(unsigned int, num_online_cpus() + 1, NOHCA_MAX_VECTORS);
	u32 width = read_register(&pci->bus, NOHCA_REGISTER_DMA_WIDTH);
	struct device *device = &pci->pdev->dev;
	struct ib_device *ibdev;
	int err = -ENODEV;

	if (width >= 32 && width <= 64)
		err = dma_set_mask_and_coherent(device, GENMASK_ULL(width - 1, 0));
	if (err)
		return err;
	err = pci_alloc_irq_vectors(pci->pdev, 1, wanted, PCI_IRQ_ALL_TYPES);
	if (err < 0)
		return dev_err_probe(device, err, "no interrupt\n");
	pci->bus.vectors = err;
	pci_set_master(pci->pdev);

	ibdev = nohca_add(&pci->bus);
	err = PTR_ERR_OR_ZERO(ibdev);
	/* Another device has taken the name meanwhile. */
	if (err == -ENFILE)
		pci->bus.name = DEFAULT_NAME;
	if (err == -EFAULT)
		return dev_err_probe(
			device, err,
			"the adapter cannot reach this machine's memory: give QEMU memory-backend-memfd,share=on\n");
	if (err == -EOPNOTSUPP)
		return dev_err_probe(device, err,
				     "this driver and 'nohca serve' are of different releases\n");
	if (err)
		return dev_err_probe(device, err, "the adapter did not start\n");
	put_device(&ibdev->dev);
	return 0;
}

static void remove_device(struct pci_dev *pdev)
{
	struct nohca_pci *pci = pci_get_drvdata(pdev);

	if (!pci->dev)
		return;
	if (!nohca_alive(pci->dev) || !pci_device_is_present(pdev))
		nohca_abandon(pci->dev, "it is gone");
	strscpy(pci->last_name, pci->dev->ib.name, sizeof(pci->last_name));
	pci->bus.name = strchr(pci->last_name, '%') ? DEFAULT_NAME : pci->last_name;
	ib_unregister_device(&pci->dev->ib);
}

/*
 * An adapter that has been reset behind the driver's back has a new server, or a restored machine.
 * One that was given up for its silence, and now answers, had only been stopped. Any other has
 * failed by itself, perhaps for a test, and is left to its user.
 */
static bool adapter_is_back(struct nohca_pci *pci)
{
	u16 command;
	u32 state;

	/* QEMU saves a machine without the state of this device. */
	pci_read_config_word(pci->pdev, PCI_COMMAND, &command);
	if (PCI_POSSIBLE_ERROR(command))
		return false;
	if (!(command & PCI_COMMAND_MEMORY) && !pci_load_saved_state(pci->pdev, pci->config))
		pci_restore_state(pci->pdev);

	state = read_register(&pci->bus, NOHCA_REGISTER_STATE);
	return !PCI_POSSIBLE_ERROR(state) &&
	       (state == NOHCA_STATE_RESET || READ_ONCE(pci->fell_silent) || !pci->dev);
}

/* Returns when to look again, or 0 if the device is alive. */
static unsigned long bring_back(struct nohca_pci *pci)
{
	unsigned long began = jiffies;

	if (pci->dev && nohca_alive(pci->dev))
		return 0;
	/* With nobody to answer it, a read holds up this CPU for seconds. */
	if (!adapter_is_back(pci))
		return clamp_t(unsigned long, 10 * (jiffies - began), LOOK_INTERVAL,
			       LONGEST_LOOK_INTERVAL);

	remove_device(pci->pdev);
	if (add_device(pci)) {
		pci->look_interval =
			min_t(unsigned long, 2 * pci->look_interval, LONGEST_LOOK_INTERVAL);
		return pci->look_interval;
	}
	pci->look_interval = LOOK_INTERVAL;
	pci_info(pci->pdev, "the adapter is back\n");
	return 0;
}

static void look_out(struct work_struct *work)
{
	struct nohca_pci *pci = container_of(work, struct nohca_pci, lookout.work);
	unsigned long delay = LOOK_INTERVAL;

	/* Removal, reset and suspend hold that lock, and may be waiting for this work. */
	if (device_trylock(&pci->pdev->dev)) {
		delay = bring_back(pci);
		device_unlock(&pci->pdev->dev);
	}
	if (delay)
		look_after(pci, delay);
}

static void forget_adapter(struct nohca_pci *pci)
{
	cancel_delayed_work_sync(&pci->lookout);
	nohca_netdev_free(&pci->bus);
	kfree(pci->config);
}

static int nohca_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct nohca_pci *pci = devm_kzalloc(&pdev->dev, sizeof(*pci), GFP_KERNEL);
	int err;

	if (!pci)
		return -ENOMEM;
	pci->pdev = pdev;
	pci->bus = (struct nohca_bus){
		.ops = &pci_bus_ops,
		.name = DEFAULT_NAME,
		.parent = &pdev->dev,
		.dma_device = &pdev->dev,
		.doorbells = pci_resource_start(pdev, NOHCA_DOORBELL_BAR),
	};
	pci->look_interval = LOOK_INTERVAL;
	INIT_DELAYED_WORK(&pci->lookout, look_out);
	pci_set_drvdata(pdev, pci);

	err = pci_enable_device(pdev);
	if (err)
		return err;
	err = pci_request_regions(pdev, KBUILD_MODNAME);
	if (err)
		goto disable;

	err = -ENOMEM;
	pci->registers = pcim_iomap(pdev, NOHCA_REGISTER_BAR, 0);
	pci->doorbell = pcim_iomap(pdev, NOHCA_DOORBELL_BAR, PAGE_SIZE);
	if (!pci->registers || !pci->doorbell)
		goto release_regions;

	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	if (!pci_save_state(pdev))
		pci->config = pci_store_saved_state(pdev);
	if (!pci->config)
		goto release_regions;
	/* Or a suspend would take that state for the present one. */
	pci_load_saved_state(pdev, NULL);

	if (PCI_POSSIBLE_ERROR(read_register(&pci->bus, NOHCA_REGISTER_STATE))) {
		pci_warn(pdev, "waiting for the adapter: its 'nohca serve' is not running\n");
		look_after(pci, LOOK_INTERVAL);
		return 0;
	}
	err = add_device(pci);
	if (!err)
		return 0;

	forget_adapter(pci);
release_regions:
	pci_release_regions(pdev);
disable:
	pci_disable_device(pdev);
	return err;
}

static void nohca_remove(struct pci_dev *pdev)
{
	remove_device(pdev);
	forget_adapter(pci_get_drvdata(pdev));
	pci_release_regions(pdev);
	pci_disable_device(pdev);
}

/* Waits for no consumer, and leaves no DMA running for the next kernel to meet. */
static void nohca_shutdown(struct pci_dev *pdev)
{
	struct nohca_pci *pci = pci_get_drvdata(pdev);

	if (pci->dev && nohca_alive(pci->dev)) {
		nohca_abandon(pci->dev, NULL);
		nohca_core_stop(pci->dev->core);
	}
	cancel_delayed_work_sync(&pci->lookout);
}

/* As on a card, no RDMA object survives: consumers see the device fail, and then a new one. */
static int nohca_suspend(struct device *device)
{
	nohca_shutdown(to_pci_dev(device));
	return 0;
}

static int nohca_resume(struct device *device)
{
	look_after(dev_get_drvdata(device), 0);
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(nohca_pm_ops, nohca_suspend, nohca_resume);

/* A reset makes the adapter forget every object, so to consumers it is a new device. */
static void nohca_reset_done(struct pci_dev *pdev)
{
	struct nohca_pci *pci = pci_get_drvdata(pdev);

	if (add_device(pci))
		look_after(pci, LOOK_INTERVAL);
}

static const struct pci_error_handlers nohca_reset_handlers = {
	.reset_prepare = remove_device,
	.reset_done = nohca_reset_done,
};

static const struct pci_device_id nohca_ids[] = {
	{ PCI_DEVICE(NOHCA_PCI_VENDOR, NOHCA_PCI_DEVICE) },
	{},
};
MODULE_DEVICE_TABLE(pci, nohca_ids);

struct pci_driver nohca_pci_driver = {
	.name = KBUILD_MODNAME,
	.id_table = nohca_ids,
	.probe = nohca_probe,
	.remove = nohca_remove,
	.shutdown = nohca_shutdown,
	.driver.pm = pm_sleep_ptr(&nohca_pm_ops),
	.err_handler = &nohca_reset_handlers,
};
