// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The body of a module that calls the leaf, and binds a platform device, as it loads and unloads.
 * Builds a and b differ only in the names that PLUG() makes, so one tends to land on the addresses
 * that the other has freed. EDITED swaps one function for a longer one, which moves the rest.
 */
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>
#include <linux/version.h>

#include "kflame_test.h"

static unsigned int calls = 1;
module_param(calls, uint, 0444);
MODULE_PARM_DESC(calls, "How often to call the leaf, when loading and again when unloading");

static unsigned int leak;
module_param(leak, uint, 0444);
MODULE_PARM_DESC(leak, "Bytes to allocate twice when loading, and to free once when unloading");
static void *volatile kept, *volatile freed;

static KFT_FRAME void PLUG(call)(void)
{
	unsigned int i;

	for (i = 0; i < calls; i++)
		kft_leaf();
}

#ifdef EDITED
#define SET_UP PLUG(added)
#define NOPS "256"
#else
#define SET_UP PLUG(dropped)
#define NOPS "1"
#endif

static KFT_FRAME void SET_UP(void)
{
	asm volatile(".rept " NOPS "\n\tnop\n.endr");
}

static KFT_FRAME int PLUG(probe)(struct platform_device *device)
{
	SET_UP();
	return 0;
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
static KFT_FRAME int PLUG(remove)(struct platform_device *device)
{
	return 0;
}
#else
static KFT_FRAME void PLUG(remove)(struct platform_device *device)
{
}
#endif

static struct platform_driver driver = {
	.probe = PLUG(probe),
	.remove = PLUG(remove),
	.driver.name = KBUILD_MODNAME,
};

static struct platform_device *device;

static KFT_FRAME int __init PLUG(init)(void)
{
	int err;

	PLUG(call)();
	kept = kmalloc(leak, GFP_KERNEL);
	freed = kmalloc(leak, GFP_KERNEL);
	err = platform_driver_register(&driver);
	if (err)
		return err;
	device = platform_device_register_simple(KBUILD_MODNAME, PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(device))
		platform_driver_unregister(&driver);
	return PTR_ERR_OR_ZERO(device);
}

static KFT_FRAME void __exit PLUG(exit)(void)
{
	platform_device_unregister(device);
	platform_driver_unregister(&driver);
	kfree(freed);
	PLUG(call)();
}

/* These two turn their argument into a string, so it has to be expanded first. */
#define EXPANDED(macro, name) macro(name)
EXPANDED(module_init, PLUG(init));
EXPANDED(module_exit, PLUG(exit));
MODULE_DESCRIPTION("A caller that comes and goes, for kflame's tests");
MODULE_LICENSE("Dual MIT/GPL");
