// SPDX-License-Identifier: MIT OR Apache-2.0
/* Loading and unloading, each of which calls the leaf once. */
#include <linux/module.h>

#include "kflame_test.h"

static KFT_FRAME int __init kft_init(void)
{
	int err = kft_memory_init();

	kft_leaf();
	if (!err && (err = kft_control_register()))
		kft_memory_exit();
	return err;
}

static KFT_FRAME void __exit kft_exit(void)
{
	kft_control_unregister();
	kft_memory_exit();
	kft_leaf();
}

module_init(kft_init);
module_exit(kft_exit);
MODULE_DESCRIPTION("Known call stacks for kflame's tests");
MODULE_LICENSE("Dual MIT/GPL");
