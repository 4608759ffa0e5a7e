// SPDX-License-Identifier: MIT OR Apache-2.0
/* Loading and unloading, each of which calls the leaf once. */
#include <linux/module.h>

#include "kflame_test.h"

static KFT_FRAME int __init kft_init(void)
{
	kft_leaf();
	return kft_control_register();
}

static KFT_FRAME void __exit kft_exit(void)
{
	kft_control_unregister();
	kft_leaf();
}

module_init(kft_init);
module_exit(kft_exit);
MODULE_DESCRIPTION("Known call stacks for kflame's tests");
MODULE_LICENSE("Dual MIT/GPL");
