// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The body of a module that calls the leaf as it loads and unloads. Its two builds differ only in
 * the names that PLUG() makes, so one tends to land on the addresses that the other has freed.
 */
#include <linux/module.h>

#include "kflame_test.h"

static unsigned int calls = 1;
module_param(calls, uint, 0444);
MODULE_PARM_DESC(calls, "How often to call the leaf, when loading and again when unloading");

static KFT_FRAME void PLUG(call)(void)
{
	unsigned int i;

	for (i = 0; i < calls; i++)
		kft_leaf();
}

static KFT_FRAME int __init PLUG(init)(void)
{
	PLUG(call)();
	return 0;
}

static KFT_FRAME void __exit PLUG(exit)(void)
{
	PLUG(call)();
}

/* These two turn their argument into a string, so it has to be expanded first. */
#define EXPANDED(macro, name) macro(name)
EXPANDED(module_init, PLUG(init));
EXPANDED(module_exit, PLUG(exit));
MODULE_DESCRIPTION("A caller that comes and goes, for kflame's tests");
MODULE_LICENSE("Dual MIT/GPL");
