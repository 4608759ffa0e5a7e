// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Loading this keeps a guest's virtio devices out of every later suspend. A resume resets them,
 * and 9p, which holds the guest's root, never recovers. With pm_test they never lose power.
 */
#include <linux/module.h>
#include <linux/pci.h>

static int __init awake_init(void)
{
	struct pci_dev *pci = NULL;

	while ((pci = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, PCI_ANY_ID, pci)))
		dev_pm_syscore_device(&pci->dev, true);
	return 0;
}

static void __exit awake_exit(void)
{
}

module_init(awake_init);
module_exit(awake_exit);
MODULE_DESCRIPTION("Keeps virtio devices awake, for kflame's tests of suspend");
MODULE_LICENSE("Dual MIT/GPL");
